#!/bin/sh
# usage: check.sh NAME    What it prints on stdout must be the same on Yarn's node-modules linker.
set -eu
coverage() { out=$("$@" 2>&1) || { echo "$out" >&2; exit 1; }; echo "$out" | grep -o '[^ ]*\.js *|.*' | sort; }
case $1 in
next-build) cd apps/site; rm -rf .next; yarn next build >&2; grep -o '<main>.*</main>' .next/server/app/index.html ;;
next-dev) cd apps/site; rm -rf .next; node ../../reload.mjs / yarn next dev --hostname 127.0.0.1 ;;
vite-build) cd apps/spa; yarn vite build >&2; cat dist/assets/*.js | cksum ;;
vite-dev) cd apps/spa; node ../../reload.mjs /main.js yarn vite --host 127.0.0.1 --force ;;
vitest) coverage yarn workspace spa test ;;
jest) coverage yarn workspace @repo/text test ;;
storybook) cd packages/ui; yarn storybook build --disable-telemetry >&2; grep -o '"id":"[^"]*"' storybook-static/index.json ;;
turbo) coverage yarn turbo run test --concurrency=1 ;;
esac
