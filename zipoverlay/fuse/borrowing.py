"""Dealing with a mount whose server cannot be reached: another container's, or another user's.

Each request is a lock on one byte of the folder above the mount point, chosen by the number of the
FUSE connection. Such a lock shows in every container, ends with its process, needs no right to
write, and is apart from every `flock`.
"""

import ctypes
import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum

from zipoverlay.fuse.table import Mount

_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid
_IN_CLOSE_NOWRITE = 0x10
_FIRST_BYTE = (1 << 63) - (1 << 32)


class Wish(IntEnum):
    #: Keep the mount up, because a command uses it.
    STAY = 0
    #: End the mount if it is idle, because it is in the way of another.
    GO = 1


@contextmanager
def wishing(mount: Mount, wish: Wish) -> Iterator[None]:
    with _folder_above(mount) as fd:
        fcntl.fcntl(fd, _F_OFD_SETLK, _byte_of(mount, wish, fcntl.F_RDLCK))
        with _folder_above(mount):  # Closing it wakes `wishes_to_go`.
            pass
        yield


def is_borrowed(mount: Mount) -> bool:
    try:
        with _folder_above(mount) as fd:
            return _is_wished(fd, mount, Wish.STAY)
    except OSError:
        return False


def wishes_to_go(mount: Mount) -> Iterator[None]:
    """Yields whenever the mount is asked to go. Ends at once if the folder cannot be watched."""
    libc = ctypes.CDLL(None)
    with (
        suppress(OSError, ValueError),
        _folder_above(mount) as fd,
        open(libc.inotify_init1(os.O_CLOEXEC), "rb", buffering=0) as events,
    ):
        if libc.inotify_add_watch(events.fileno(), b"/proc/self/fd/%d" % fd, _IN_CLOSE_NOWRITE) > 0:
            while events.read(4096):
                if _is_wished(fd, mount, Wish.GO):
                    yield


def _is_wished(folder: int, mount: Mount, wish: Wish) -> bool:
    found = fcntl.fcntl(folder, _F_OFD_GETLK, _byte_of(mount, wish, fcntl.F_WRLCK))
    return bool(_FLOCK.unpack(found)[0] != fcntl.F_UNLCK)


def _byte_of(mount: Mount, wish: Wish, kind: int) -> bytes:
    byte = _FIRST_BYTE + mount.connection * len(Wish) + wish
    return _FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0)


@contextmanager
def _folder_above(mount: Mount) -> Iterator[int]:
    fd = os.open(os.path.dirname(mount.path), os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield fd
    finally:
        os.close(fd)
