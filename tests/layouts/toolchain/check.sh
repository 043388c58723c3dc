#!/bin/sh
set -eu
PATH=$PWD/node_modules/.bin:$PATH
rm -rf out

tsc --strict --esModuleInterop --types ms --lib es5,dom --skipLibCheck --outDir out/tsc typed.ts
test "$(node out/tsc/typed.js)" = 2000

webpack --mode development --devtool source-map --output-path out/webpack ./entry.js
test "$(node out/webpack/main.js)" = 2000

vite build --outDir out/vite --logLevel error
test "$(cat out/vite/assets/*.js | node --input-type=module)" = 2000
# Bundling its dependencies ahead of time makes Vite write to the top of node_modules.
vite optimize --force --logLevel error
test -s node_modules/.vite/deps/ms.js

eslint --no-eslintrc --parser-options sourceType:module,ecmaVersion:2022 --rule 'semi: 2' entry.js
jest --no-cache ms.test.js

# This one generates a new compiler inside another package, and keeps a cache beside the packages.
ts-patch install
grep -q 'tsp-module' node_modules/typescript/lib/tsc.js node_modules/typescript/lib/typescript.js
ts-patch uninstall

echo "every tool ran"
