"""Dropping changes, so that the zip's content shows again.

A whole layer goes in one rename. For part of one, the log of deletions is replaced first, and then
each overlay entry leaves in one step. So after a crash every path is as it was, or as in the zip.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TypeVar

from zipoverlay.overlay import journal, trash
from zipoverlay.overlay.index import Directory, Layer
from zipoverlay.overlay.metadata import scratch_name
from zipoverlay.vfs import rescan
from zipoverlay.vfs.changes import current_layer
from zipoverlay.vfs.paths import ancestors
from zipoverlay.vfs.stored import stored_archives
from zipoverlay.vfs.tree import Tree

T = TypeVar("T")

_Place = tuple[Directory, bytes]


def reset_layer(tree: Tree, archive: bytes) -> None:
    """Drop all of a layer's changes, whether or not they apply. Needs no zip."""
    if archive not in stored_archives(tree):
        return
    layer = tree.layers.get(archive)
    if layer is not None:
        tree.run(lambda: _announce_unlink(tree, [(layer.root, name) for name in layer.root.upper]))
    move = partial(trash.move_aside, tree.store.root, trash.REMOVING)
    # Deleting takes long, so it waits until the lock is free and the servers have been told.
    trash.erase(os.path.dirname(remove_layer(tree, archive, move)))


def reset_paths(tree: Tree, archive: bytes, paths: Collection[bytes]) -> None:
    """Make these paths of the archive, and all below them, show what the zip has.

    A deleted directory above one comes back, holding nothing else. If a file or a symlink has
    taken that directory's place, it goes.
    """
    if b"" in paths:
        reset_layer(tree, archive)
        return
    tree.run(current_layer, tree, archive)
    moved: list[str] = []
    try:
        tree.run(_reset, tree, archive, _outermost(paths), moved)
    finally:
        for path in moved:
            trash.erase(path)


def remove_layer(tree: Tree, name: bytes, move: Callable[[str], T]) -> T:
    """Have `move` take a layer's folder out of the overlay, with every writer kept away."""

    def operation() -> T:
        layer = tree.layer(name)
        tree.lock_layers([layer], create=False)
        tree.replay.run(to_write=True)
        layer.metadata.require_known_format()
        tree.announce(journal.REWORKED, name)
        result = move(tree.store.folder(name))
        tree.store.forget()
        if layer.root.live:
            rescan.refresh_layer(tree, layer)
        return result

    return tree.run(operation)


def _reset(tree: Tree, archive: bytes, paths: set[bytes], moved: list[str]) -> None:
    layer = tree.root(archive).layer
    if not layer.root.stored:
        return
    covers = _covers(layer, paths)
    _announce_unlink(tree, covers.values())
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
        directory.retry_with_access(b"", lambda: directory.open().unlink(name))
        return
    scratch, staged = metadata.open_scratch(), scratch_name()
    directory.retry_with_access(name, lambda: directory.open().rename(name, scratch, staged))
    store.forget()
    moved.append(store.folder(metadata.scratch + b"/" + staged))


def _announce_unlink(tree: Tree, places: Iterable[_Place]) -> None:
    """Let live servers open the added files, which programs may be using, before those go."""
    if tree.changing or tree.read_only or not tree.servers.any():
        return
    for top, name in places:
        child = top.children.get(name)
        below = [(d, each) for d in child.subtree() for each in d.upper] if child else [(top, name)]
        for directory, each in below:
            if each not in directory.children and directory.zipped(each) is None:
                tree.log(journal.UNLINKING, directory.join(each))
    tree.commit()


def _outermost(paths: Collection[bytes]) -> set[bytes]:
    every = set(paths)
    return {path for path in every if every.isdisjoint(ancestors(path))}
