#!/bin/sh
set -eu
rm -f out.js
yarn react-native bundle --reset-cache --platform android --entry-file index.js --max-workers 1 --bundle-output out.js
grep -q "hello from metro" out.js
