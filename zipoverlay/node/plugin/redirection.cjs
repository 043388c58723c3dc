// Taking a redirect out of a manifest, as yarn/redirection.py does.
"use strict";

const fs = require("fs");

const CODE = /^\/\/ zipoverlay: begin[^]*?^\/\/ zipoverlay: end.*\r?\n/m;
const NEW_VALUE = /"[^"\n]*", "zipoverlayOriginal": /g;

/** @param {string} text */
const restore = (text) => text.replace(CODE, "").replace(NEW_VALUE, "");

/**
 * For a manifest that reached a commit past git's filter. Native resolvers have no fallback.
 * @param {string} file
 */
function restoreFile(file) {
  try {
    const text = fs.readFileSync(file, "utf8");
    if (text.includes("zipoverlayOriginal")) fs.writeFileSync(file, restore(text));
  } catch {
    // It is missing, or the project is read-only. Node falls back to the zips by itself.
  }
}

/**
 * Whether `file` is the redirected form of what Yarn is about to write.
 * @param {string} file
 * @param {string} content
 */
function isRedirectOf(file, content) {
  const text = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "";
  return restore(text).replaceAll("\r\n", "\n") === content.replaceAll("\r\n", "\n");
}

module.exports = { isRedirectOf, restoreFile };
