#!/bin/sh
set -eu
rm -rf build .svelte-kit
yarn vite build
grep -q "sum 3" build/index.html
