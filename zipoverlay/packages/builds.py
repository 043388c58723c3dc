"""Guessing what an unplugged package's build wrote, if Yarn ran it without our plugin.

An install with the plugin leaves a record, and then nothing is guessed.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from zipoverlay.packages.edits import Edits
from zipoverlay.vfs import EntryChange
from zipoverlay.yarn.packagejson import parse_package_json
from zipoverlay.yarn.project import Project

_SCRIPTS = ("preinstall", "install", "postinstall")
_FOLDERS = {b"build", b"prebuilds", b"node_modules", b"target", b"obj"}
_SUFFIXES = (b".node", b".o", b".obj", b".a", b".so", b".dylib", b".dll", b".exe", b".log")
_LONGEST_BUILD_NS = 300 * 10**9
_WORD = re.compile(rb"[\w./@-]+")
_IMPORT = re.compile(rb"""(?:require\(|from )\s*["'](\.[\w./-]+)["']""")


class BuildGuess:
    def __init__(
        self,
        project: Project,
        edits: Edits,
        unpacked_ns: int,
        status: Callable[[bytes], os.stat_result | None],
    ) -> None:
        self._project, self._edits = project, edits
        self._unpacked_ns, self._status = unpacked_ns, status

    def made(self, change: EntryChange) -> bool:
        """In doubt, a file added before the last install ended is the build's."""
        path = change.path
        if change.kind == "added":
            new = posixpath.basename(self._edits.whole_tree(path) or b"")
            found, end = self._status(path), self._last_install.stop
            is_later = found is not None and 1 < end <= found.st_mtime_ns
            if self._commands and not is_later:
                return True
            return new in _FOLDERS or path.endswith(_SUFFIXES)
        found = self._status(posixpath.dirname(path) if change.kind == "deleted" else path)
        if found is None or not self._commands:
            return False
        last, times = self._last_install, (found.st_mtime_ns, found.st_ctime_ns)
        if any(time in last for time in times):
            return True
        # Nothing tells when an earlier install ended.
        first = range(self._unpacked_ns, min(self._unpacked_ns + _LONGEST_BUILD_NS, last.start))
        return any(time in first for time in times) and posixpath.basename(path) in self._names

    @cached_property
    def _commands(self) -> list[bytes]:
        home, commands = self._edits.package.folder, []
        with suppress(ValueError, LookupError, TypeError):
            scripts = parse_package_json(self._read(home + b"/package.json") or b"")["scripts"]
            commands = [os.fsencode(scripts[name]) for name in _SCRIPTS if name in scripts]
        has_gyp = b"binding.gyp" in self._edits.zip.directories.get(home, {})
        return commands or [b"node-gyp rebuild"] * has_gyp

    @cached_property
    def _last_install(self) -> range:
        """An install builds after it has written these files, and before it saves its state."""
        root = self._project.root
        saved = _written(root / ".yarn/install-state.gz")
        linked = _written(self._project.manifest_path)
        if linked > saved:  # A redirect has rewritten it since.
            linked = 0
        return range(max(self._unpacked_ns, _written(root / "yarn.lock"), linked), saved + 1)

    @cached_property
    def _names(self) -> set[bytes]:
        """The file names that occur in the build's commands, and in the scripts that those run."""
        words = _WORD.findall(b" ".join(self._commands))
        waiting = [self._edits.package.folder + b"/" + word for word in words]
        seen: set[bytes] = set()
        while waiting:
            stem = posixpath.normpath(waiting.pop())
            for path in {stem, stem + b".js"} - seen:
                seen.add(path)
                text = self._read(path) or b""
                words += _WORD.findall(_IMPORT.sub(b"", text))
                waiting += (posixpath.dirname(path) + b"/" + each for each in _IMPORT.findall(text))
        return set(map(posixpath.basename, words))

    def _read(self, path: bytes) -> bytes | None:
        entry = self._edits.zip.find(path)
        return None if entry is None else self._edits.zip.read_all(entry)


def _written(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return 0
