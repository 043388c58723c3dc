"""Dropping changes, so that the zip's content shows again.

A whole layer goes in one rename. For part of one, the log of deletions is replaced first, and then
each overlay entry leaves in one step. So after a crash every path is as it was, or as in the zip.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from zipoverlay.overlay import journal, trash
from zipoverlay.overlay.index import Directory, Layer
from zipoverlay.overlay.scratch import scratch_name
from zipoverlay.vfs import names, rescan
from zipoverlay.vfs.changes import current_layer
from zipoverlay.vfs.paths import ancestors, make_directories
from zipoverlay.vfs.stored import stored_archives
from zipoverlay.vfs.tree import Tree

# Edits are few and small. Anything past these limits is a tool's output, and stays deleted.
_MOST_FILES = 200
_MOST_BYTES = 32 << 20

_Place = tuple[Directory, bytes]


def reset_layer(tree: Tree, archive: bytes) -> None:
    """Drop all of a layer's changes, whether or not they apply. Needs no zip."""
    if archive in stored_archives(tree):
        remove_layer(tree, archive)


def remove_layer(tree: Tree, archive: bytes) -> None:
    """The same, but raises `FileNotFoundError` if the layer has no folder."""

    def move_out() -> str:
        layer = tree.layer(archive)
        tree.announce_unlink(_added_files((layer.root, name) for name in layer.root.upper))
        tree.lock_layers([layer], create=False)
        tree.catch_up(to_write=True)
        layer.metadata.require_known_format()
        tree.announce(journal.REWORKED, archive)
        moved = trash.move_aside(tree.overlay, trash.REMOVING, layer.folder)
        tree.store.forget()
        if layer.root.live:
            rescan.refresh_layer(tree, layer)
        return moved

    # Deleting takes long, so it waits until the lock is free and the servers have been told.
    with trash.deletion_lock(tree.overlay):
        trash.erase(os.path.dirname(tree.run(move_out)))


def reset_paths(tree: Tree, archive: bytes, paths: Collection[bytes]) -> None:
    """Make these paths of the archive, and all below them, show what the zip has.

    A deleted directory above one comes back, holding nothing else. If a file or a symlink has
    taken that directory's place, it goes.
    """
    if b"" in paths:
        reset_layer(tree, archive)
        return
    tree.run(current_layer, tree, archive)
    every = set(paths)
    outermost = {path for path in every if every.isdisjoint(ancestors(path))}
    moved: list[str] = []
    try:
        tree.run(_reset, tree, archive, outermost, moved)
    finally:
        for path in moved:
            trash.erase(path)


def _reset(tree: Tree, archive: bytes, paths: set[bytes], moved: list[str]) -> None:
    layer = tree.root(archive).layer
    if not layer.root.stored:
        return
    covers = _covers(layer, paths)
    tree.announce_unlink(_added_files(covers.values()))
    tree.begin(layer)
    # What a killed writer did is in no journal, and the log of deletions is about to be replaced.
    rescan.refresh_layer(tree, layer)
    tree.announce(journal.REWORKED, archive)
    try:
        logged = set(layer.tombstones)
        # An obstacle hides the zip's directory just as a tombstone does.
        wanted = _tombstones_without(layer, logged | (covers.keys() - paths), paths)
        if wanted != logged:
            layer.tombstones.rewrite(wanted)
        for directory, name in covers.values():
            _remove(tree, directory, name, moved)
    finally:
        rescan.refresh_layer(tree, layer, deep=True)


def _covers(layer: Layer, paths: Iterable[bytes]) -> dict[bytes, _Place]:
    """The overlay entries that have to go, by their paths."""
    found = {}
    for path in filter(None, paths):
        directory, (*parents, name) = layer.root, path.split(b"/")
        for parent in parents:
            if (child := directory.children.get(parent)) is None:
                name = parent if layer.has_original(path) else b""
                break
            directory = child
        if name in directory.upper:
            found[directory.inner_of(name)] = directory, name
    return found


def _tombstones_without(layer: Layer, tombstones: set[bytes], paths: set[bytes]) -> set[bytes]:
    """Tombstones that hide all that these do, except `paths` and the way to them."""
    for path in paths:
        for above in ancestors(path) if layer.has_original(path) else ():
            if above in tombstones:
                tombstones.remove(above)
                tombstones.update(above + b"/" + name for name in layer.originals(above))
    return {each for each in tombstones if paths.isdisjoint((*ancestors(each), each))}


def _remove(tree: Tree, directory: Directory, name: bytes, moved: list[str]) -> None:
    store, metadata = tree.store, directory.layer.metadata
    if directory.upper[name] != stat.S_IFDIR:
        tree.inodes.pin_open(directory, name)
        directory.in_folder(lambda folder: folder.unlink(name))
        return
    scratch, staged = metadata.open_scratch(), scratch_name()
    directory.in_folder(lambda folder: folder.rename(name, scratch, staged), name)
    store.forget()
    moved.append(store.folder(metadata.scratch + b"/" + staged))


def _added_files(places: Iterable[_Place]) -> Iterator[_Place]:
    """The entries at and below these that are not copies, and so have no zip to fall back on."""
    for top, name in places:
        child = top.children.get(name)
        below = [(d, each) for d in child.subtree() for each in d.upper] if child else [(top, name)]
        yield from (place for place in below if place[0].zipped(place[1]) is None)


class _SavedFile(NamedTuple):
    path: bytes
    content: bytes
    mode: int
    mtime_ns: int


class UndoLog:
    """One process's removals, to take back once they turn out to delete a whole package.

    That is no edit. But a mount hears of it file by file, and only the last removal tells.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        #: By layer: the removed paths in it, and the content of those that were in the overlay.
        self._removed: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self._saved: defaultdict[bytes, list[_SavedFile]] = defaultdict(list)
        self._bytes_left = _MOST_BYTES

    @property
    def layers(self) -> list[bytes]:
        return list(self._removed)

    def note(self, directory: Directory, name: bytes) -> None:
        """Call this in the operation that is about to remove the entry."""
        layer, path = directory.layer.name, directory.join(name)
        self._removed[layer].append(path[len(layer) + 1 :])
        saved = self._saved[layer]
        is_edit = directory.upper.get(name) == stat.S_IFREG and b"/.cache/" not in path
        if not is_edit or len(saved) >= _MOST_FILES:
            return
        with suppress(OSError), open(self._tree.store.folder(path), "rb") as file:
            found = os.fstat(file.fileno())
            if found.st_size <= self._bytes_left:
                self._bytes_left -= found.st_size
                saved.append(_SavedFile(path, file.read(), found.st_mode, found.st_mtime_ns))

    def undo(self, layer: bytes) -> None:
        """Call this without the tree's lock. The observer hears of all that comes back."""
        if removed := self._removed.pop(layer, None):
            reset_paths(self._tree, layer, removed)
        for file in self._saved.pop(layer, ()):
            self._tree.run(self._store, file)

    def _store(self, file: _SavedFile) -> None:
        tree, (folder, _, name) = self._tree, file.path.rpartition(b"/")
        directory = make_directories(tree, folder)
        names.store_file(tree, directory, name, file.content, file.mode, file.mtime_ns)
        tree.observer.entry_changed(directory, name)
