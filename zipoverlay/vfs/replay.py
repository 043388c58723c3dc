"""Keeping the index current: loading layers, and catching up with other processes.

The journal says which files were removed or renamed, which a look at the disk cannot tell. For all
else it only says where to look.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from zipoverlay.errors import os_error, warn
from zipoverlay.overlay import journal
from zipoverlay.overlay.index import Directory, Layer
from zipoverlay.vfs import moves, rescan
from zipoverlay.vfs.control import Pending
from zipoverlay.vfs.state import State


class Replay:
    """Applies the journal to a tree. Every look at a layer's folder starts here, to be in step."""

    def __init__(self, tree: State, changes: journal.Journal) -> None:
        self._tree = tree
        self._journal = changes
        #: The paths still to reread, each with whether everything below it is meant.
        self._dirty: dict[Layer, dict[bytes, bool]] = {}
        #: Those of them that may also have changes of which there is no record.
        self._to_sweep: set[Layer] = set()
        #: Whether records are being applied, during which no newer ones may be read.
        self._applying = False

    def run(self, *, to_write: bool = False) -> bool:
        """Make the index current. Returns whether it was not."""
        self.absorb(to_write=to_write)
        behind = self._tree.generation == -1
        self.settle()
        self._tree.generation = self._journal.read_token
        return behind

    def root(self, name: bytes) -> Directory:
        """The root of an archive, loaded."""
        layer = self._tree.layers.get(name) or Layer(self._tree.store, name)
        if not layer.root.live:
            self.load(layer)
        return layer.root

    def load(self, layer: Layer) -> None:
        """Read an archive and its folder into the index."""
        tree = self._tree
        path = tree.catalog.locate(layer.name)
        try:
            archive = None if path is None else tree.open_zip(layer.name, path)
        except (FileNotFoundError, NotADirectoryError):
            tree.catalog.missing(layer.name)
            raise os_error(errno.ENOENT) from None
        tree.layers[layer.name] = layer
        layer.path = path
        try:
            with layer.holding():
                self.absorb()
                rescan.load(tree, layer, archive)
        except BaseException:
            rescan.unload(tree, layer)
            raise
        # Last, because readers that take no lock start at the index.
        for directory in list(layer.root.subtree()):
            tree.index.add(directory)
        tree.observer.layer_loaded(layer.root)
        if layer.stale:
            name = os.fsdecode(layer.name)
            warn(f"{name} has new content, so its changes are kept but not applied")
        self.settle()

    def sweep(self) -> None:
        """Look for changes that are in no journal, in every layer."""
        self._mark_all_for_sweep()
        self.settle()

    def sweep_layer(self, layer: Layer) -> None:
        root = layer.root
        folder = layer.store.folder(layer.name)
        if not root.live or root.stored or layer.stale or os.path.lexists(folder):
            self._mark_for_sweep(layer)
            self.settle()

    def absorb(self, *, to_write: bool = False) -> None:
        """Apply new records to the held files, and note the paths to reread."""
        if self._applying:
            return
        self._applying = True
        try:
            for change in self._journal.read(to_write=to_write):
                self._tree.generation = -1
                self._apply(*change)
        finally:
            self._applying = False

    def settle(self) -> None:
        """Reread the paths that `absorb` noted."""
        while self._dirty and not self._applying:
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
            with layer.holding():
                self.absorb()
                paths = self._dirty.pop(layer, {})
                rescan.refresh_layer(tree, layer)
                for inner, deep in paths.items():
                    rescan.refresh_path(tree, layer, inner, deep=deep, force=True)
                if layer in self._to_sweep or (layer.unguarded and layer.locked):
                    self._to_sweep.discard(layer)
                    layer.unguarded &= not layer.locked
                    rescan.sweep(tree, layer)
                entered = True
                yield
        except OSError as error:
            warn(str(error))
            self._dirty.pop(layer, None)
            rescan.unload(tree, layer)
            if not entered:
                yield

    def _apply(self, kind: int, path: bytes, other: bytes) -> None:
        if kind == journal.LOST:
            self._mark_all_for_sweep()
            return
        tree = self._tree
        for changed in (path, other) if kind == journal.MOVED else (path,):
            tree.observer.path_changed(changed)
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
            rescan.refresh_path(self._tree, self.root(name).layer, inner)
        return self._tree.index.find(path)

    def _mark_all_for_sweep(self) -> None:
        present = self._tree.store.names()
        for layer in list(self._tree.layers.values()):
            if layer.name in present or layer.root.stored or layer.stale:
                self._mark_for_sweep(layer)

    def _mark_for_sweep(self, layer: Layer) -> None:
        if layer.root.live:
            self._dirty.setdefault(layer, {})
            self._to_sweep.add(layer)
        else:
            self._tree.observer.directory_changed(layer.root)

    def _mark(self, path: bytes, *, deep: bool) -> None:
        name, _, inner = path.partition(b"/")
        layer = self._tree.layers.get(name)
        if layer is not None and layer.root.live:
            paths = self._dirty.setdefault(layer, {})
            paths[inner] = deep or paths.get(inner, False)
        elif layer is not None:
            self._tree.observer.directory_changed(layer.root)
