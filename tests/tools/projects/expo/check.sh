#!/bin/sh
set -eu
export EXPO_NO_TELEMETRY=1 EXPO_OFFLINE=1 CI=1
cd apps/mobile
yarn expo export --clear --platform android --no-bytecode --no-minify --max-workers 1
grep -rq "hello from a workspace" dist
