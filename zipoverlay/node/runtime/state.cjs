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
 * The data for Yarn's API: with the new locations if the view is live, or else with Yarn's own.
 * @param {ManifestData} data
 * @param {boolean} isLive
 * @returns {ManifestData}
 */
function select(data, isLive) {
  // The new pattern is only for native resolvers. Yarn must still know whose file a path is.
  const { zipoverlayOriginal: ignorePatternData = data.ignorePatternData } = data;
  if (isLive) return { ...data, ignorePatternData };

  // Yarn 3 takes its data from `require`'s cache, so the original must stay as it is.
  /** @type {ManifestData["packageRegistryData"]} */
  const packageRegistryData = data.packageRegistryData.map(([name, versions]) => [
    name,
    versions.map(([reference, fields]) => [
      reference,
      { ...fields, packageLocation: fields.zipoverlayOriginal ?? fields.packageLocation },
    ]),
  ]);
  return { ...data, ignorePatternData, packageRegistryData };
}

module.exports = { findView, select };
