#!/bin/sh
set -eu
export NUXT_TELEMETRY_DISABLED=1 NUXT_IGNORE_UPDATE_CHECK=1 CI=1
rm -rf .nuxt .output dist
yarn nuxt generate
grep -q "sum 3" .output/public/index.html
