"""Copying a zip's entries into the overlay. It changes nothing that the view shows."""

import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from zipoverlay.archive import Archive, Entry
from zipoverlay.errors import Pending
from zipoverlay.overlay import journal, spelling
from zipoverlay.overlay.index import Directory, Layer
from zipoverlay.overlay.scratch import Place, Scratch
from zipoverlay.overlay.store import restore_times
from zipoverlay.system import OpenFolder
from zipoverlay.vfs.tree import Tree

# Up to this much is copied on the spot; more would keep other threads waiting.
_QUICK_BYTES = 1 << 20
_QUICK_ENTRIES = 4
# So many are moved into place before other writers get a turn.
_BATCH_ENTRIES = 1024


class _Wanted(NamedTuple):
    """A file, or a directory with no change in it, which is copied whole and moved in one step."""

    directory: Directory
    name: bytes
    entry: Entry
    #: Its path in the archive.
    inner: bytes


def copy_file(tree: Tree, directory: Directory, name: bytes) -> None:
    """Make sure that a live entry, not a directory, is in the overlay. Locks its layer."""
    tree.begin(directory.layer)
    if name not in directory.upper:
        _copy(tree, directory.layer, [_want(directory, name)])


def copy_tree(tree: Tree, top: Directory) -> None:
    """The same for a directory and everything below it."""
    tree.begin(top.layer)
    _copy(tree, top.layer, list(_missing(top)))
    for directory in top.subtree():
        copy_directory(tree, directory)


def copy_directory(tree: Tree, directory: Directory) -> None:
    """Give a directory, and its ancestors, a folder in the overlay. Locks its layer."""
    layer = directory.layer
    tree.begin(layer)
    if not directory.stored and directory.parent is not None:
        copy_directory(tree, directory.parent)
        mode, _, time = layer.zip.describe(directory.parent.lower[directory.name])
        with layer.metadata.stage() as scratch:
            staged = scratch.directory(mode | 0o700, time)
            _install_directory(tree, scratch, staged, directory.parent, directory)


def replace_file(tree: Tree, directory: Directory, name: bytes, data: bytes) -> None:
    """Give a file that is only in the zip new content, in one step and without copying the old."""
    layer = directory.layer
    copy_directory(tree, directory)
    mode = layer.zip.describe(directory.lower[name])[0]
    with layer.metadata.stage() as scratch:
        staged = scratch.file([data], mode, None)
        scratch.sync()
        _install(tree, scratch, directory, [(staged, name, stat.S_IFREG)])


def stage(scratch: Scratch, archive: Archive, entry: Entry, at: Place | None = None) -> bytes:
    """Of a file or a symlink."""
    mode, _, time = archive.describe(entry)
    if stat.S_ISLNK(mode):
        return scratch.symlink(archive.read_all(entry), time, at)
    return scratch.file(archive.chunks(entry), mode, time, at)


def open_private_scratch(tree: Tree, layer: Layer, entries: int = 1) -> Scratch:
    tree.begin(layer)
    return layer.metadata.stage(private=True, entries=entries)


def _want(directory: Directory, name: bytes) -> _Wanted:
    return _Wanted(directory, name, directory.lower[name], directory.inner_of(name))


def _missing(top: Directory) -> Iterator[_Wanted]:
    stack = [top]
    while stack:
        directory = stack.pop()
        if directory.parent is not None and _is_pristine(directory):
            yield _want(directory.parent, directory.name)
            continue
        children = directory.children
        stack += children.values()
        for name in directory.lower:
            if not (name in directory.upper or name in directory.deleted or name in children):
                yield _want(directory, name)


def _is_pristine(top: Directory) -> bool:
    return not any(each.stored or each.deleted for each in top.subtree())


def _entries(archive: Archive, entry: Entry, inner: bytes) -> Iterator[Entry]:
    """This entry and all below it."""
    yield entry
    for name, each in archive.directories.get(inner, {}).items():
        yield from _entries(archive, each, inner + b"/" + name)


def _copy(tree: Tree, layer: Layer, wanted: list[_Wanted]) -> None:
    if not wanted:
        return
    archive = layer.zip
    entries = [entry for each in wanted for entry in _entries(archive, each.entry, each.inner)]
    sizes = (archive.describe(entry)[1] for entry in entries)
    if len(entries) > _QUICK_ENTRIES or sum(sizes) > _QUICK_BYTES:
        raise Pending(partial(_copy_unlocked, tree, layer, archive, wanted, len(entries)))
    with layer.metadata.stage() as scratch:
        stager = _Stager(tree, layer, archive, scratch)
        _install_all(stager, stager.stage_all(wanted))


def _copy_unlocked(
    tree: Tree, layer: Layer, archive: Archive, wanted: list[_Wanted], entries: int
) -> None:
    with tree.run(open_private_scratch, tree, layer, entries) as scratch:
        stager = _Stager(tree, layer, archive, scratch)
        try:
            staged = stager.stage_all(wanted)
        except FileNotFoundError:  # The layer was reset meanwhile, so the operation starts again.
            return
        for start in range(0, len(staged), _BATCH_ENTRIES):
            tree.run(_install_all, stager, staged[start : start + _BATCH_ENTRIES])


class _Stager(NamedTuple):
    """Builds copies in the scratch folder, which needs no lock."""

    tree: Tree
    layer: Layer
    archive: Archive
    scratch: Scratch

    def stage_all(self, wanted: list[_Wanted]) -> list[tuple[_Wanted, bytes]]:
        staged = [(each, self._stage(each.entry, each.inner, None)) for each in wanted]
        self.scratch.sync()
        return staged

    def _stage(self, entry: Entry, inner: bytes, at: Place | None) -> bytes:
        self.tree.activity += 1
        if inner not in self.archive.directories:
            return stage(self.scratch, self.archive, entry, at)
        mode, _, time = self.archive.describe(entry)
        mode = mode if at else mode | 0o700
        return self.scratch.directory(mode, time, at, partial(self._fill, inner))

    def _fill(self, inner: bytes, folder: OpenFolder) -> None:
        entries = self.archive.directories[inner]
        for name, entry in entries.items():
            try:
                self._stage(entry, inner + b"/" + name, (folder, name))
            except FileExistsError:
                path = b"/".join((self.layer.name, inner, name))
                raise spelling.clash(path, spelling.twin_of(name, entries)) from None


def _install_all(stager: _Stager, staged: list[tuple[_Wanted, bytes]]) -> None:
    tree, layer, archive, scratch = stager
    tree.begin(layer)
    if layer.archive is not archive or not scratch.exists():
        return
    files: dict[Directory, list[tuple[bytes, bytes, int]]] = {}
    for (directory, name, entry, _), temporary in staged:
        # While the lock was free, another writer may have copied, deleted or moved the entry.
        if not directory.live or name in directory.upper or directory.zipped(name) != entry:
            continue
        child = directory.children.get(name)
        if child is None:
            files.setdefault(directory, []).append((temporary, name, _kind(archive, entry)))
        elif _is_pristine(child):
            copy_directory(tree, directory)
            _install_directory(tree, scratch, temporary, directory, child)
            for each in child.subtree():
                each.upper = {key: _kind(archive, value) for key, value in each.lower.items()}
                each.stored, each.synced = True, scratch.is_bulk
    for directory, entries in files.items():
        copy_directory(tree, directory)
        _install(tree, scratch, directory, entries)


def _install(
    tree: Tree, scratch: Scratch, directory: Directory, entries: list[tuple[bytes, bytes, int]]
) -> None:
    """Move entries into place, leaving the directory's times as they were.

    Each comes as its staged name, its true name and its file type.
    """
    one_record = len(entries) > _QUICK_ENTRIES
    if one_record:
        tree.log(journal.CHANGED, directory.path)

    def move(folder: OpenFolder) -> None:
        before = folder.status()
        try:
            while entries:
                staged, name, kind = entries[-1]
                tree.store.require_vacant(directory.path, name)
                scratch.move(staged, folder, name)
                entries.pop()
                directory.upper[name], directory.synced = kind, False
                if not one_record:
                    tree.log(journal.CHANGED, directory.join(name))
        finally:
            with suppress(PermissionError):
                restore_times(folder, before)

    directory.in_folder(move)


def _install_directory(
    tree: Tree, scratch: Scratch, staged: bytes, parent: Directory, child: Directory
) -> None:
    """Only a folder that its owner can write to may be moved, so it gets its true mode after."""
    layer = child.layer
    mode = layer.zip.describe(parent.lower[child.name])[0]
    with layer.mode_log.widening():
        if mode & 0o700 != 0o700:
            # First, or the log would give this mode to whatever has the name.
            parent.in_folder(lambda _: tree.store.require_vacant(parent.path, child.name))
            layer.mode_log.record(child.path, mode)
        _install(tree, scratch, parent, [(staged, child.name, stat.S_IFDIR)])
    child.stored = True


def _kind(archive: Archive, entry: Entry) -> int:
    return stat.S_IFMT(archive.describe(entry)[0])
