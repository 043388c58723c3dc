"""A number that a live process shows to all who can see a folder, in any container.

It is the start of a read lock on a range of the folder's bytes. So it creates nothing, needs no
permission to write, and ends with its process. Only Linux has such locks, and containers;
elsewhere no mark is ever seen.
"""

import fcntl
import os
import struct
import sys
import threading
from contextlib import suppress

# struct flock: type, whence, start, length, pid
_RANGE = struct.Struct("hhqqi4x")
# Linux's numbers for locks that belong to a descriptor. conda's Python lacks their names.
_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
# Bytes from here on are free for other locks on the same folder.
_END = 1 << 62


class Watermark:
    """Threads may share one."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._fd: int | None = None
        self._value = 1
        self._lock = threading.Lock()

    def raise_to(self, value: int) -> None:
        """Show `value`, unless a higher one shows, on whichever folder is at the path now."""
        with self._lock, suppress(OSError):
            self._value = value = max(value, self._value)
            if self._fd is None or not os.path.samestat(os.fstat(self._fd), os.stat(self._folder)):
                self._close()
                self._fd = self._open()
            _request(self._fd, _F_OFD_SETLK, fcntl.F_RDLCK, value, _END)
            _request(self._fd, _F_OFD_SETLK, fcntl.F_UNLCK, 0, value)

    def any_other_below(self, value: int = _END) -> bool:
        with self._lock, suppress(OSError):
            fd = self._open() if self._fd is None else self._fd
            try:
                kind, start = _request(fd, _F_OFD_GETLK, fcntl.F_WRLCK, 1, value)
            finally:
                if fd != self._fd:
                    os.close(fd)
            return kind != fcntl.F_UNLCK and start > 0  # NFS shows a `flock` as a range from 0.
        return False

    def close(self) -> None:
        with self._lock:
            self._close()

    def _open(self) -> int:
        return os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)

    def _close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


def _request(fd: int, command: int, kind: int, start: int, end: int) -> tuple[int, int]:
    if sys.platform != "linux":
        return fcntl.F_UNLCK, 0
    answer = fcntl.fcntl(fd, command, _RANGE.pack(kind, os.SEEK_SET, start, end - start, 0))
    kind, _, start, _, _ = _RANGE.unpack(answer)
    return kind, start
