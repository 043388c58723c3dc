"""How operations run: under one lock, on a current index, and with their changes published."""

import errno
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import TypeVar, TypeVarTuple, cast

from zipoverlay import system
from zipoverlay.archive import ArchiveError
from zipoverlay.errors import Pending, os_error, warn
from zipoverlay.overlay import journal
from zipoverlay.overlay.doorbell import CHANGES
from zipoverlay.overlay.index import NO_ENTRIES, Directory, Layer
from zipoverlay.overlay.servers import Servers
from zipoverlay.vfs import rescan
from zipoverlay.vfs.catalog import Catalog
from zipoverlay.vfs.replica import Replica

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# From the disk, after the index said yes, these mean that another program has been at the overlay.
_DRIFT = {errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENOTEMPTY}
_DRIFT_RETRIES = 3


class Restart(Exception):
    """The index changed under the operation, so its checks must run again."""


class Tree(Replica):
    """The archives of a catalog with their overlay. Threads may share it, and processes an overlay.

    Without `tell_servers`, live servers hear of its changes only at `servers.tell()`.
    """

    def __init__(
        self, catalog: Catalog, overlay: str, *, read_only: bool = False, tell_servers: bool = True
    ) -> None:
        super().__init__(catalog, overlay, read_only=read_only)
        self.lock = threading.RLock()
        self.closed = False
        #: The overlay's folder, which need not exist.
        self.overlay = overlay
        #: Gives an archive's folder in it, whether or not that exists.
        self.layer_folder = self.store.folder
        self._tell_servers = tell_servers
        self.servers = Servers(overlay, self.bells)
        #: How often this tree has changed something, for the watcher.
        self.activity = 0
        #: Hears which layers an operation has changed, once they are unlocked.
        self.on_commit: Callable[[set[bytes]], None] | None = None
        #: The layers that the present operation has locked.
        self.locked: set[Layer] = set()
        self._has_read_journal = False
        #: What the present operation has logged, and `commit` will publish.
        self.changes: list[journal.Change] = []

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
                        if self.bells[CHANGES] != self.generation:
                            self.catch_up()
                        return operation(*arguments)
                    except Restart:
                        pass
                    except OSError as error:
                        if not retries or not self._follow_drift(error):
                            raise
                        retries -= 1
            finally:
                self._has_read_journal = False
                if self.locked or self.changes:
                    self.commit()

    def begin(self, *layers: Layer) -> None:
        """Lock layers until the operation ends. Raises `Restart` unless the index was current."""
        if self.locked.issuperset(layers):
            return
        unready = self.lock_layers(layers, create=True)
        was_behind = self.catch_up(to_write=True)
        for layer in unready:
            self._prepare(layer)
        for layer in layers:
            if not system.HAS_MODES:
                layer.keep_modes()
            if layer.wants_base and (copy := layer.keep_base()):
                raise Pending(copy)
        if was_behind or unready:
            raise Restart

    def begin_unlocked(self) -> None:
        """Like `begin`, for a write that needs no lock.

        It looks only once in an operation: with no lock, others' changes need never stop coming.
        """
        if not (self.locked or self._has_read_journal):
            self._has_read_journal = True
            if self.catch_up(to_write=True):
                raise Restart

    def lock_layers(self, layers: Sequence[Layer], *, create: bool) -> list[Layer]:
        """The locking part of `begin`. Returns the layers whose folder needs another look."""
        if self.read_only:
            raise os_error(errno.EROFS)
        if self.locked or self.changes:
            self.commit()
        self.store.revalidate()  # A cached folder may since have left the overlay.
        unready = []
        for layer in sorted(set(layers), key=attrgetter("name")) if len(layers) > 1 else layers:
            if not self.store.resume(layer.name, layer.folder):
                self._lock(layer, create)
            self.locked.add(layer)
            if layer.folder_changed or layer.unguarded or not layer.ready:
                self.store.forget()  # A link above the folder may lead elsewhere now.
                unready.append(layer)
        return unready

    def log(self, kind: int, path: bytes, other: bytes = b"") -> None:
        """Note a change for the journal."""
        self.changes.append((kind, path, other))

    def announce(self, kind: int, path: bytes) -> None:
        """Publish a removal both now and once it is made, in case of a kill between the two.

        Another process would otherwise go on writing to a file that is no longer in the overlay.
        """
        self.log(kind, path)
        self._publish([(kind, path, b"")])

    def announce_unlink(self, files: Iterable[tuple[Directory, bytes]]) -> None:
        """Before `begin`: let live servers open files that are to go, since they may be in use."""
        if not (self.locked or self.read_only) and self.servers.any():
            for directory, name in files:
                if name in directory.upper and name not in directory.children:
                    self.log(journal.UNLINKING, directory.join(name))
            self.commit()

    def commit(self) -> None:
        """Publish the logged changes, unlock the layers, and wait for live servers."""
        changes, self.changes = self.changes, []
        try:
            if changes:
                self._publish(changes)
        finally:
            while self.locked:
                self.store.pause(self.locked.pop().name)
        if changes and self._tell_servers:
            self.servers.tell()
        if changes and self.on_commit is not None:
            self.on_commit({path.partition(b"/")[0] for _, a, b in changes for path in (a, b or a)})

    def close(self) -> None:
        with self.lock:
            if not self.closed:
                self.closed = True
                self._drop_cycles()
                self.inodes.close_all()
                self.store.forget()
                self.zips.close()
                self.servers.close()
                self.journal.close(delete=not self.read_only)
                self.bells.release()

    def _drop_cycles(self) -> None:
        """So that the zips' indexes are freed at once, and not at some later garbage collection."""
        for directory in self.index.records.values():
            directory.children.clear()
            directory.archive, directory.lower = None, NO_ENTRIES
        self.index.records.clear()
        for layer in self.layers.values():
            layer.archive = None

    def _lock(self, layer: Layer, create: bool) -> None:
        timeout = 0 if layer.name in self.store.stalled else self.store.lock_timeout
        if not layer.lock(timeout, create=create):
            if not (create or system.is_real_folder(layer.folder)):
                raise os_error(errno.ENOENT)
            raise Pending(layer.wait_until_unlocked)

    def _publish(self, changes: list[journal.Change]) -> None:
        self.activity += 1
        current = self.generation == self.journal.read_token
        self.journal.publish(changes)
        if current:
            self.generation = self.journal.read_token

    def _follow_drift(self, error: OSError) -> bool:
        """If `error` may come of a change that the watcher has yet to see, catch up with it."""
        if isinstance(error, ArchiveError) and error.errno == errno.ESTALE:
            self.commit()
            self.check_archives()
            return True
        # The operations' own errors carry no file name; the disk's do.
        if error.filename is not None and error.errno in _DRIFT:
            self.commit()
            self.sweep(*self.stored_layers())
            return True
        return False

    def _prepare(self, layer: Layer) -> None:
        rescan.check_archive(self, layer)
        self.enter(layer.root)
        rescan.refresh_layer(self, layer)
        if layer.unguarded:
            self.sweep(layer)
        if layer.stale:
            where = layer.set_aside()
            warn(f"{os.fsdecode(layer.name)} has new content: its earlier changes are in {where}")
            self._lock(layer, create=True)
            rescan.refresh_layer(self, layer)
        if not layer.ready:
            layer.adopt()
