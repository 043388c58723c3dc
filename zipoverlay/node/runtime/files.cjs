// Questions about files in the view, answered by Node's own `fs` without Yarn's layers for zips.
"use strict";

const fs = require("fs");
const path = require("path");

const { sep } = path;
// Elsewhere there is no mount, and a disk may know a name under other spellings than the listed one.
const LIST_AFTER = process.platform === "linux" ? 4 : Infinity;
const MOST_LISTED = 2048;
const LIFETIME_MS = 1000;

/**
 * What one folder of the view holds, learnt name by name or from its listing.
 *
 * Most names that a resolver tries do not exist, and on a mount each new name costs a request. One
 * request for a listing answers for dozens, and the kernel keeps those for Node's own calls too.
 */
class Listing {
  /**
   * @param {string} folder
   * @param {typeof import("fs")} realFs
   */
  constructor(folder, realFs) {
    this.folder = folder;
    this.fs = realFs;
    /** @type {Map<string, Entry>} */
    this.entries = new Map();
    this.lookups = 0;
    this.isComplete = false;
    this.expiry = Date.now() + LIFETIME_MS;
  }

  /** @param {string} name */
  get(name) {
    if (!this.entries.has(name) && ++this.lookups === LIST_AFTER) this.list();
    if (this.isComplete || this.entries.has(name)) return this.entries.get(name);
    const file = this.folder + sep + name;
    // For a name that does not exist, this is several times faster than `lstat`.
    if (this.fs.existsSync(file)) this.entries.set(name, this.fs.lstatSync(file));
    return this.entries.get(name);
  }

  list() {
    if (!this.fs.existsSync(`${this.folder}/`)) return;
    const opened = this.fs.opendirSync(this.folder, { bufferSize: 256 });
    try {
      while (!this.isComplete && this.entries.size < MOST_LISTED) {
        const entry = opened.readSync();
        if (entry) this.entries.set(entry.name, entry);
        else this.isComplete = true;
      }
    } finally {
      opened.closeSync();
    }
  }
}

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
    if (listing === undefined || Date.now() > listing.expiry) {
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
