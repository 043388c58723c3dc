"""The `.bin` folders, in which a script stands for each command of a package.

A link would not do: many published commands lack the executable bit, and only the zip could tell
which. The script is both shell and JavaScript, since people also run `node node_modules/.bin/x`.
Each half replaces itself with the command, so status and signals need no passing on.
"""

import json
import os
import posixpath
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.layouts.entries import Item, Text
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.lockfile import read_lockfile

#: The commands of each physical package, with the paths of their files inside it.
Bins: TypeAlias = Mapping[Locator, Mapping[str, str]]

_NAME_MAX = 255

# To JavaScript a string and a comment. To the shell a command that does nothing, then the line.
_SHELL_ONLY = '":" //; '

# Node folds `..` without looking at the disk, so it must be given a path with no symlink in it.
_SHELL = r"""
_zo=$0; [ ! -L "$_zo" ] || _zo=$(readlink -f -- "$_zo"); [ "${_zo%/*}" != "$_zo" ] || _zo=./$_zo
_zo=$(CDPATH= cd -P -- "${_zo%/*}"/"$_zo_folder" && pwd -P)/$_zo_file || exit 127
[ -f "$_zo" ] || { echo "$0: $_zo is missing" >&2; exit 127; }
read -r _zo_line <"$_zo"; _zo_line=${_zo_line%[[:cntrl:]]}; set -f
case $_zo_line in '#!'*) set -- ${_zo_line#??} "$_zo" "$@";; *) _zo_line=;; esac
case ${_zo_line:+$1} in '') ;; */node) shift; exec node "$@";; *) exec "$@";; esac
_zo_line=$(od -An -N4 -tx1 "$_zo" | tr -d ' ')
case $_zo_line in 7f454c46|c[ef]faedfe|cafebabe|4d5a??00) ;; *) exec node "$_zo" "$@";; esac
[ -x "$_zo" ] || chmod +x "$_zo"; exec "$_zo" "$@"
"""

_JAVASCRIPT = r"""
const fs = require("fs"), head = Buffer.alloc(256);
const file = require("path").resolve(fs.realpathSync(__dirname), target), fd = fs.openSync(file);
const line = head.toString("latin1", 0, fs.readSync(fd, head)).split("\n")[0];
fs.closeSync(fd);
const foreign = line.startsWith("#!")
  ? !/[!\/\s]node(js)?(\s|$)/.test(line)
  : /^(7f454c46|c[ef]faedfe|cafebabe|4d5a..00)/.test(head.toString("hex"));
const windows = process.platform === "win32";
const interpreter = /^#!\s*(?:\S*\/env\s+(?:-S\s+)?)?(?:\S*\/)?(.*\S)/.exec(line)?.[1].split(/\s+/);
const start = windows ? [...(interpreter ?? []), file] : ["/bin/sh", __filename];
const argv = [...start, ...process.argv.slice(2)];
if (!foreign) {
  process.argv[1] = file;
  require("module").runMain(file);
} else if (process.execve && !windows) {
  process.execve(argv[0], argv, process.env);
} else {
  const child = require("child_process").spawn(argv[0], argv.slice(1), { stdio: "inherit" });
  for (const name of ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"])
    process.on("SIG" + name, (signal) => windows || child.kill(signal));
  child.on("exit", (status, signal) => {
    if (!signal) process.exit(status);
    process.exitCode = 128 + require("os").constants.signals[signal];
    process.removeAllListeners(signal).kill(process.pid, signal);
  });
}
"""

#: For Windows, as `NAME.cmd`. It has Node run the script `NAME` beside it.
BATCH_LAUNCHER = Text(b'@node "%~dpn0" %*\r\n', 0o555)


def lockfile_bins(root: Path) -> Bins:
    """The commands that yarn.lock records. A damaged one gives none."""
    try:
        return {entry.resolution: entry.bin for entry in read_lockfile(root / "yarn.lock")}
    except ZipOverlayError as error:
        warn(f"node_modules/.bin has no commands: {error}")
        return {}


def launchers(owner: str, packages: Iterable[tuple[Locator, str]], bins: Bins) -> dict[str, Item]:
    """The `.bin` entries of the tree in the folder `owner`. Each package comes with its real path.

    Where two offer the same command the later one wins, as it does in `yarn run`.
    """
    found: dict[str, Item] = {}
    for locator, folder in packages:
        for name, path in bins.get(locator.physical, {}).items():
            if _is_command_name(name) and (inside := _inside_package(path)):
                target = f"{posixpath.relpath(folder, f'{owner}/node_modules/.bin')}/{inside}"
                # A line break would end the JavaScript comment that hides the shell's half.
                if target.splitlines() == [target]:
                    found[f".bin/{name}"] = launcher(target)
                    if system.RUNS_BATCH_FILES:
                        found[f".bin/{name}.cmd"] = BATCH_LAUNCHER
    return found


def launcher(target: str) -> Text:
    """The script that runs `target`, a path from the script's own folder with no line break."""
    folder, file = posixpath.split(target)
    shell = f"_zo_folder={shlex.quote(folder or '.')} _zo_file={shlex.quote(file)}{_SHELL}"
    script = "".join(_SHELL_ONLY + line for line in shell.splitlines(keepends=True))
    return Text(
        os.fsencode(f"#!/bin/sh\n{script}const target = {json.dumps(target)};{_JAVASCRIPT}"), 0o555
    )


def _is_command_name(name: str) -> bool:
    return (
        name.isprintable()
        and name not in ("", ".", "..")
        and not {"/", "\\"}.intersection(name)
        and len(os.fsencode(name)) <= _NAME_MAX
    )


def _inside_package(path: object) -> str | None:
    if not isinstance(path, str) or not path.isprintable():
        return None
    normal = posixpath.normpath(path.replace("\\", "/"))
    return None if normal.partition("/")[0] in ("", ".", "..") else normal
