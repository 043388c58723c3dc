// The user's folder of saved installs: one small file for each key, which `gc` prunes by its time.
//
// It only ever saves work. An entry that is missing, damaged or cannot be written is no error.
"use strict";

const crypto = require("crypto");
const fs = require("fs");
const os = require("os");
const path = require("path");
const v8 = require("v8");

const DIGEST_BYTES = 32;

/** @param {(string | Buffer)[]} parts */
function digest(...parts) {
  const hash = crypto.createHash("sha256");
  for (const part of parts) hash.update(`${part.length} `).update(part);
  return hash.digest();
}

function cacheFolder() {
  const { XDG_CACHE_HOME: chosen = "" } = process.env;
  /** @type {Record<string, string>} */
  const usual = { win32: "AppData/Local", darwin: "Library/Caches" };
  return path.isAbsolute(chosen) ? chosen : path.join(os.homedir(), usual[process.platform] ?? ".cache");
}

class Entries {
  /**
   * @param {(string | Buffer)[]} common What every entry depends on.
   * @throws If there is no folder that only this user can use.
   */
  constructor(common) {
    this.common = digest(...common);
    this.folder = path.join(cacheFolder(), "zipoverlay", "installs");
    fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    const { uid, mode } = fs.statSync(this.folder);
    if (process.geteuid && (uid !== process.geteuid() || mode & 0o022)) {
      throw new Error(`others can write to ${this.folder}`);
    }
  }

  /** @param {(string | Buffer)[]} parts All else that an entry depends on. */
  keyOf(...parts) {
    return digest(this.common, ...parts).toString("hex");
  }

  /**
   * @param {string} key
   * @returns {any} Undefined if there is no sound entry.
   */
  read(key) {
    const file = path.join(this.folder, key);
    let value;
    try {
      const stored = fs.readFileSync(file);
      const body = stored.subarray(DIGEST_BYTES);
      if (digest(key, body).equals(stored.subarray(0, DIGEST_BYTES))) value = v8.deserialize(body);
      fs.utimesSync(file, new Date(), new Date());
    } catch {
      // The caller computes what is missing.
    }
    return value;
  }

  /**
   * The digest tells a half-written entry from a whole one, so installs need no lock.
   * @param {string} key
   * @param {unknown} value
   */
  write(key, value) {
    try {
      const body = v8.serialize(value);
      const stored = Buffer.concat([digest(key, body), body]);
      fs.writeFileSync(path.join(this.folder, key), stored, { mode: 0o600 });
    } catch {
      // The next install computes it again.
    }
  }
}

module.exports = { Entries };
