// Prints how `require` and `import` resolve each edge of a project, and requests around each edge.
// Paths are printed by reference, so that the output is the same from the zips and from the view.
// Needs --experimental-import-meta-resolve. An argument such as 0.2 asks only that share of the
// requests around the edges.
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";

const FILES_PER_PACKAGE = 24;
const SHARE = Number(process.argv[2] ?? 1);
Error.stackTraceLimit = 0;

const api = createRequire(`${process.cwd()}/`)("pnpapi");
const packages = api
  .getAllLocators()
  .map((locator) => ({ ...locator, ...api.getPackageInformation(locator) }))
  .filter((each) => fs.existsSync(each.packageLocation));

const STORE = /\/(?!\/)[^\s"']*?\/node_modules\//g;
const labels = new Map();
for (const { reference, packageLocation } of packages) {
  for (const spelt of [packageLocation, pathToFileURL(packageLocation).pathname]) {
    labels.set(spelt.match(STORE)?.[0], `<${reference}>/`);
  }
}
const labelled = (text) => text.replace(STORE, (folder) => labels.get(folder) ?? folder);

const lines = [];
function print(issuer, how, request, resolve) {
  let result;
  try {
    result = resolve();
  } catch (error) {
    result = `${error.code}: ${error.message}`;
  }
  lines.push(JSON.stringify([issuer, how, request, result].map(labelled)));
}

function ask(issuer, request) {
  const require = createRequire(issuer);
  print(issuer, "require", request, () => require.resolve(request));
  print(issuer, "import", request, () => import.meta.resolve(request, pathToFileURL(issuer).href));
}

let seed = 1;
function sometimesAsk(issuer, request) {
  seed = (seed * 48271) % 2147483647;
  if (seed / 2147483647 < SHARE) ask(issuer, request);
}

/** Some of a package's files and folders, the shallowest first. */
function entries(folder) {
  const found = [""];
  for (const above of found) {
    if (found.length > FILES_PER_PACKAGE) break;
    if (!fs.statSync(folder + above).isDirectory()) continue;
    const names = fs.readdirSync(folder + above).filter((name) => !/^\.|^node_modules$/.test(name));
    found.push(...names.sort().map((name) => path.posix.join(above, name)));
  }
  return found.slice(1, FILES_PER_PACKAGE + 1);
}

const keys = (map, start) => Object.keys(map ?? {}).filter((key) => key.startsWith(start));

packages.forEach(({ name, packageLocation: folder, packageDependencies }, index) => {
  const issuer = `${folder}index.js`;
  const stranger = packages[(index + 1) % packages.length];
  for (const other of new Set([...packageDependencies.keys(), stranger.name, "not-there"])) {
    for (const request of [other, `${other}/package.json`]) ask(issuer, request);
  }
  const paths = [stranger.packageLocation];
  print(issuer, "paths", name, () => createRequire(issuer).resolve(name, { paths }));

  const { exports, imports } = JSON.parse(fs.readFileSync(`${folder}package.json`, "utf8"));
  const mapped = [...keys(exports, "./").map((key) => name + key.slice(1)), ...keys(imports, "#")];
  const requests = new Set([
    ...[".", "./", "./missing", "#missing", "fs", "pnpapi", `${name}/`, `${name}/missing`, issuer],
    ...mapped.slice(0, FILES_PER_PACKAGE).map((request) => request.replace("*", "a")),
  ]);
  for (const entry of entries(folder)) {
    for (const spelt of [entry, entry.replace(/\.\w+$/, "")]) {
      requests.add(`./${spelt}`).add(`${name}/${spelt}`);
    }
  }
  for (const request of requests) sometimesAsk(issuer, request);
  for (const request of ["..", "../", "../index", name]) sometimesAsk(`${folder}lib/a.js`, request);
});
console.log(lines.join("\n"));
