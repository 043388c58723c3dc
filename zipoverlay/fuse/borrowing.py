"""Keeping up a mount whose server cannot be reached: another container's, or another user's.

A borrower locks one byte of the folder above the mount point, chosen by the number of the FUSE
connection. Such a lock shows in every container, ends with its process, needs no right to write,
and is apart from every `flock`.
"""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from zipoverlay.fuse.table import Mount

# Linux's numbers for locks that belong to a descriptor. conda's Python lacks their names.
_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


@contextmanager
def borrowing(mount: Mount) -> Iterator[None]:
    with _folder_above(mount) as fd:
        fcntl.fcntl(fd, _F_OFD_SETLK, _byte_of(mount, fcntl.F_RDLCK))
        yield


def is_borrowed(mount: Mount) -> bool:
    try:
        with _folder_above(mount) as fd:
            found = fcntl.fcntl(fd, _F_OFD_GETLK, _byte_of(mount, fcntl.F_WRLCK))
    except OSError:
        return False
    return bool(_FLOCK.unpack(found)[0] != fcntl.F_UNLCK)


def _byte_of(mount: Mount, kind: int) -> bytes:
    return _FLOCK.pack(kind, os.SEEK_SET, mount.connection, 1, 0)


@contextmanager
def _folder_above(mount: Mount) -> Iterator[int]:
    fd = os.open(os.path.dirname(mount.path), os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield fd
    finally:
        os.close(fd)
