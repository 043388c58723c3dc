"""Advisory locks on files and folders.

A lock excludes other holders in this process and in any other that sees the same disk, whatever its
user or container. It ends when its process dies, and never keeps anyone from reading, writing,
renaming or deleting what is locked. On NFS, a lock on a folder holds within one machine only.
"""

from __future__ import annotations

import errno
import fcntl
import os
import time
from contextlib import suppress
from functools import partial
from typing import Self

from zipoverlay.errors import os_error
from zipoverlay.system.portable import wait_until

# O_NONBLOCK: a fifo in a file's place must not hang the caller.
_OPEN = os.O_NOFOLLOW | os.O_NONBLOCK


class Lock:
    """A held lock, from `lock` or `OpenFolder.lock`. Leaving a `with` block releases it."""

    def __init__(self, fd: int, status: os.stat_result) -> None:
        self._fd = fd
        #: Of the locked file or folder, when the lock was taken.
        self.status = status

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def is_last(self) -> bool:
        """Whether no one else shares this lock. Call it just before `release`.

        If so, nobody can take it until then. If not, it may already be lost.
        """
        try:
            return _flock(self._fd, fcntl.LOCK_EX)
        except PermissionError:
            return False

    def is_at(self, path: str) -> bool:
        """Whether `path` still names what was locked."""
        return os.path.samestat(self.status, os.lstat(path))

    def pause(self) -> None:
        """Give an exclusive lock up, but keep it ready for `resume`."""
        fcntl.flock(self._fd, fcntl.LOCK_UN)

    def resume(self, path: str) -> bool:
        """Take it again if it is free and `path` still names it. If not, it is released."""
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self.is_at(path):
                return True
        except OSError:
            pass
        self.release()
        return False

    def release(self) -> None:
        if self._fd >= 0:
            # Closing alone would leave the lock with a child that another thread just forked.
            fcntl.flock(self._fd, fcntl.LOCK_UN)
            self.leave()

    def leave(self) -> None:
        """Let go of a lock that a forked parent or child shares, and leave it to them."""
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1


def lock(
    path: str | os.PathLike[str], *, timeout: float = 0, shared: bool = False, create: bool = False
) -> Lock | None:
    """Lock the file or folder at `path`. None if others still hold it after `timeout` seconds.

    The path still names what was locked, so a holder may delete it. With `create`, a missing file
    is made, empty; without, that raises `FileNotFoundError`. A symlink raises `OSError`.
    """
    return lock_at(None, os.fspath(path), timeout, shared, create)


def lock_at(
    folder: int | None, name: str | bytes, timeout: float, shared: bool, create: bool
) -> Lock | None:
    deadline = time.monotonic() + timeout
    while True:
        fd = _open(folder, name, _OPEN | (os.O_CREAT if create else 0))
        held = None
        try:
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            if not wait_until(partial(_flock, fd, kind), deadline):
                return None
            status = os.fstat(fd)
            with suppress(FileNotFoundError):  # The previous holder may have removed it.
                if os.path.samestat(status, os.lstat(name, dir_fd=folder)):
                    held = Lock(fd, status)
                    return held
        finally:
            if held is None:
                os.close(fd)


def _open(folder: int | None, name: str | bytes, flags: int) -> int:
    """For writing where possible: NFS needs that for an exclusive lock (flock(2), NFS details)."""
    try:
        return os.open(name, flags | os.O_RDWR, 0o644, dir_fd=folder)
    except OSError:  # A folder, or a file that we may only read. Any other error comes again.
        return os.open(name, flags | os.O_RDONLY, 0o644, dir_fd=folder)


def _flock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno == errno.EBADF:  # On NFS, a file that `_open` could only open for reading.
            raise os_error(errno.EACCES) from error
        raise
    return True
