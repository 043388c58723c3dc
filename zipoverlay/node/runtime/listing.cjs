// What one folder of the view holds, learnt name by name or from its listing.
//
// Most names that a resolver tries do not exist, and on a mount each new name costs a request. One
// request for a listing answers for dozens, and the kernel keeps those for Node's own calls too.
"use strict";

const path = require("path");

// Elsewhere there is no mount, and a disk may know a name under other spellings than the listed one.
const LIST_AFTER = process.platform === "linux" ? 4 : Infinity;
const MOST_LISTED = 2048;
const LIFETIME_MS = 1000;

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

  get isOutdated() {
    return Date.now() > this.expiry;
  }

  /** @param {string} name */
  get(name) {
    if (!this.entries.has(name) && ++this.lookups === LIST_AFTER) this.list();
    if (this.isComplete || this.entries.has(name)) return this.entries.get(name);
    const file = this.folder + path.sep + name;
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

module.exports = { Listing };
