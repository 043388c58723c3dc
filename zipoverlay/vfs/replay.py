"""Catching up with other processes, from the journal.

The journal says which files were removed or renamed, which a look at the disk cannot tell. For all
else it only says where to look.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from zipoverlay.errors import warn
from zipoverlay.overlay import journal
from zipoverlay.overlay.index import Directory
from zipoverlay.overlay.layer import Layer
from zipoverlay.vfs import moves, rescan
from zipoverlay.vfs.control import Pending

if TYPE_CHECKING:
    from zipoverlay.vfs.tree import Tree


class Replay:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        #: The paths still to reread, each with whether everything below it is meant.
        self._dirty: dict[Layer, dict[bytes, bool]] = {}
        #: Whether records are being applied, during which no newer ones may be read.
        self.nested = False

    def run(self) -> None:
        self.absorb()
        self.settle()

    def absorb(self) -> None:
        """Apply new records to the held files, and note the paths to reread."""
        tree = self._tree
        if self.nested or tree.journal.counters[journal.GENERATION] == tree.journal.seen:
            return
        changes = tree.journal.read()
        if changes is None:
            changes = [(journal.REWORKED, name, b"") for name in tree.layers]
        self.nested = True
        try:
            for change in changes:
                self._apply(*change)
        finally:
            self.nested = False

    def settle(self) -> None:
        while self._dirty and not self.nested:
            layer = next(iter(self._dirty))
            if layer.root.live:
                with self.reading(layer):
                    pass
            else:
                del self._dirty[layer]

    @contextmanager
    def reading(self, layer: Layer) -> Iterator[None]:
        """Hold a loaded layer, up to date with the journal, for a look at its folder.

        A layer whose folder cannot be read is unloaded, so that only its own users get the error.
        """
        tree, entered = self._tree, False
        try:
            with tree.holding(layer):
                self.absorb()
                paths = self._dirty.pop(layer, {})
                rescan.refresh_layer(tree, layer)
                for inner, deep in paths.items():
                    rescan.refresh_path(tree, layer, inner, deep=deep, force=True)
                entered = True
                yield
        except OSError as error:
            warn(str(error))
            self._dirty.pop(layer, None)
            rescan.unload(tree, layer)
            if not entered:
                yield

    def _apply(self, kind: int, path: bytes, other: bytes) -> None:
        tree = self._tree
        parent, _, name = path.rpartition(b"/")
        directory = tree.index.find(parent)
        if kind in (journal.WRITTEN, journal.UNLINKING):
            if directory is not None and kind == journal.UNLINKING:
                tree.inodes.before_unlink(directory, name)
            elif directory is not None and (inode := tree.inodes.find(directory, name)):
                tree.observer.inode_changed(inode)
            elif kind == journal.WRITTEN:
                self._written_through_other_name(directory, name)
            return
        if kind == journal.MOVED:
            self._move(directory, name, other)
            self._mark(other, deep=True)
        elif kind == journal.REMOVED:
            self._remove(directory, name)
        self._mark(path, deep=kind == journal.REWORKED)

    def _written_through_other_name(self, directory: Directory | None, name: bytes) -> None:
        if directory is not None and name in directory.upper:
            with suppress(OSError):
                inode, _ = self._tree.inodes.hold(directory, name)
                self._tree.observer.inode_changed(inode)
                self._tree.inodes.release(inode)

    def _remove(self, directory: Directory | None, name: bytes) -> None:
        if directory is not None:
            if inode := self._tree.inodes.find(directory, name):
                self._tree.observer.inode_changed(inode)
            moves.drop(self._tree, directory, name)
            self._tree.observer.entry_changed(directory, name)

    def _move(self, source: Directory | None, name: bytes, destination: bytes) -> None:
        tree = self._tree
        parent, _, new_name = destination.rpartition(b"/")
        target = tree.index.find(parent)
        if source is not None and source.has(name) and target is None:
            target = self._reach(parent)
        if source is None or not source.has(name) or target is None:
            if source is not None:
                tree.inodes.orphan(source, name)
            self._remove(source, name)
            self._remove(target, new_name)
            return
        moves.keep_numbers(tree, source, name, onto_zip=new_name in target.lower)
        self._remove(target, new_name)
        moves.move(tree, source, name, target, new_name)
        tree.observer.entry_changed(source, name)

    def _reach(self, path: bytes) -> Directory | None:
        """Bring a directory into the index that is newer than it, or in an unloaded layer."""
        name, _, inner = path.partition(b"/")
        with suppress(OSError, Pending):
            rescan.refresh_path(self._tree, self._tree.root(name).layer, inner)
        return self._tree.index.find(path)

    def _mark(self, path: bytes, *, deep: bool) -> None:
        name, _, inner = path.partition(b"/")
        layer = self._tree.layers.get(name)
        if layer is not None and layer.root.live:
            paths = self._dirty.setdefault(layer, {})
            paths[inner] = deep or paths.get(inner, False)
        elif layer is not None:
            self._tree.observer.directory_changed(layer.root)
