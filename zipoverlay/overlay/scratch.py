"""Where entries are built before one rename makes them part of a layer.

Anything in a layer's scratch folder is a leftover, unless the layer's lock is held or the entry
itself is under a `flock`.
"""

from __future__ import annotations

import errno
import fcntl
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from zipoverlay.errors import os_error
from zipoverlay.overlay.metadata import Metadata, scratch_name
from zipoverlay.overlay.store import READ_DIRECTORY, Store, write_all


class Scratch:
    """Made under the layer's lock. A `private` one may outlive the lock, on any thread."""

    def __init__(self, metadata: Metadata, *, private: bool = False) -> None:
        self._shared = self._fd = metadata.open_scratch()
        self._private = scratch_name() if private else None
        self._staged: dict[bytes, bool] = {}
        self._unsynced: list[int] = []
        if self._private:
            try:
                os.mkdir(self._private, 0o700, dir_fd=self._shared)
                self._fd = os.open(self._private, READ_DIRECTORY, dir_fd=self._shared)
            except OSError:
                os.close(self._shared)
                raise
            fcntl.flock(self._fd, fcntl.LOCK_SH)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._unsynced:
            os.close(self._unsynced.pop())
        for name, is_directory in self._staged.items():
            with suppress(OSError):
                (os.rmdir if is_directory else os.unlink)(name, dir_fd=self._fd)
        if self._private:
            with suppress(OSError):
                os.rmdir(self._private, dir_fd=self._shared)
            os.close(self._fd)
        os.close(self._shared)

    def exists(self) -> bool:
        """False once someone has removed the layer's folder."""
        return os.fstat(self._fd).st_nlink > 0

    def file(self, chunks: Iterable[bytes], mode: int | None, time: int | None) -> bytes:
        """Stage a file. With no `mode` the umask decides; with no `time` the clock does."""
        name = self._name(is_directory=False)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        fd = os.open(name, flags, 0o666 if mode is None else 0o600, dir_fd=self._fd)
        self._unsynced.append(fd)
        for chunk in chunks:
            write_all(fd, chunk)
        if mode is not None:
            os.fchmod(fd, stat.S_IMODE(mode))
        if time is not None:
            os.utime(fd, ns=(time, time))
        return name

    def symlink(self, target: bytes, time: int) -> bytes:
        if not target or b"\0" in target:
            raise os_error(errno.EIO)
        name = self._name(is_directory=False)
        os.symlink(target, name, dir_fd=self._fd)
        os.utime(name, ns=(time, time), dir_fd=self._fd, follow_symlinks=False)
        return name

    def directory(self, mode: int, time: int) -> bytes:
        name = self._name(is_directory=True)
        os.mkdir(name, 0o700, dir_fd=self._fd)
        os.chmod(name, stat.S_IMODE(mode), dir_fd=self._fd)
        os.utime(name, ns=(time, time), dir_fd=self._fd)
        return name

    def sync(self) -> None:
        """Make the staged files durable. Together, so that they share the disk's commit."""
        if len(self._unsynced) > 1 and hasattr(os, "posix_fadvise"):
            for fd in self._unsynced:  # Starts every file's write-back at once: twice as fast.
                os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        for fd in self._unsynced:
            os.fsync(fd)

    def take(self, name: bytes) -> int:
        """The last staged file as a nameless one, open to read and write."""
        mode = os.fstat(self._unsynced[-1]).st_mode
        os.fchmod(self._unsynced[-1], 0o600)
        fd = os.open(name, os.O_RDWR | os.O_NOFOLLOW, dir_fd=self._fd)
        os.fchmod(fd, stat.S_IMODE(mode))
        return fd

    def move(self, staged: bytes, folder: int, name: bytes) -> None:
        os.rename(staged, name, src_dir_fd=self._fd, dst_dir_fd=folder)
        del self._staged[staged]

    def _name(self, *, is_directory: bool) -> bytes:
        name = scratch_name()
        self._staged[name] = is_directory
        return name


class WriterMark:
    """Tells `gc` that a process has a copy open for writing. Made under the layer's lock."""

    def __init__(self, metadata: Metadata, disk_number: int) -> None:
        self._name = writer_mark_name(disk_number)
        self._folder = metadata.open_scratch()
        try:
            flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW
            self._fd = os.open(self._name, flags, 0o644, dir_fd=self._folder)
        except OSError:
            os.close(self._folder)
            raise
        fcntl.flock(self._fd, fcntl.LOCK_SH)

    def close(self) -> None:
        """Call under the layer's lock."""
        with suppress(OSError):
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.unlink(self._name, dir_fd=self._folder)
        os.close(self._fd)
        os.close(self._folder)


def writer_mark_name(disk_number: int) -> bytes:
    return b"writer-%d" % disk_number


def in_use(store: Store, metadata: Metadata, name: bytes) -> bool:
    """Whether a live process has locked this entry of the scratch folder."""
    try:
        fd = store.open(metadata.scratch, name, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False
