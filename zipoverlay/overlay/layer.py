"""A layer's folder in the overlay: whether it applies to its zip, and the lock on changes to it."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from zipoverlay import system
from zipoverlay.archive import DEFAULT_MTIME_NS, Archive
from zipoverlay.errors import StorageError
from zipoverlay.overlay import spelling, trash
from zipoverlay.overlay.metadata import Metadata
from zipoverlay.overlay.modelog import ModeLog
from zipoverlay.overlay.store import RESERVED, Store, is_absent, restore_times
from zipoverlay.overlay.tombstones import Tombstones
from zipoverlay.system import OpenFolder

_NO_ARCHIVE = "none"
_CHANGE_TIMEOUT_SECONDS = 10


class LayerFolder:
    """The part of a layer that is on disk. `index.Layer` adds its directories' records."""

    def __init__(self, store: Store, name: bytes) -> None:
        self.store = store
        self.name = name
        #: Where the folder is, whether or not it exists.
        self.folder = store.folder(name)
        self.archive: Archive | None = None
        self.metadata = Metadata(store, name)
        self.tombstones = Tombstones(self.metadata)
        self.mode_log = ModeLog(self.metadata)
        #: Whether the folder holds changes to other content than the zip's, and so is not shown.
        self.stale = False
        #: Whether the folder has metadata that matches the zip.
        self.ready = False
        #: Whether it may have been read in the middle of another process's change.
        self.unguarded = False
        self._known_folder = self._synced_folder = 0
        self._modes_kept = False

    @property
    def zip(self) -> Archive:
        """The archive, for callers that hold one of its entries."""
        assert self.archive is not None
        return self.archive

    @property
    def locked(self) -> bool:
        return self.name in self.store.locks

    @property
    def folder_changed(self) -> bool:
        """Whether the locked folder is another one than `inspect` last saw."""
        return self.store.locks[self.name].status.st_ino != self._known_folder

    def lock(self, timeout: float, *, create: bool = False) -> bool:
        """Take the folder's lock. False if there is no folder, or `timeout` seconds pass."""
        while True:
            try:
                held = system.lock(self.folder, timeout=timeout)
            except OSError as error:
                if not is_absent(error):
                    raise self._unusable(error) from None
            else:
                if held is None:
                    self.unguarded = True
                    if timeout:
                        self.store.stalled.add(self.name)
                    return False
                self.store.stalled.discard(self.name)
                twin = self._twin(held.status)
                if stat.S_ISDIR(held.status.st_mode) and twin is None:
                    self.store.locks[self.name] = held
                    return True
                held.release()
                if create and twin is not None:
                    raise spelling.clash(self.name, twin)
            if not create:
                return False
            self._create_folder()

    def unlock(self) -> None:
        if held := self.store.locks.pop(self.name, None):
            held.release()

    def wait_until_unlocked(self) -> None:
        """Raises `StorageError` if that takes too long. Any thread may call this."""
        try:
            is_locked = system.is_locked(self.folder, timeout=_CHANGE_TIMEOUT_SECONDS)
        except OSError:
            return
        if is_locked:
            raise StorageError(
                errno.EBUSY,
                f"another process has kept {self.folder} locked for {_CHANGE_TIMEOUT_SECONDS} "
                "seconds: if it is stopped, resume it or end it, and try again",
            )

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keep writers out while the folder is read, unless one is stuck in it. Creates nothing."""
        store = self.store
        # Waiting for a second lock, out of order, could deadlock. However many layers are stuck,
        # the waits add up to less than twice the timeout.
        waits = not store.locks and self.name not in store.stalled
        timeout = store.lock_timeout / 2 ** len(store.stalled) if waits else 0
        taken = not self.locked and self.lock(timeout)
        try:
            yield
        finally:
            if taken:
                self.unlock()

    def inspect(self) -> bool:
        """Reread the format file. Returns whether there is a folder whose changes apply."""
        found = self.store.probe(self.name, b".")
        if found and self._twin(found) is not None:
            found = None
        self._known_folder, self._modes_kept = found.st_ino if found else 0, False
        recorded = self.metadata.fingerprint() if found else None
        self.stale = recorded is not None and recorded != self._fingerprint()
        self.ready = recorded is not None and not self.stale
        if self.ready and self.locked:
            with suppress(OSError):
                self.mode_log.restore()
        return found is not None and not self.stale

    def adopt(self) -> None:
        """Give the locked folder its metadata, which ties it to the zip's present content."""
        try:
            self._ignore_overlay()
            folder = self.store.directory(self.name)
            before = folder.status()
            folder.set_mode(b".", before.st_mode | 0o700)
            with suppress(FileExistsError):
                folder.mkdir(RESERVED, 0o755)
            folder.set_mode(b".", before.st_mode)
            restore_times(folder, before)
            self.metadata.write_format(self._fingerprint())
        except OSError as error:
            raise self._unusable(error) from None
        self.ready = True

    def keep_modes(self) -> None:
        """Call this before a change to the locked folder, where the disk keeps no modes."""
        if self.archive is not None and not self._modes_kept:
            self.mode_log.record_originals(self.archive)
            self._modes_kept = True

    def set_aside(self) -> str:
        """Move the locked folder out of the way of new changes. Returns where it went."""
        target = trash.move_aside(self.store.root, trash.SET_ASIDE, self.folder)
        self.unlock()
        return target

    def sync_name(self) -> None:
        """Make the folder's own name durable, and that of the overlay."""
        if self._synced_folder != self._known_folder:
            for folder in (self.store.root, os.path.dirname(self.store.root)):
                with suppress(PermissionError):
                    system.sync_folder(folder)
            self._synced_folder = self._known_folder

    def _twin(self, found: os.stat_result) -> bytes | None:
        """The other layer whose folder this is, on a disk that ignores case."""
        if found.st_ino == self._known_folder:
            return None
        others = map(self.store.folder, spelling.other_spellings(self.name))
        if not any(map(os.path.lexists, others)) or self.name in (names := self.store.names()):
            return None
        return spelling.twin_of(self.name, names)

    def _fingerprint(self) -> str:
        return self.archive.fingerprint() if self.archive else _NO_ARCHIVE

    def _create_folder(self) -> None:
        folder = self.folder
        self._known_folder = self._synced_folder = 0
        try:
            os.makedirs(self.store.root, 0o755, exist_ok=True)
            os.mkdir(folder, 0o755)
            os.chmod(folder, 0o755)
            os.utime(folder, ns=(DEFAULT_MTIME_NS, DEFAULT_MTIME_NS))
        except OSError as error:
            if not system.is_real_folder(folder):
                raise self._unusable(error) from None

    def _ignore_overlay(self) -> None:
        root = OpenFolder(f"{self.store.root}/.")
        with suppress(FileNotFoundError):
            if root.lstat(b".gitignore").st_size:  # It may be another user's.
                return
        with open(root.open(b".gitignore", os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
            file.write(b"*\n")

    def _unusable(self, error: OSError) -> OSError:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.ENOENT, errno.EMFILE):
            return error
        return StorageError(
            errno.EIO if error.errno == errno.EEXIST else error.errno,
            f"cannot use {self.folder} ({error.strerror}): "
            "make it a folder that you can write to, or choose another overlay",
        )
