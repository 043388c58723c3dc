"""Open files, by descriptor. Only `write_all` uses a descriptor's position."""

import fcntl
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress

from zipoverlay.errors import os_error

#: `read_at(fd, size, offset)`. Threads may share the descriptor.
read_at = os.pread
#: Whether there is `sync_disk`.
CAN_SYNC_DISK = sys.platform == "linux"


def open_file(path: str | bytes, flags: int, mode: int = 0o666) -> int:
    """Follows no link, and never waits. Others may still rename or delete the file."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode)


def open_for_reading(path: str | bytes) -> int:
    """Never waits, even for a fifo. Others may still rename or delete the file."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)


def write_at(fd: int, data: bytes | memoryview, offset: int) -> int:
    return os.pwrite(fd, data, offset)


def append(fd: int, data: bytes | memoryview) -> int:
    """Write at the end of the file, in one step that no other process's append can split."""
    if hasattr(os, "RWF_APPEND"):  # Missing on macOS, and in conda's Python.
        return os.pwritev(fd, [data], 0, os.RWF_APPEND)
    # The flag belongs to the descriptor, which other handles and forked children share.
    fcntl.fcntl(fd, fcntl.F_SETFL, os.O_APPEND)
    try:
        return os.write(fd, data)
    finally:
        fcntl.fcntl(fd, fcntl.F_SETFL, 0)


def allocate(fd: int, offset: int, length: int) -> None:
    """Reserve disk space. Only the FUSE back end asks, so this need not work off Linux."""
    os.posix_fallocate(fd, offset, length)


def set_mode(fd: int, mode: int) -> None:
    os.fchmod(fd, stat.S_IMODE(mode))


def set_owner(fd: int, owner: tuple[int, int]) -> None:
    os.fchown(fd, *owner)


def set_times(fd: int, ns: tuple[int, int]) -> None:
    os.utime(fd, ns=ns)


def sync_files(fds: Sequence[int]) -> None:
    """Make these files' content durable, faster than one by one."""
    if len(fds) > 1 and hasattr(os, "posix_fadvise"):
        for fd in fds:  # Starts every file's write-back at once, so that they share a commit.
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    for fd in fds:
        os.fsync(fd)
    if sys.platform == "darwin" and fds:
        # There `fsync` leaves the data in the drive's cache. Network disks refuse this.
        with suppress(OSError):
            fcntl.fcntl(fds[-1], fcntl.F_FULLFSYNC)


def sync_folder(path: str | bytes | os.PathLike[str]) -> None:
    """Make the names in a folder durable."""
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        sync_files([fd])
    finally:
        os.close(fd)


def sync_disk(fd: int) -> None:
    """Make all durable that is on the same filesystem, other programs' writes too.

    It reports the write errors since `fd` was opened.
    """
    import ctypes

    if ctypes.CDLL(None, use_errno=True).syncfs(fd):
        raise os_error(ctypes.get_errno())
