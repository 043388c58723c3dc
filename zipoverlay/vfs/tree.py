"""The state that operations share, and the frame that each one runs in."""

from __future__ import annotations

import errno
import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar, TypeVarTuple, cast

from zipoverlay.archive import ArchiveError, Descriptors
from zipoverlay.errors import os_error, warn
from zipoverlay.overlay.index import Directory, Index
from zipoverlay.overlay.journal import GENERATION, Change, Journal
from zipoverlay.overlay.layer import Layer, wait_until_free
from zipoverlay.overlay.servers import Servers
from zipoverlay.overlay.store import Store
from zipoverlay.vfs import rescan
from zipoverlay.vfs.catalog import Catalog
from zipoverlay.vfs.control import Pending, Restart
from zipoverlay.vfs.inodes import Inode, Inodes
from zipoverlay.vfs.replay import Replay

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# From the disk, after the index said yes, these mean that another program has been at the overlay.
_DRIFT = {errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENOTEMPTY}
_DRIFT_RETRIES = 3


class Observer:
    """Hears of changes that did not come through this tree's own operations."""

    def entry_changed(self, directory: Directory, name: bytes) -> None:
        """The name appeared, vanished, or leads to something else."""

    def directory_changed(self, directory: Directory) -> None:
        """The directory's attributes may have changed."""

    def directory_left(self, directory: Directory) -> None:
        """The directory is no longer at its path. Also called for the tree's own operations."""

    def inode_changed(self, inode: Inode) -> None:
        """The file's bytes or attributes may have changed."""

    def archives_changed(self) -> None:
        """Zips may have been added or removed."""


class Tree:
    def __init__(self, catalog: Catalog, overlay: str, *, read_only: bool = False) -> None:
        self.catalog = catalog
        self.overlay = overlay
        self.read_only = read_only
        self.uid, self.gid = os.geteuid(), os.getegid()
        self.lock = threading.RLock()
        self.closed = False
        #: How many seconds to wait for another process's lock; None for ever. After that a look
        #: goes ahead without it, and a change raises `Pending`.
        self.lock_timeout: float | None = None
        self.store = Store(overlay)
        self.index = Index()
        self.layers: dict[bytes, Layer] = {}
        #: The directory above the archives. It is in no index, and has no entries of its own.
        self.top = Layer(self.store, b"").root
        #: The directories that their owner may not search. Nearly always there are none, and then
        #: resolving a path need not look at its ancestors.
        self.unsearchable: set[Directory] = set()
        self.inodes = Inodes(self)
        self.zips = Descriptors()
        self.observer = Observer()
        self.journal = Journal(overlay)
        self.servers = Servers(self.journal)
        #: The generation that the index reflects in full. Readers may skip the lock while it
        #: equals the journal's.
        self.generation = self.journal.seen
        #: How often this tree has changed something, for the watcher.
        self.activity = 0
        self.replay = Replay(self)
        self._locked: list[Layer] = []
        self._changes: list[Change] = []

    def run(self, operation: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Run an operation to its end."""
        while True:
            try:
                return self.attempt(operation, *arguments)
            except Pending as pending:
                work, final = pending.work, pending.final
            result = work()
            if final:
                return cast(T, result)

    def attempt(self, operation: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Run an operation until it ends or raises `Pending`."""
        with self.lock:
            if self.closed:
                raise ValueError("the overlay is closed")
            retries = _DRIFT_RETRIES
            try:
                while True:
                    try:
                        if self.journal.counters[GENERATION] != self.generation:
                            self.catch_up()
                        return operation(*arguments)
                    except Restart:
                        pass
                    except OSError as error:
                        if not retries or not self._look_again(error):
                            raise
                        retries -= 1
            finally:
                if self._locked or self._changes:
                    self.commit()

    def catch_up(self) -> None:
        self.replay.run()
        self.generation = self.journal.seen

    def layer(self, name: bytes) -> Layer:
        """The layer of an archive, not necessarily loaded."""
        layer = self.layers.get(name)
        if layer is None:
            layer = self.layers[name] = Layer(self.store, name)
        return layer

    def root(self, name: bytes) -> Directory:
        """The root of an archive, loaded."""
        layer = self.layers.get(name) or Layer(self.store, name)
        if not layer.root.live:
            rescan.load(self, layer)
        return layer.root

    def enter(self, directory: Directory) -> None:
        """Make sure that a record which a client has kept can be looked into."""
        if not directory.live:
            if directory.parent is not None or directory is self.top:
                raise os_error(errno.ENOENT)
            rescan.load(self, directory.layer)

    def note_mode(self, directory: Directory, mode: int) -> None:
        if mode & stat.S_IXUSR or self.uid == 0:
            self.unsearchable.discard(directory)
        else:
            self.unsearchable.add(directory)

    def begin(self, *layers: Layer) -> None:
        """Lock layers until the operation ends. Raises `Restart` unless the index was current."""
        if all(layer in self._locked for layer in layers):
            return
        if self.read_only:
            raise os_error(errno.EROFS)
        self.commit()
        # A change walks to its folder afresh: a cached one may since have left the overlay.
        self.store.forget()
        for layer in sorted(set(layers), key=lambda layer: layer.name):
            if not layer.lock(create=True, timeout=self.lock_timeout):
                raise Pending(partial(wait_until_free, self.store.folder(layer.name)))
            self._locked.append(layer)
        unready = [layer for layer in layers if layer.folder_changed or not layer.ready]
        if unready or self.journal.counters[GENERATION] != self.generation:
            self.catch_up()
            for layer in unready:
                self._prepare(layer)
            raise Restart

    @property
    def changing(self) -> bool:
        return bool(self._locked)

    def log(self, kind: int, path: bytes, other: bytes = b"") -> None:
        """Note a change for the journal."""
        self._changes.append((kind, path, other))

    def commit(self) -> None:
        """Publish the logged changes, unlock the layers, and wait for live servers."""
        changes, self._changes = self._changes, []
        try:
            if changes:
                self.activity += 1
                current = self.generation == self.journal.seen
                self.journal.publish(changes)
                if current:
                    self.generation = self.journal.seen
        finally:
            while self._locked:
                self._locked.pop().unlock()
        if changes and self.servers.any():
            self.servers.tell()

    @contextmanager
    def holding(self, layer: Layer) -> Iterator[None]:
        """Keep writers out of a layer while its folder is read. Creates nothing."""
        # Waiting for a second lock, out of order, could deadlock.
        timeout = 0 if self._locked or self.replay.nested else self.lock_timeout
        taken = not layer.locked and layer.lock(timeout=timeout)
        try:
            yield
        finally:
            if taken:
                layer.unlock()

    def retry_with_access(self, directory: Directory, name: bytes, action: Callable[[], T]) -> T:
        """Run a step on disk that the modes in the overlay must not prevent."""
        try:
            return action()
        except PermissionError:
            with self.holding(directory.layer):
                path = directory.join(name) if name else directory.path
                return directory.layer.mode_log.retry_with_access(path, action)

    def after_fork(self) -> None:
        """Stop sharing locks and connections with the parent. The fork was made under `lock`."""
        self.lock = threading.RLock()
        if not self.closed:
            self.journal.after_fork()
            self.servers.disconnect()
            self.zips.after_fork()

    def close(self) -> None:
        with self.lock:
            if not self.closed:
                self.closed = True
                self.index.records.clear()
                self.inodes.close_all()
                self.store.forget()
                self.zips.close()
                self.servers.close()
                self.journal.close()

    def _look_again(self, error: OSError) -> bool:
        """If `error` may come of a change that the watcher has yet to see, catch up with it."""
        if isinstance(error, ArchiveError) and error.errno == errno.ESTALE:
            self.commit()
            for layer in list(self.layers.values()):
                rescan.check_archive(self, layer)
            return True
        # The operations' own errors carry no file name; the disk's do.
        if error.filename is not None and error.errno in _DRIFT:
            self.commit()
            rescan.sweep(self)
            return True
        return False

    def _prepare(self, layer: Layer) -> None:
        rescan.check_archive(self, layer)
        self.enter(layer.root)
        rescan.refresh_layer(self, layer)
        if layer.stale:
            where = layer.set_aside()
            warn(f"{os.fsdecode(layer.name)} has new content: its earlier changes are in {where}")
            layer.lock(create=True)
            rescan.refresh_layer(self, layer)
        if not layer.ready:
            layer.adopt()
