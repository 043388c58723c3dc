#!/bin/sh
set -eu
export NX_DAEMON=false NX_NO_CLOUD=true NX_TUI=false
rm -rf .nx packages/*/out.json
yarn nx build app
grep -q 2000 packages/app/out.json
