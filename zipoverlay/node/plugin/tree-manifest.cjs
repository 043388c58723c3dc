// The manifest of a tree, in the form that yarn/tree.py reads.
"use strict";

const crypto = require("crypto");
const path = require("path").posix;

/** @param {string} text */
const digestOf = (text) =>
  crypto.createHash("sha1").update(text.replaceAll("\r\n", "\n")).digest("hex");

/** @param {string} linker The `pnpm` one sets the zip's modes. */
const umaskOf = (linker) => (process.platform === "win32" || linker === "pnpm" ? 0o022 : process.umask());

/**
 * @param {YarnLocator} locator
 * @param {Yarn} yarn
 */
const physical = (locator, { structUtils }) =>
  structUtils.isVirtualLocator(locator) ? structUtils.devirtualizeLocator(locator) : locator;

/**
 * Give each package the places that `.yarn-state.yml` lists for it.
 * @param {import("./view.cjs").View} view
 * @param {string} text
 * @param {Map<string, LinkedPackage>} packages
 * @returns {string[]} The files that the links in the `.bin` folders lead to.
 */
function placesInState({ yarn }, text, packages) {
  const executables = [];
  for (const [locator, { locations, bin }] of Object.entries(yarn.parseSyml(text))) {
    const linked = locations && packages.get(yarn.structUtils.parseLocator(locator).locatorHash);
    if (linked?.pkg.linkType === "HARD") linked.places.push(...locations);
    for (const [folder, links] of Object.entries(bin ?? {})) {
      executables.push(...Object.values(links).map((to) => path.join(folder, "node_modules", to)));
    }
  }
  // On Windows Yarn writes scripts in place of links, and changes no mode.
  return process.platform === "win32" ? [] : executables;
}

/**
 * @param {import("./view.cjs").View} view
 * @param {LinkedPackage[]} packages
 * @param {string[]} executables From the project's root, as places are.
 * @param {string | null} seal
 * @param {string | null} sealText
 */
function describeTree({ project, yarn }, packages, executables, seal, sealText) {
  const linker = project.configuration.get("nodeLinker");
  const nameOf = yarn.structUtils.stringifyIdent;
  /** @type {Map<string, LinkedPackage>} */
  const all = new Map(packages.map((each) => [each.pkg.locatorHash, each]));
  for (const { anchoredLocator, cwd } of project.workspaces) {
    const pkg = { ...anchoredLocator, linkType: "SOFT", dependencies: new Map() };
    if (!all.has(pkg.locatorHash)) all.set(pkg.locatorHash, { pkg, source: cwd, places: [], isReal: true });
  }
  // Commands name a package with peers by its original, which Yarn installs only as instances.
  for (const each of packages) {
    if (each.isReal || !yarn.structUtils.isVirtualLocator(each.pkg)) continue;
    const pkg = { ...each.pkg, ...yarn.structUtils.devirtualizeLocator(each.pkg) };
    if (!all.has(pkg.locatorHash)) all.set(pkg.locatorHash, { ...each, pkg, places: [] });
  }
  const commands = byPlace(executables, new Set(packages.flatMap((each) => each.places)));

  const registry = [...all.values()].map(({ pkg, source, places, isReal }) => {
    const folder = isReal && places.length > 0 ? places[0] : path.relative(project.cwd, source);
    const dependencies = [...pkg.dependencies.values()].flatMap((descriptor) => {
      const target = all.get(String(project.storedResolutions.get(descriptor.descriptorHash)))?.pkg;
      return target ? [[nameOf(descriptor), [nameOf(target), target.reference]]] : [];
    });
    const peers = yarn.structUtils.isVirtualLocator(pkg) ? pkg.peerDependencies : undefined;
    const fields = {
      packageLocation: `${folder.startsWith("../") ? "" : "./"}${folder}${folder && "/"}`,
      packageDependencies: [[nameOf(pkg), pkg.reference], ...dependencies],
      packagePeers: [...(peers?.values() ?? [])].map(nameOf),
      linkType: pkg.linkType,
      discardFromLookup: pkg.reference.startsWith("link:"),
      places: isReal ? [] : places,
      executables: isReal ? [] : places.flatMap((place) => commands.get(place) ?? []),
    };
    return [nameOf(pkg), [[pkg.reference, fields]]];
  });
  return JSON.stringify({
    tree: {
      linker,
      nestsPackages: linker !== "pnpm" || /^3\./.test(`${yarn.YarnVersion}`),
      umask: umaskOf(linker),
      seal,
      sealDigest: digestOf(sealText ?? ""),
    },
    dependencyTreeRoots: project.workspaces.map(({ anchoredLocator }) => ({
      name: nameOf(anchoredLocator),
      reference: anchoredLocator.reference,
    })),
    enableTopLevelFallback: true,
    packageRegistryData: registry,
  });
}

/**
 * @param {string[]} files
 * @param {Set<string>} places
 * @returns {Map<string, string[]>} The files in each place, by their paths in it.
 */
function byPlace(files, places) {
  const found = new Map();
  for (const file of files) {
    let place = file;
    while (place !== "." && !places.has(place)) place = path.dirname(place);
    found.set(place, [...(found.get(place) ?? []), path.relative(place, file)]);
  }
  return found;
}

module.exports = { describeTree, digestOf, physical, placesInState, umaskOf };
