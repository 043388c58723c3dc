"""How an unplugged package's folder differs from its zip, and which of that its build wrote."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from zipoverlay import system
from zipoverlay.archive import Archive, Entry
from zipoverlay.packages.edits import Edits, blob_at, read_build_record, read_entry
from zipoverlay.packages.lookup import PackageRef, published_field
from zipoverlay.vfs import EntryChange
from zipoverlay.yarn.project import Project

# Yarn writes this into the package's folder once it has unpacked all of it.
_READY = b".ready"

_SCRIPTS = ("preinstall", "install", "postinstall")
_FOLDERS = {b"build", b"prebuilds", b"node_modules", b"target", b"obj"}
_SUFFIXES = (b".node", b".o", b".obj", b".a", b".so", b".dylib", b".dll", b".exe", b".log")
_LONGEST_BUILD_NS = 300 * 10**9
_WORD = re.compile(rb"[\w./@-]+")
_IMPORT = re.compile(rb"""(?:require\(|from )\s*["'](\.[\w./-]+)["']""")


def unplugged_edits(project: Project, package: PackageRef, archive: Archive, path: str) -> Edits:
    """`archive` is the package's zip, opened at `path`. Of the mode, only `u+x` counts."""
    folder = _Folder(package, archive)
    changes = sorted(folder.compare(), key=lambda change: (change.path, change.kind != "deleted"))
    edits = Edits(package, archive, path, changes, folder.read, folder.has_directory)
    if (record := read_build_record(package.storage)) is not None:
        return edits.with_build_record(record)
    build = _BuildGuess(project, edits, folder)
    return replace(edits, build_output=frozenset(each.path for each in changes if build.made(each)))


class _Folder:
    """Whatever vanishes while it is being read counts as never having been there."""

    def __init__(self, package: PackageRef, archive: Archive) -> None:
        self._top, self._home = system.encode_path(package.path), package.folder
        self._zip, self._has_own_parent = archive, package.has_own_parent
        self.unpacked_ns = system.mtime_ns(self._top + b"/" + _READY, follow=False)

    def status(self, path: bytes) -> os.stat_result | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return system.status(self._on_disk(path))
        return None

    def has_directory(self, path: bytes) -> bool:
        if not (path + b"/").startswith(self._home + b"/"):
            return path in self._zip.directories
        found = self.status(path)
        return found is not None and stat.S_ISDIR(found.st_mode)

    def read(self, change: EntryChange) -> Iterator[bytes]:
        return read_entry(self._on_disk(change.path), change.new_mode)

    def compare(self) -> Iterator[EntryChange]:
        stack: list[tuple[bytes, Entry | None, bool]] = [(self._home, None, True)]
        while stack:
            path, entry, may_exist = stack.pop()
            if not system.can_hold(path):  # Yarn could not unpack it here, so it is no deletion.
                continue
            if path == self._home + b"/node_modules" and not self._has_own_parent:
                continue
            found = self.status(path) if may_exist else None
            before: Mapping[bytes, Entry] = self._zip.directories.get(path, {})
            was_folder = path in self._zip.directories
            is_folder = found is not None and stat.S_ISDIR(found.st_mode)
            names = self._names(path) if is_folder else set()
            stack += [(path + b"/" + n, before.get(n), n in names) for n in names | before.keys()]
            if found and entry is not None and not (was_folder or is_folder):
                yield from self._modified(path, entry, found)
            elif not (was_folder and is_folder):
                if entry is not None and not before:
                    mode, size, _ = self._zip.describe(entry)
                    yield EntryChange(path, "deleted", mode, 0, size, not was_folder)
                if found and not names:
                    mode, size = system.portable_mode(found), 0 if is_folder else found.st_size
                    yield EntryChange(path, "added", 0, mode, size, not is_folder)

    def _on_disk(self, path: bytes) -> bytes:
        return self._top + path.removeprefix(self._home)

    @cached_property
    def _commands(self) -> set[bytes]:
        """The `bin` targets, which the `node-modules` linker makes executable."""
        with suppress(TypeError, AttributeError):
            field = published_field(self._zip, self._home, "bin")
            targets = map(os.fsencode, [field] if isinstance(field, str) else field.values())
            return {posixpath.normpath(self._home + b"/" + each) for each in targets}
        return set()

    def _names(self, path: bytes) -> set[bytes]:
        names = set()
        with suppress(FileNotFoundError, NotADirectoryError):
            names = set(system.list_folder(self._on_disk(path)))
        is_marked = path == self._home and _READY not in self._zip.directories[path]
        return names - {_READY} if is_marked else names

    def _modified(self, path: bytes, entry: Entry, found: os.stat_result) -> Iterator[EntryChange]:
        old_mode, size, mtime_ns = self._zip.describe(entry)
        if found.st_mtime_ns == mtime_ns and found.st_ctime_ns <= self.unpacked_ns:
            return  # It is as Yarn unpacked it, which spares reading it.
        mode = system.portable_mode(found)
        same_type = stat.S_IFMT(mode) == stat.S_IFMT(old_mode)
        is_command = not self._has_own_parent and mode & stat.S_IXUSR and path in self._commands
        if same_type and (
            is_command or not (system.HAS_MODES and (mode ^ old_mode) & stat.S_IXUSR)
        ):
            mode = old_mode
        change = EntryChange(path, "modified", old_mode, mode, found.st_size, True)
        with suppress(FileNotFoundError):
            if not (same_type and size == found.st_size and self._same_content(change, entry)):
                yield change
            elif mode != old_mode:
                yield replace(change, content_changed=False)

    def _same_content(self, change: EntryChange, entry: Entry) -> bool:
        if stat.S_ISLNK(change.new_mode):
            return b"".join(self.read(change)) == self._zip.read_all(entry)
        with open(system.open_for_reading(self._on_disk(change.path)), "rb") as file:
            return all(file.read(len(chunk)) == chunk for chunk in self._zip.chunks(entry))


class _BuildGuess:
    """What a build wrote, if Yarn ran it without our plugin. An install with it leaves a record."""

    def __init__(self, project: Project, edits: Edits, folder: _Folder) -> None:
        self._project, self._edits, self._folder = project, edits, folder

    def made(self, change: EntryChange) -> bool:
        """In doubt, a file added before the last install ended is the build's."""
        path = change.path
        if change.kind == "added":
            new = posixpath.basename(self._edits.whole_tree(path) or b"")
            found, end = self._folder.status(path), self._last_install.stop
            is_later = found is not None and 1 < end <= found.st_mtime_ns
            if self._commands and not is_later:
                return True
            return new in _FOLDERS or path.endswith(_SUFFIXES)
        found = self._folder.status(posixpath.dirname(path) if change.kind == "deleted" else path)
        if found is None or not self._commands:
            return False
        last, times = self._last_install, (found.st_mtime_ns, found.st_ctime_ns)
        if any(time in last for time in times):
            return True
        # Nothing tells when an earlier install ended.
        unpacked = self._folder.unpacked_ns
        first = range(unpacked, min(unpacked + _LONGEST_BUILD_NS, last.start))
        return any(time in first for time in times) and posixpath.basename(path) in self._names

    @cached_property
    def _commands(self) -> list[bytes]:
        home, commands = self._edits.package.folder, []
        with suppress(TypeError):
            scripts = published_field(self._edits.zip, home, "scripts")
            commands = [os.fsencode(scripts[name]) for name in _SCRIPTS if name in scripts]
        has_gyp = b"binding.gyp" in self._edits.zip.directories.get(home, {})
        return commands or [b"node-gyp rebuild"] * has_gyp

    @cached_property
    def _last_install(self) -> range:
        """An install builds after it has written these files, and before it saves its state."""
        root = self._project.root
        saved = system.mtime_ns(root / ".yarn/install-state.gz")
        linked = system.mtime_ns(self._project.manifest_path)
        if linked > saved:  # A redirect has rewritten it since.
            linked = 0
        locked = system.mtime_ns(root / "yarn.lock")
        return range(max(self._folder.unpacked_ns, locked, linked), saved + 1)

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
                blob = blob_at(self._edits.zip, path)
                text = (blob and blob.text) or b""
                words += _WORD.findall(_IMPORT.sub(b"", text))
                waiting += (posixpath.dirname(path) + b"/" + each for each in _IMPORT.findall(text))
        return set(map(posixpath.basename, words))
