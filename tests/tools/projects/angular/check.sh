#!/bin/sh
set -eu
rm -rf dist .angular
yarn ng build
grep -q "hello from angular" dist/app/browser/main*.js
