"""The script that stands in `.bin` for a package's command.

A link would not do: many published commands lack the executable bit, and only the zip could tell
which. The script is both shell and JavaScript, since people also run `node node_modules/.bin/x`.
Each half replaces itself with the command, so status and signals need no passing on.
"""

import json
import os
import posixpath
import shlex

from zipoverlay.layouts.entries import Text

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


def launcher(target: str) -> Text:
    """The script that runs `target`, a path from the script's own folder with no line break."""
    folder, file = posixpath.split(target)
    shell = f"_zo_folder={shlex.quote(folder or '.')} _zo_file={shlex.quote(file)}{_SHELL}"
    script = "".join(_SHELL_ONLY + line for line in shell.splitlines(keepends=True))
    return Text(
        os.fsencode(f"#!/bin/sh\n{script}const target = {json.dumps(target)};{_JAVASCRIPT}"), 0o555
    )
