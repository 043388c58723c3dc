// Whether the view is there, and the manifest's data for either case.
"use strict";

const fs = require("fs");
const path = require("path");

/**
 * The folder that holds the view's packages, with a final separator, or null with no live view.
 * @param {string} root
 * @param {Settings} settings
 */
function findView(root, settings) {
  const view = path.resolve(root, settings.view);
  const ready = path.join(view, settings.ready);
  try {
    fs.accessSync(ready);
    // The kernel answers from its cache for a dead FUSE mount, but never for this call.
    if (process.platform === "linux") fs.statfsSync?.(ready);
  } catch {
    return null;
  }
  return path.join(view, settings.packages, path.sep);
}

/**
 * Yarn's state with the new locations. A path into a zip, such as one that a tool has cached,
 * still belongs to its package.
 * @param {Hydrate} hydrate
 * @returns {Hydrate}
 */
const withView = (hydrate) => (data, options) => {
  const state = hydrate(withOriginalPattern(data), options);
  const owners = state.packageLocatorsByLocations;
  for (const [, versions] of data.packageRegistryData) {
    for (const [, { packageLocation, zipoverlayOriginal }] of versions) {
      if (zipoverlayOriginal) owners.set(zipoverlayOriginal, owners.get(packageLocation));
    }
  }
  return state;
};

/**
 * Yarn's state as if the manifest had never been redirected.
 * @param {Hydrate} hydrate
 * @returns {Hydrate}
 */
const withoutView = (hydrate) => (data, options) => {
  // Yarn 3 takes its data from `require`'s cache, so the original must stay as it is.
  /** @type {ManifestData["packageRegistryData"]} */
  const packageRegistryData = data.packageRegistryData.map(([name, versions]) => [
    name,
    versions.map(([reference, fields]) => [
      reference,
      { ...fields, packageLocation: fields.zipoverlayOriginal ?? fields.packageLocation },
    ]),
  ]);
  return hydrate({ ...withOriginalPattern(data), packageRegistryData }, options);
};

/**
 * The new pattern is only for native resolvers. Yarn must still know whose file a path is.
 * @param {ManifestData} data
 */
function withOriginalPattern(data) {
  const { zipoverlayOriginal: ignorePatternData = data.ignorePatternData } = data;
  return { ...data, ignorePatternData };
}

module.exports = { findView, withView, withoutView };
