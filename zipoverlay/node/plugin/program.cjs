// Finding the zipoverlay program.
"use strict";

const fs = require("fs");
const { createRequire } = require("module");
const path = require("path");

/** The npm package that holds the program. Yarn always unpacks it, whatever the linker. */
const PROGRAM_PACKAGE = `zipoverlay-${process.platform}-${process.arch}`;
const EXECUTABLE = process.platform === "win32" ? "zipoverlay.exe" : "zipoverlay";

/**
 * The project's own dependency comes first, then the PATH, then whatever served the project last.
 * @param {string} root
 * @param {string} unplugged The folder of Plug'n'Play's unplugged packages.
 * @returns {string[] | undefined} The program and its first arguments.
 */
function findProgram(root, unplugged) {
  const own = [...inUnplugged(unplugged), ...inNodeModules(root)].map((folder) => [
    path.join(folder, PROGRAM_PACKAGE, "bin", EXECUTABLE),
  ]);
  const commands = [...own, ...onPath(), ...recorded(root)];
  return commands.find((words) => words.filter(path.isAbsolute).every(fs.existsSync));
}

/** @param {string} unplugged */
function inUnplugged(unplugged) {
  const names = fs.existsSync(unplugged) ? fs.readdirSync(unplugged) : [];
  const ours = names.filter((name) => name.startsWith(`${PROGRAM_PACKAGE}-`));
  return ours.map((name) => path.join(unplugged, name, "node_modules"));
}

/** @param {string} root */
function inNodeModules(root) {
  const launcher = path.join(root, "node_modules", "zipoverlay");
  if (!fs.existsSync(launcher)) return [];
  return createRequire(path.join(fs.realpathSync(launcher), "_")).resolve.paths("_") ?? [];
}

/** On Windows npm installs a batch file, which Node cannot start, beside its packages. */
function onPath() {
  const folders = (process.env.PATH ?? "").split(path.delimiter).filter(path.isAbsolute);
  return folders.flatMap((folder) => {
    const launcher = path.join(folder, "node_modules", "zipoverlay", "zipoverlay.js");
    const program = [path.join(folder, EXECUTABLE)];
    return process.platform === "win32" ? [program, [process.execPath, launcher]] : [program];
  });
}

/**
 * A git hook that an editor starts may have a shorter PATH than a shell.
 * @param {string} root
 * @returns {string[][]}
 */
function recorded(root) {
  try {
    return [JSON.parse(fs.readFileSync(path.join(root, ".yarn/zipoverlay/program.json"), "utf8"))];
  } catch {
    return [];
  }
}

module.exports = { PROGRAM_PACKAGE, findProgram };
