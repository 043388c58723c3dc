#!/usr/bin/env node
// Starts the program in this platform's package, as if nothing stood between it and the shell.
"use strict";

const fs = require("fs");
const path = require("path");

const PLATFORM = `${process.platform}-${process.arch}`;
const FROM_SOURCE = "install zipoverlay from its source instead, with Python 3.11 or newer";

/**
 * @param {string} text
 * @returns {never}
 */
function fail(text) {
  fs.writeSync(2, `zipoverlay: ${text}\n`);
  process.exit(1);
}

/** @param {string} file */
const readJson = (file) => JSON.parse(fs.readFileSync(file, "utf8"));

/** Making the report is slow, so this is only for explaining a failure. */
function lacksGlibc() {
  const report = /** @type {any} */ (process.report.getReport());
  return process.platform === "linux" && !report.header.glibcVersionRuntime;
}

function findProgram() {
  const name = `zipoverlay-${PLATFORM}`;
  const own = readJson(path.join(__dirname, "package.json"));
  if (!own.optionalDependencies?.[name]) {
    fail(`this package has no program for ${PLATFORM}; ${FROM_SOURCE}`);
  }
  let file, found;
  try {
    found = readJson((file = require.resolve(`${name}/package.json`)));
  } catch {
    if (lacksGlibc()) fail(`this package needs glibc, which this system lacks; ${FROM_SOURCE}`);
    fail(`${name} is missing; install it too, and do not omit optional dependencies`);
  }
  if (found.version !== own.version) {
    fail(`${name} has version ${found.version}, not ${own.version}; install both again`);
  }
  const loader = found.zipoverlay?.loader;
  if (loader && !fs.existsSync(loader)) {
    fail(`this package needs glibc's ${loader}, which this system lacks; ${FROM_SOURCE}`);
  }
  const ending = process.platform === "win32" ? ".exe" : "";
  const program = path.join(path.dirname(file), "bin", `zipoverlay${ending}`);
  try {
    fs.accessSync(program, fs.constants.X_OK); // Node aborts if its `execve` fails.
  } catch {
    fail(`cannot run ${program}; install it again, on a disk that allows programs`);
  }
  return program;
}

const program = findProgram();
const words = process.argv.slice(2);
if (process.execve && process.platform !== "win32") {
  process.execve(program, [program, ...words], process.env);
} else {
  require("./supervise.js").supervise(program, words, fail);
}
