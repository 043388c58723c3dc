"""How operations run: under one lock, on a current index, and with their changes published."""

from __future__ import annotations

import errno
import math
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar, TypeVarTuple, cast

from zipoverlay.archive import ArchiveError
from zipoverlay.errors import os_error, warn
from zipoverlay.overlay.index import Directory, Layer
from zipoverlay.overlay.journal import GENERATION, Change, Journal
from zipoverlay.overlay.servers import Servers
from zipoverlay.vfs import rescan
from zipoverlay.vfs.catalog import Catalog
from zipoverlay.vfs.control import Pending, Restart
from zipoverlay.vfs.replay import Replay
from zipoverlay.vfs.state import State

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# From the disk, after the index said yes, these mean that another program has been at the overlay.
_DRIFT = {errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENOTEMPTY}
_DRIFT_RETRIES = 3


class Tree(State):
    """The archives of a catalog with their overlay. Threads may share it, and processes an overlay.

    Without `tell_servers`, live servers hear of its changes only at `servers.tell()`.
    """

    def __init__(
        self, catalog: Catalog, overlay: str, *, read_only: bool = False, tell_servers: bool = True
    ) -> None:
        super().__init__(catalog, overlay, read_only=read_only)
        self.lock = threading.RLock()
        self.closed = False
        self._tell_servers = tell_servers
        self.journal = Journal(overlay)
        self.servers = Servers(self.journal)
        #: The generation that the index reflects in full. Readers may skip the lock while it
        #: equals the journal's.
        self.generation = self.journal.seen
        #: How often this tree has changed something, for the watcher.
        self.activity = 0
        self.replay = Replay(self, self.journal)
        self._locked: list[Layer] = []
        self._changes: list[Change] = []

    @property
    def overlay(self) -> str:
        """The overlay's folder, which need not exist."""
        return self.store.root

    def limit_waits(self, seconds: float) -> None:
        """For a server: after this long on another process's lock, a change raises `Pending`."""
        self.store.lock_timeout = seconds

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
                        if not retries or not self._follow_drift(error):
                            raise
                        retries -= 1
            finally:
                if self._locked or self._changes:
                    self.commit()

    def catch_up(self) -> None:
        self.replay.run()
        self.generation = self.journal.seen

    def root(self, name: bytes) -> Directory:
        """The root of an archive, loaded."""
        return self.replay.root(name)

    def enter(self, directory: Directory) -> None:
        """Make sure that a record which a client has kept can be looked into."""
        if not directory.live:
            if directory.parent is not None or directory is self.top:
                raise os_error(errno.ENOENT)
            self.replay.load(directory.layer)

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
            if not layer.lock(self.store.lock_timeout, create=True):
                raise Pending(partial(layer.wait_until_unlocked, math.inf))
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
        if changes and self._tell_servers:
            self.servers.tell()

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

    def _follow_drift(self, error: OSError) -> bool:
        """If `error` may come of a change that the watcher has yet to see, catch up with it."""
        if isinstance(error, ArchiveError) and error.errno == errno.ESTALE:
            self.commit()
            for layer in list(self.layers.values()):
                rescan.check_archive(self, layer)
            return True
        # The operations' own errors carry no file name; the disk's do.
        if error.filename is not None and error.errno in _DRIFT:
            self.commit()
            self.replay.sweep()
            return True
        return False

    def _prepare(self, layer: Layer) -> None:
        rescan.check_archive(self, layer)
        self.enter(layer.root)
        rescan.refresh_layer(self, layer)
        if layer.stale:
            where = layer.set_aside()
            warn(f"{os.fsdecode(layer.name)} has new content: its earlier changes are in {where}")
            layer.lock(math.inf, create=True)
            rescan.refresh_layer(self, layer)
        if not layer.ready:
            layer.adopt()
