"""Keeping up a mount whose server cannot be reached: another container's, or another user's.

A borrower locks one byte of the folder above the mount point, chosen by the number of the FUSE
connection. Such a lock shows in every container, ends with its process, needs no right to write,
and is apart from every `flock`.
"""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from zipoverlay.fuse.table import Mount

# Linux's numbers for locks that belong to a descriptor. conda's Python lacks their names.
_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


def borrowing(mount: Mount) -> AbstractContextManager[object]:
    return _lock_request(mount, _F_OFD_SETLK, fcntl.F_RDLCK)


def is_borrowed(mount: Mount) -> bool:
    with suppress(OSError), _lock_request(mount, _F_OFD_GETLK, fcntl.F_WRLCK) as kind:
        return kind != fcntl.F_UNLCK
    return False


@contextmanager
def _lock_request(mount: Mount, command: int, kind: int) -> Iterator[int]:
    """Yields the kind of lock in the kernel's answer. A lock that was taken lasts for the block."""
    request = _FLOCK.pack(kind, os.SEEK_SET, mount.connection, 1, 0)
    fd = os.open(os.path.dirname(mount.path), os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield _FLOCK.unpack(fcntl.fcntl(fd, command, request))[0]
    finally:
        os.close(fd)
