"""Copying a zip's entries into the overlay. It changes nothing that the view shows."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from zipoverlay.archive import Archive, Entry
from zipoverlay.overlay import journal
from zipoverlay.overlay.index import Directory, Layer
from zipoverlay.overlay.scratch import Scratch
from zipoverlay.overlay.store import restore_times
from zipoverlay.vfs.control import Pending
from zipoverlay.vfs.tree import Tree

# Up to this much is copied on the spot; more would keep other threads waiting.
_QUICK_BYTES = 1 << 20
_QUICK_FILES = 4
_BATCH_FILES = 64

Wanted = tuple[Directory, bytes, Entry]


def copy_file(tree: Tree, directory: Directory, name: bytes) -> None:
    """Make sure that a live entry, not a directory, is in the overlay. Locks its layer."""
    tree.begin(directory.layer)
    if name not in directory.upper:
        _copy(tree, directory.layer, [(directory, name, directory.lower[name])])


def copy_tree(tree: Tree, top: Directory) -> None:
    """The same for a directory and everything below it."""
    tree.begin(top.layer)
    wanted = [
        (directory, name, entry)
        for directory in top.subtree()
        for name, entry in directory.lower.items()
        if not (name in directory.upper or name in directory.deleted or name in directory.children)
    ]
    _copy(tree, top.layer, wanted)
    for directory in top.subtree():
        copy_directory(tree, directory)


def copy_directory(tree: Tree, directory: Directory) -> None:
    """Give a directory, and its ancestors, a folder in the overlay. Locks its layer."""
    layer = directory.layer
    tree.begin(layer)
    missing = []
    while not directory.stored and directory.parent is not None:
        missing.append((directory.parent, directory))
        directory = directory.parent
    for parent, child in reversed(missing):
        assert child.entry is not None
        mode, _, time = layer.zip.describe(child.entry)
        with Scratch(layer.metadata) as scratch, layer.mode_log.widening():
            # Only a folder that its owner can write to may be moved.
            if mode & 0o700 != 0o700:
                layer.mode_log.record(child.path, mode)
            staged = scratch.directory(mode | 0o700, time)
            install(tree, scratch, staged, parent, child.name, stat.S_IFDIR)
        child.stored = True


def replace_file(tree: Tree, directory: Directory, name: bytes, data: bytes) -> None:
    """Give a file that is only in the zip new content, in one step and without copying the old."""
    layer = directory.layer
    copy_directory(tree, directory)
    mode = layer.zip.describe(directory.lower[name])[0]
    with Scratch(layer.metadata) as scratch:
        staged = scratch.file([data], mode, None)
        scratch.sync()
        install(tree, scratch, staged, directory, name, stat.S_IFREG)


def install(
    tree: Tree, scratch: Scratch, staged: bytes, directory: Directory, name: bytes, kind: int
) -> None:
    """Move a finished entry into place, leaving the directory's times as they were."""

    def move() -> None:
        if tree.store.probe(directory.path, name):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), name)
        folder = directory.open()
        before = folder.status()
        scratch.move(staged, folder, name)
        with suppress(PermissionError):
            restore_times(folder, before)

    directory.retry_with_access(b"", move)
    directory.upper[name], directory.synced = kind, False
    tree.log(journal.CHANGED, directory.join(name))


def stage(scratch: Scratch, archive: Archive, entry: Entry) -> bytes:
    mode, _, time = archive.describe(entry)
    if stat.S_ISLNK(mode):
        return scratch.symlink(archive.read_all(entry), time)
    return scratch.file(archive.chunks(entry), mode, time)


def is_quick(archive: Archive, entries: Sequence[Entry]) -> bool:
    return len(entries) <= _QUICK_FILES and (
        sum(archive.describe(entry)[1] for entry in entries) <= _QUICK_BYTES
    )


def _copy(tree: Tree, layer: Layer, wanted: list[Wanted]) -> None:
    if not wanted:
        return
    archive = layer.zip
    if not is_quick(archive, [entry for _, _, entry in wanted]):
        raise Pending(partial(_copy_unlocked, tree, layer, archive, wanted))
    with Scratch(layer.metadata) as scratch:
        _install_all(tree, layer, archive, scratch, _stage_all(scratch, archive, wanted))


def _copy_unlocked(tree: Tree, layer: Layer, archive: Archive, wanted: list[Wanted]) -> None:
    for start in range(0, len(wanted), _BATCH_FILES):
        with tree.run(open_private_scratch, tree, layer) as scratch:
            staged = _stage_all(scratch, archive, wanted[start : start + _BATCH_FILES])
            tree.run(_install_all, tree, layer, archive, scratch, staged)


def open_private_scratch(tree: Tree, layer: Layer) -> Scratch:
    tree.begin(layer)
    return Scratch(layer.metadata, private=True)


def _stage_all(
    scratch: Scratch, archive: Archive, wanted: list[Wanted]
) -> list[tuple[Wanted, bytes]]:
    staged = [(each, stage(scratch, archive, each[2])) for each in wanted]
    scratch.sync()
    return staged


def _install_all(
    tree: Tree,
    layer: Layer,
    archive: Archive,
    scratch: Scratch,
    staged: Iterable[tuple[Wanted, bytes]],
) -> None:
    tree.begin(layer)
    if layer.archive is not archive or not scratch.exists():
        return
    for (directory, name, entry), temporary in staged:
        # While the lock was free, another writer may have copied, deleted or moved the entry.
        if directory.live and name not in directory.upper and directory.zipped(name) == entry:
            copy_directory(tree, directory)
            kind = stat.S_IFMT(archive.describe(entry)[0])
            install(tree, scratch, temporary, directory, name, kind)
