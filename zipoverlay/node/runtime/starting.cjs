// Whether the view is there, and starting it if it is not: after a reboot, a crash or `unmount`.
"use strict";

// Node's own functions, from before Yarn patches them.
const { existsSync, readFileSync, readdirSync, statfsSync } = require("fs");
const Module = require("module");
const path = require("path");

// A first copy of a large project takes long. zipoverlay itself gives up on a silent server.
const START_TIMEOUT_MS = 600_000;
const CHECK_EVERY_MS = 1000;

/**
 * The folder that holds the view's packages, with a final separator, or null without a view.
 * @param {string} root
 * @param {Settings} settings
 * @param {unknown} id What the view's seal must start with, if that is a string.
 */
function findView(root, settings, id) {
  const seal = path.resolve(root, settings.ready);
  const isWhole = () => isShown(seal, typeof id === "string" ? id : "");
  if (!isWhole()) {
    const complaint = start(root);
    if (!isWhole()) {
      if (complaint) process.stderr.write(complaint);
      // The children of this process need not try again, or say it again.
      if (complaint !== "") process.env.ZIPOVERLAY_UNAVAILABLE = root;
      return null;
    }
  }
  return path.resolve(root, settings.view, settings.packages) + path.sep;
}

/**
 * Bring the view back if it goes while this process runs. It looks only as Node resolves.
 * @param {string} root
 * @param {Settings} settings
 * @param {PnpApi} api
 */
function keepView(root, settings, api) {
  const seal = path.resolve(root, settings.ready);
  let nextCheck = Date.now() + CHECK_EVERY_MS;
  let wasShown = true;
  /** @returns {boolean} Whether the view had gone, and is back. */
  function restart() {
    const hadGone = !isShown(seal, "");
    if (hadGone && wasShown) {
      wasShown = false; // Starting it resolves a module too.
      start(root);
    }
    wasShown = !hadGone || isShown(seal, "");
    nextCheck = Date.now() + CHECK_EVERY_MS;
    return hadGone && wasShown;
  }
  /** @type {[any, string][]} */
  const entrances = [
    [api, "resolveRequest"],
    [api, "resolveToUnqualified"],
    [Module, "_resolveFilename"],
  ];
  for (const [owner, name] of entrances) {
    const resolve = owner[name];
    owner[name] = function (/** @type {unknown[]} */ ...parameters) {
      if (Date.now() >= nextCheck) restart();
      try {
        return resolve.apply(this, parameters);
      } catch (error) {
        if (!restart()) throw error;
        return resolve.apply(this, parameters);
      }
    };
  }
}

/**
 * @param {string} seal
 * @param {string} id
 */
function isShown(seal, id) {
  try {
    // The kernel answers from its cache for a dead FUSE mount, but never for this call.
    if (process.platform === "linux") statfsSync?.(seal);
    return readFileSync(seal).toString().startsWith(id);
  } catch {
    return false;
  }
}

/**
 * Run `zipoverlay start`, which does nothing in a project that is no longer enabled.
 * @param {string} root
 * @returns {string | null} What to say if there is still no view. Null if it could not run.
 */
function start(root) {
  const { env } = process;
  if (env.ZIPOVERLAY_DISABLE === "1" || env.ZIPOVERLAY_UNAVAILABLE === root) return "";
  let reason = "zipoverlay: not installed";
  try {
    const record = path.join(root, ".yarn", "zipoverlay", "program.json");
    const recorded = existsSync(record) ? JSON.parse(readFileSync(record).toString()) : [];
    const [program, ...first] = existsSync(recorded[0]) ? recorded : ["zipoverlay"];
    const { status, stderr } = require("child_process").spawnSync(program, [...first, "start"], {
      cwd: root,
      encoding: "utf8",
      stdio: ["ignore", "ignore", "pipe"],
      timeout: START_TIMEOUT_MS,
      windowsHide: true,
    });
    if (status === 0) return stderr;
    reason = stderr?.trim().split("\n").pop() || reason;
  } catch (error) {
    reason = `zipoverlay: ${error}`;
  }
  return hasEdits(root) ? `${reason}; so this runs WITHOUT the edits in .yarn/overlay\n` : null;
}

/** @param {string} root */
function hasEdits(root) {
  try {
    return readdirSync(path.join(root, ".yarn", "overlay")).some((name) => name.endsWith(".zip"));
  } catch {
    return false;
  }
}

module.exports = { findView, keepView };
