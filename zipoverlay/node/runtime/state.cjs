// The manifest's data, with the view or without it.
"use strict";

/**
 * Yarn's state with the new locations. A path into a zip, such as one that a tool has cached,
 * still belongs to its package.
 * @param {Hydrate} hydrate
 * @returns {Hydrate}
 */
const withView = (hydrate) => (data, options) => {
  const state = hydrate(data, options);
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
  return hydrate({ ...data, packageRegistryData }, options);
};

/**
 * The new pattern is only for native resolvers. Yarn must still know whose file a path is.
 * @param {ManifestData} data
 */
function withOriginalPattern(data) {
  const { zipoverlayOriginal: ignorePatternData = data.ignorePatternData } = data;
  return { ...data, ignorePatternData };
}

module.exports = { withOriginalPattern, withView, withoutView };
