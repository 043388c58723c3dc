"""Open files, and their attributes. No call here uses a descriptor's position."""

import errno
import fcntl
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from zipoverlay.errors import os_error
from zipoverlay.system.portable import AnyPath

if TYPE_CHECKING:
    from ctypes import CDLL

#: `read_at(fd, size, offset)`. Threads may share the descriptor.
read_at = os.pread
#: Like `status`, of a descriptor or of what a path leads to.
file_status = os.stat

_RWF_APPEND = 0x10


def open_file(path: AnyPath, flags: int, mode: int = 0o666) -> int:
    """Follows no link, and never waits. Others may still rename or delete the file."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode)


def open_for_reading(path: str | bytes) -> int:
    """Never waits, even for a fifo. Others may still rename or delete the file."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)


def write_at(fd: int, data: bytes | memoryview, offset: int) -> int:
    return os.pwrite(fd, data, offset)


def append(fd: int, data: bytes | memoryview) -> int:
    """Write at the end of the file, in one step that no other process's append can split."""
    if sys.platform == "linux":
        try:
            return _append_at_once(fd, data)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.ENOSYS):  # Before Linux 4.16.
                raise
    # The flag belongs to the descriptor, which other handles and forked children share.
    fcntl.fcntl(fd, fcntl.F_SETFL, os.O_APPEND)
    try:
        return os.write(fd, data)
    finally:
        fcntl.fcntl(fd, fcntl.F_SETFL, 0)


def _append_at_once(fd: int, data: bytes | memoryview) -> int:
    if hasattr(os, "RWF_APPEND"):
        return os.pwritev(fd, [data], 0, _RWF_APPEND)
    # conda's Python is built for an older C library than the one that it runs on.
    import ctypes

    if (pwritev2 := getattr(c_library(), "pwritev2", None)) is None:
        raise os_error(errno.ENOSYS)
    pwritev2.restype, whole = ctypes.c_ssize_t, bytes(data)
    vector = (ctypes.c_void_p * 2)(ctypes.cast(ctypes.c_char_p(whole), ctypes.c_void_p), len(whole))
    count: int = pwritev2(fd, vector, 1, ctypes.c_long(0), _RWF_APPEND)
    if count < 0:
        raise os_error(ctypes.get_errno())
    return count


def allocate(fd: int, offset: int, length: int) -> None:
    """Reserve disk space. Only the FUSE back end asks, so this need not work off Linux."""
    os.posix_fallocate(fd, offset, length)


def set_mode(file: int | str | bytes, mode: int) -> None:
    """By descriptor or path. It keeps the permissions that the disk has."""
    os.chmod(file, mode & 0o7777)


def set_owner(file: int | str | bytes, owner: tuple[int, int]) -> None:
    """By descriptor or path, of a symlink itself. An id of -1 stays as it is."""
    os.chown(file, *owner, follow_symlinks=isinstance(file, int))


def set_times(file: int | str | bytes, ns: tuple[int, int]) -> None:
    """The access and modification times, by descriptor or path, of a symlink itself."""
    os.utime(file, ns=ns, follow_symlinks=isinstance(file, int))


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


def sync_folder(path: AnyPath, *, dir_fd: int | None = None) -> None:
    """Make the names in a folder durable."""
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY, dir_fd=dir_fd)
    try:
        sync_files([fd])
    finally:
        os.close(fd)


def sync_disk(fd: int) -> None:
    """Make all durable that is on the same filesystem, other programs' writes too.

    It reports the write errors since `fd` was opened.
    """
    import ctypes

    if c_library().syncfs(fd):
        raise os_error(ctypes.get_errno())


@cache
def c_library() -> "CDLL":
    import ctypes

    return ctypes.CDLL(None, use_errno=True)
