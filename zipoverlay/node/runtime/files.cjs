// Questions about files in the view, answered by Node's own `fs` without Yarn's layers for zips.
"use strict";

const path = require("path");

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

  /** @param {string} file */
  lstat(file) {
    // Most names that are tried do not exist, and this says so several times faster.
    return this.exists(file) ? this.fs.lstatSync(this.physical(file)) : undefined;
  }

  /**
   * Whether no symlink leads to `folder`.
   * @param {string} folder
   * @returns {boolean}
   */
  isReal(folder) {
    return remember(this.realFolders, this.physical(folder), (physical) => {
      const parent = path.dirname(physical);
      return parent === physical || (this.isReal(parent) && !this.lstat(physical)?.isSymbolicLink());
    });
  }

  /**
   * The package.json in `folder`, or null. Throws if it is not JSON.
   * @param {string} folder
   */
  manifest(folder) {
    return remember(this.manifests, this.physical(folder), (physical) => {
      const file = `${physical}${sep}package.json`;
      return this.fs.existsSync(file) ? JSON.parse(this.fs.readFileSync(file, "utf8")) : null;
    });
  }

  /**
   * The nearest package.json above `file`, as Yarn's `readPackageScope` gives it.
   * @param {string} file
   */
  scope(file) {
    return findScope(file, (folder) => this.manifest(folder));
  }
}

/**
 * @param {string} file
 * @param {(folder: string) => PackageJson | null} readManifest
 * @returns {Scope}
 */
function findScope(file, readManifest) {
  const folder = path.dirname(file);
  if (folder === file || folder.endsWith(`${sep}node_modules`)) return false;
  const data = readManifest(folder);
  return data ? { data, path: folder } : findScope(folder, readManifest);
}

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

module.exports = { Files, findScope, remember };
