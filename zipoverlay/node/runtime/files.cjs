// Questions about files in the view, answered by Node's own `fs` without Yarn's layers for zips.
"use strict";

const fs = require("fs");
const path = require("path");
const { Listing } = require("./listing.cjs");

const { sep } = path;

class Files {
  /**
   * @param {string} view The folder of the view's packages, with a final separator.
   * @param {typeof import("fs")} realFs
   */
  constructor(view, realFs) {
    this.view = view;
    this.virtuals = `${view}__virtual__${sep}`;
    this.fs = realFs;
    /** @type {Map<string, PackageJson | null>} Kept for the life of the process, as Node does. */
    this.manifests = new Map();
    /** @type {Map<string, boolean>} */
    this.realFolders = new Map();
    /** @type {Map<string, Listing>} */
    this.listings = new Map();
  }

  /** @param {string} file */
  holds(file) {
    return file.startsWith(this.view);
  }

  /**
   * The path without its `__virtual__/<id>/0/`. Yarn's `fs` reads and writes there, and in a copy
   * of the view the virtual instances follow a moment later.
   * @param {string} file
   */
  physical(file) {
    if (!file.startsWith(this.virtuals)) return file;
    const depth = file.indexOf(sep, this.virtuals.length);
    return this.view + file.slice(depth + "/0/".length);
  }

  /** @param {string} file */
  exists(file) {
    return this.fs.existsSync(this.physical(file));
  }

  /**
   * What `file` is or was a moment ago, without following a symlink.
   * @param {string} file
   */
  entry(file) {
    const physical = this.physical(file);
    const end = physical.lastIndexOf(sep);
    const folder = physical.slice(0, end);
    let listing = this.listings.get(folder);
    if (listing === undefined || listing.isOutdated) {
      this.listings.set(folder, (listing = new Listing(folder, this.fs)));
    }
    return listing.get(physical.slice(end + 1));
  }

  /**
   * Whether no symlink leads to `folder`.
   * @param {string} folder
   * @returns {boolean}
   */
  isReal(folder) {
    return remember(this.realFolders, this.physical(folder), (physical) => {
      // Above its packages the view has no symlinks, and its own path is a real one.
      if (!this.holds(physical)) return true;
      return this.isReal(path.dirname(physical)) && !this.entry(physical)?.isSymbolicLink();
    });
  }

  /**
   * The package.json in `folder`, or null. Throws if it is not JSON.
   * @param {string} folder
   * @returns {PackageJson | null}
   */
  manifest(folder) {
    if (!this.holds(folder)) return JSON.parse(readIfPresent(`${folder}${sep}package.json`) || "null");
    return remember(this.manifests, this.physical(folder), (physical) =>
      JSON.parse(readIfPresent(`${physical}${sep}package.json`, this.fs) ?? "null"),
    );
  }

  /**
   * The nearest package.json above `file`, as Yarn's `readPackageScope` gives it.
   * @param {string} file
   * @returns {Scope}
   */
  scope(file) {
    const folder = path.dirname(file);
    if (folder === file || folder.endsWith(`${sep}node_modules`)) return false;
    const data = this.manifest(folder);
    return data ? { data, path: folder } : this.scope(folder);
  }
}

/** @param {string} file */
const readIfPresent = (file, files = fs) =>
  files.existsSync(file) ? files.readFileSync(file, "utf8") : undefined;

/**
 * @template K, V
 * @param {Map<K, V>} cache
 * @param {K} key
 * @param {(key: K) => V} compute
 */
function remember(cache, key, compute) {
  let value = cache.get(key);
  if (value === undefined) cache.set(key, (value = compute(key)));
  return value;
}

module.exports = { Files, readIfPresent, remember };
