// Changing Yarn's objects for a while.
"use strict";

/**
 * Each wrapper gets the original method, and then its arguments.
 * @param {any} object An instance or a prototype.
 * @param {Record<string, (original: (...rest: any[]) => any, ...rest: any[]) => any>} wrappers
 * @returns {() => void} Puts the originals back.
 */
function wrapMethods(object, wrappers) {
  const originals = Object.keys(wrappers).map((name) => [name, object[name]]);
  for (const [name, original] of originals) {
    object[name] = function (/** @type {any[]} */ ...rest) {
      return wrappers[name](original.bind(this), ...rest);
    };
  }
  return () => void Object.assign(object, Object.fromEntries(originals.splice(0)));
}

/**
 * @param {object} report
 * @param {() => Promise<any>} work
 * @returns {Promise<[any, boolean]>} Its result, and whether it has told the user anything.
 */
async function reportsDuring(report, work) {
  let hasReported = false;
  /** @type {(tell: (...rest: any[]) => void, ...rest: any[]) => void} */
  const note = (tell, ...rest) => {
    hasReported = true;
    tell(...rest);
  };
  const unwrap = wrapMethods(report, { reportInfo: note, reportWarning: note, reportError: note });
  return [await work().finally(unwrap), hasReported];
}

module.exports = { reportsDuring, wrapMethods };
