// Every byte of a zip is checked in every install, but by SHA-512 only in the first. That one also
// takes a GMAC under a secret key, which is several times as fast. No other content has the same
// tag, unless its maker has read the saved entry.
"use strict";

/**
 * It uses nothing outside itself, so that a thread can run its text.
 * @param {{ file: string, checksum: string, saved?: ZipEntry }[]} zips
 * @returns {(ZipEntry | undefined)[]} Undefined for one that is missing, or fails its checksum.
 */
function checkHere(zips) {
  const [crypto, fs] = [require("crypto"), require("fs")];
  const chunk = Buffer.allocUnsafe(256 * 1024);
  return zips.map(({ file, checksum, saved }) => {
    const secret = saved?.secret ?? crypto.randomBytes(16);
    const mac = crypto.createCipheriv("aes-128-gcm", secret, Buffer.alloc(12));
    const hash = saved ? undefined : crypto.createHash("sha512");
    let descriptor;
    try {
      descriptor = fs.openSync(file, "r");
      for (let length; (length = fs.readSync(descriptor, chunk)) > 0; ) {
        mac.setAAD(chunk.subarray(0, length));
        hash?.update(chunk.subarray(0, length));
      }
    } catch {
      return undefined;
    } finally {
      if (descriptor !== undefined) fs.closeSync(descriptor);
    }
    mac.final();
    const tag = mac.getAuthTag();
    if (saved) return tag.equals(saved.tag) ? saved : undefined;
    return checksum.endsWith(`/${hash?.digest("hex")}`) ? { secret, tag, facts: {} } : undefined;
  });
}

/**
 * The same on another core. If the thread fails, no zip has passed.
 * @param {Parameters<typeof checkHere>[0]} zips
 * @returns {Promise<(ZipEntry | undefined)[]>}
 */
function checkInThread(zips) {
  const { Worker } = require("worker_threads");
  const code = `const thread = require("worker_threads");
    thread.parentPort.postMessage((${checkHere})(thread.workerData));`;
  return new Promise((resolve, reject) => {
    const options = { eval: true, workerData: zips, execArgv: [], env: {} };
    new Worker(code, options).on("message", resolve).on("error", reject);
  }).catch(() => []);
}

module.exports = { checkHere, checkInThread };
