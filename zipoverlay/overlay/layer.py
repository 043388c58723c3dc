"""One archive with its folder in the overlay, and the lock that orders changes to it."""

from __future__ import annotations

import errno
import fcntl
import os
import time
from contextlib import suppress
from functools import partial

from zipoverlay.archive import DEFAULT_MTIME_NS, Archive
from zipoverlay.errors import StorageError
from zipoverlay.overlay import trash
from zipoverlay.overlay.index import Directory
from zipoverlay.overlay.metadata import Metadata
from zipoverlay.overlay.modelog import ModeLog
from zipoverlay.overlay.store import READ_DIRECTORY, Store, is_absent
from zipoverlay.overlay.tombstones import Tombstones

_NO_ARCHIVE = "none"
_POLL_SECONDS = 0.0002


class Layer:
    def __init__(self, store: Store, name: bytes) -> None:
        self.name = name
        self.root = Directory(self, None, name)
        self.archive: Archive | None = None
        #: Where the archive was opened.
        self.path: str | None = None
        #: The names of each zip directory's subdirectories.
        self.subdirectories: dict[bytes, list[bytes]] = {}
        self.metadata = Metadata(store, name)
        self.tombstones = Tombstones(self.metadata)
        self.mode_log = ModeLog(store, self.metadata)
        #: Whether the folder holds changes to other content than the zip's, and so is not shown.
        self.stale = False
        #: Whether the folder has books that match the zip.
        self.ready = False
        self._store = store
        self._lock: int | None = None
        self._locked_folder = self._known_folder = self._synced_folder = 0

    @property
    def zip(self) -> Archive:
        """The archive, for callers that hold one of its entries."""
        assert self.archive is not None
        return self.archive

    @property
    def locked(self) -> bool:
        return self._lock is not None

    @property
    def folder_changed(self) -> bool:
        """Whether the locked folder is another one than `inspect` last saw."""
        return self._locked_folder != self._known_folder

    def use(self, archive: Archive | None) -> None:
        self.archive = archive
        self.subdirectories = {}
        for path in archive.directories if archive else ():
            if path:
                parent, _, name = path.rpartition(b"/")
                self.subdirectories.setdefault(parent, []).append(name)

    def lock(self, *, create: bool = False, timeout: float | None = None) -> bool:
        """Take the folder's `flock`. False if there is no folder, or `timeout` seconds pass."""
        folder = self._store.folder(self.name)
        while True:
            try:
                fd = os.open(folder, READ_DIRECTORY)
            except OSError as error:
                if not is_absent(error):
                    raise self._unusable(error) from None
                if not create:
                    return False
                self._create_folder(folder)
                continue
            try:
                _flock(fd, timeout)
                number = os.fstat(fd).st_ino
                # The previous holder may have removed the folder.
                if os.lstat(folder).st_ino == number:
                    self._lock, self._locked_folder = fd, number
                    return True
            except BlockingIOError:
                return False
            except FileNotFoundError:
                pass
            finally:
                if self._lock != fd:
                    os.close(fd)

    def unlock(self) -> None:
        if self._lock is not None:
            # Closing alone would leave the lock with a child that another thread just forked.
            fcntl.flock(self._lock, fcntl.LOCK_UN)
            self.disown_lock()

    def disown_lock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def inspect(self) -> bool:
        """Reread the books. Returns whether there is a folder whose changes apply."""
        found = self._store.probe(self.name, b".")
        self._known_folder = found.st_ino if found else 0
        recorded = self.metadata.fingerprint() if found else None
        self.stale = recorded is not None and recorded != self._fingerprint()
        self.ready = recorded is not None and not self.stale
        if self.ready and self.locked:
            with suppress(OSError):
                self.mode_log.restore()
        return found is not None and not self.stale

    def adopt(self) -> None:
        """Give the locked folder its books, which tie it to the zip's present content."""
        try:
            self._ignore_overlay()
            before = self._store.lstat(self.name, b".")
            self._store.chmod(self.name, b".", before.st_mode | 0o700)
            self.metadata.create_folder()
            self._store.chmod(self.name, b".", before.st_mode)
            times = (before.st_atime_ns, before.st_mtime_ns)
            os.utime(".", ns=times, dir_fd=self._store.directory(self.name))
            self.metadata.write_format(self._fingerprint())
        except OSError as error:
            raise self._unusable(error) from None
        self.root.synced = False
        self.ready = True

    def set_aside(self) -> str:
        """Move the locked folder out of the way of new changes. Returns where it went."""
        target = trash.move_aside(self._store.root, trash.SET_ASIDE, self._store.folder(self.name))
        self.unlock()
        return target

    def sync(self, directory: Directory, *, deep: bool = False) -> None:
        """Make the names durable that lead to a directory's entries; if `deep`, those below too."""
        wanted = list(directory.subtree()) if deep else [directory]
        while directory.parent is not None:
            wanted.append(directory := directory.parent)
        for each in wanted:
            if each.stored and not each.synced:
                self.mode_log.retry_with_access(each.path, partial(self._store.sync, each.path))
                each.synced = True
        if self._synced_folder != self._known_folder:
            self._store.sync_root()
            self._synced_folder = self._known_folder

    def _fingerprint(self) -> str:
        return self.archive.fingerprint() if self.archive else _NO_ARCHIVE

    def _create_folder(self, folder: str) -> None:
        self._known_folder = self._synced_folder = 0
        try:
            os.makedirs(self._store.root, 0o755, exist_ok=True)
            os.mkdir(folder, 0o755)
            os.chmod(folder, 0o755)
            os.utime(folder, ns=(DEFAULT_MTIME_NS, DEFAULT_MTIME_NS))
        except OSError as error:
            if os.path.islink(folder) or not os.path.isdir(folder):
                raise self._unusable(error) from None

    def _ignore_overlay(self) -> None:
        path = f"{self._store.root}/.gitignore"
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644), "wb") as file:
            if not os.fstat(file.fileno()).st_size:
                file.write(b"*\n")

    def _unusable(self, error: OSError) -> OSError:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.ENOENT, errno.EMFILE):
            return error
        return StorageError(
            errno.EIO if error.errno == errno.EEXIST else error.errno,
            f"cannot use {self._store.folder(self.name)} ({error.strerror}): "
            "make it a folder that you can write to, or choose another overlay",
        )


def wait_until_free(folder: str) -> None:
    """Block until nobody holds the lock of a layer's folder."""
    with suppress(OSError):
        fd = os.open(folder, READ_DIRECTORY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            fcntl.flock(fd, fcntl.LOCK_UN)
        finally:
            os.close(fd)


def _flock(fd: int, timeout: float | None) -> None:
    if timeout is None:
        fcntl.flock(fd, fcntl.LOCK_EX)
        return
    deadline = time.monotonic() + timeout
    while True:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_POLL_SECONDS)
