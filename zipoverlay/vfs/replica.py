"""Keeping the index current: loading layers, and catching up with other processes.

The journal says which files were removed or renamed, which a look at the disk cannot tell. For all
else it only says where to look, as the watcher does. Both put their paths in one queue.
"""

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum

from zipoverlay.errors import Pending, os_error, warn
from zipoverlay.overlay import journal
from zipoverlay.overlay.doorbell import open_bells
from zipoverlay.overlay.index import Directory, Layer
from zipoverlay.vfs import rescan
from zipoverlay.vfs.attributes import file_type
from zipoverlay.vfs.catalog import Catalog
from zipoverlay.vfs.state import State


class _News(IntEnum):
    """What is known of a path that is to be reread. Each implies those before it."""

    MAY_HAVE_CHANGED = 1
    HAS_CHANGED = 2
    HAS_CHANGED_BELOW = 3


class Replica(State):
    """A state that follows the journal. Every look at a layer's folder starts here."""

    def __init__(self, catalog: Catalog, overlay: str, *, read_only: bool) -> None:
        super().__init__(catalog, overlay, read_only=read_only)
        self.bells = open_bells(overlay)
        self.journal = journal.Journal(overlay, self.bells)
        #: The doorbell's token when the index was last current, or -1 if it is known not to be.
        #: Readers may skip the lock while the doorbell still has it.
        self.generation = self.journal.read_token
        #: The paths still to reread in each layer.
        self._dirty: dict[Layer, dict[bytes, _News]] = {}
        #: Those layers that may also have changes of which there is no record.
        self._to_sweep: set[Layer] = set()
        #: Whether records are being applied, during which no newer ones may be read.
        self._applying = False

    def catch_up(self, *, to_write: bool = False) -> bool:
        """Make the index current, whether or not the doorbell rang. Returns whether it was not."""
        self._read_journal(to_write)
        was_behind = self.generation == -1
        if self._dirty:
            self._settle()
        self.generation = self.journal.read_token
        return was_behind

    def root(self, name: bytes) -> Directory:
        """The root of an archive, loaded."""
        root = (self.layers.get(name) or Layer(self.store, name)).root
        if not root.live:
            self._load(root.layer)
        return root

    def enter(self, directory: Directory) -> None:
        """Make sure that a record which a client has kept can be looked into."""
        if not directory.live:
            if directory.parent is not None or directory is self.top:
                raise os_error(errno.ENOENT)
            self._load(directory.layer)

    def reread(self, paths: Iterable[bytes]) -> None:
        """Look at tree paths that some program may have changed."""
        for path in paths:
            self.observer.path_changed(path)
            self._mark(path, _News.MAY_HAVE_CHANGED)
        self._settle()

    def sweep(self, *layers: Layer) -> None:
        """Look for changes that are in no journal."""
        for layer in layers:
            self._mark(layer.name, None)
        self._settle()

    def stored_layers(self) -> list[Layer]:
        """Those that have a folder in the overlay, or had one at the last look."""
        present, layers = self.store.names(), list(self.layers.values())
        return [each for each in layers if each.name in present or each.root.stored or each.stale]

    def check_archives(self) -> None:
        """Follow the zips that were replaced or removed."""
        for layer in list(self.layers.values()):
            rescan.check_archive(self, layer)

    def _load(self, layer: Layer) -> None:
        """Read an archive and its folder into the index."""
        path = self.catalog.locate(layer.name)
        try:
            archive = None if path is None else self.open_zip(layer.name, path)
        except (FileNotFoundError, NotADirectoryError):
            self.catalog.missing(layer.name)
            raise os_error(errno.ENOENT) from None
        self.layers[layer.name] = layer
        layer.path = path
        try:
            with layer.holding():
                self._read_journal()
                rescan.load(self, layer, archive)
        except BaseException:
            rescan.unload(self, layer)
            raise
        # Last, because readers that take no lock start at the index.
        for directory in list(layer.root.subtree()):
            self.index.add(directory)
        self.observer.layer_loaded(layer.root)
        if layer.stale:
            name = os.fsdecode(layer.name)
            warn(f"{name} has new content, so its changes are kept but not applied")
        self._settle()

    def _mark(self, path: bytes, news: _News | None) -> None:
        """Queue a path to be reread. With no `news`, its whole layer is to be swept."""
        name, _, inner = path.partition(b"/")
        if (layer := self.layers.get(name)) is None:
            return
        if not layer.root.live:
            self.observer.directory_changed(layer.root)
            return
        paths = self._dirty.setdefault(layer, {})
        if news is None:
            self._to_sweep.add(layer)
        else:
            paths[inner] = max(news, paths.get(inner, news))

    def _settle(self) -> None:
        """Empty the queue. A layer that cannot be read is unloaded, so only its own users fail."""
        while self._dirty and not self._applying:
            layer = next(iter(self._dirty))
            try:
                with layer.holding():
                    self._read_journal()
                    paths = self._dirty.pop(layer)
                    if layer.root.live:
                        self._refresh(layer, paths)
            except OSError as error:
                warn(str(error))
                self._dirty.pop(layer, None)
                rescan.unload(self, layer)

    def _refresh(self, layer: Layer, paths: dict[bytes, _News]) -> None:
        rescan.refresh_layer(self, layer)
        for inner, news in paths.items():
            deep, force = news is _News.HAS_CHANGED_BELOW, news >= _News.HAS_CHANGED
            rescan.refresh_path(self, layer, inner, deep=deep, force=force)
        if layer in self._to_sweep or (layer.unguarded and layer.locked):
            self._to_sweep.discard(layer)
            layer.unguarded &= not layer.locked
            rescan.sweep(self, layer)

    def _read_journal(self, to_write: bool = False) -> None:
        """Apply new records to the held files, and queue the paths to reread."""
        if not self._applying and (changes := self.journal.read(to_write=to_write)):
            self._applying, self.generation = True, -1
            try:
                for change in changes:
                    self._apply(*change)
            finally:
                self._applying = False

    def _apply(self, kind: int, path: bytes, other: bytes) -> None:
        if kind == journal.LOST:
            self.sweep(*self.stored_layers())
            return
        self.observer.path_changed(path)
        parent, _, name = path.rpartition(b"/")
        directory = self.index.find(parent)
        if kind in (journal.WRITTEN, journal.UNLINKING):
            if directory is not None:
                follow = self._written if kind == journal.WRITTEN else self.inodes.before_unlink
                follow(directory, name)
            return
        if kind == journal.MOVED:
            self.observer.path_changed(other)
            self._moved(directory, name, other)
            self._mark(other, _News.HAS_CHANGED_BELOW)
        elif kind == journal.REMOVED:
            self._removed(directory, name)
        self._mark(path, _News.HAS_CHANGED_BELOW if kind == journal.REWORKED else _News.HAS_CHANGED)

    def _written(self, directory: Directory, name: bytes) -> None:
        if inode := self.inodes.find(directory, name):
            self.observer.inode_changed(inode)
        elif name in directory.upper:  # It may be held by another of its names.
            with suppress(OSError):
                inode, _ = self.inodes.hold(directory, name)
                self.observer.inode_changed(inode)
                self.inodes.release(inode)

    def _removed(self, directory: Directory | None, name: bytes) -> None:
        if directory is not None:
            if inode := self.inodes.find(directory, name):
                self.observer.inode_changed(inode)
            self.drop(directory, name)
            self.observer.entry_changed(directory, name)

    def _moved(self, source: Directory | None, name: bytes, destination: bytes) -> None:
        parent, _, new_name = destination.rpartition(b"/")
        if source is not None and source.has(name) and self.index.find(parent) is None:
            # The target is newer than the index, or in a layer that is not loaded.
            archive, _, inner = parent.partition(b"/")
            with suppress(OSError, Pending):
                rescan.refresh_path(self, self.root(archive).layer, inner)
        target = self.index.find(parent)
        # A zip's folder that an earlier record took away shows until its tombstone is read.
        is_known = source is not None and (
            name in source.children or file_type(source, name) not in (0, stat.S_IFDIR)
        )
        if source is None or not is_known or target is None:
            if source is not None:
                self.inodes.orphan(source, name, has_moved=True)
            self._removed(source, name)
            self._removed(target, new_name)
            return
        self.keep_numbers(source, name, onto_zip=new_name in target.lower)
        self._removed(target, new_name)
        self.move(source, name, target, new_name)
        self.observer.entry_changed(source, name)
