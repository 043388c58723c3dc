#!/bin/sh
set -eu
rm -rf dist .astro
yarn astro build
grep -q "sum 3" dist/index.html
