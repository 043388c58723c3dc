"""The calls with which the copy back end makes real files, and tells when they have changed.

Paths are bytes, with `/` between their parts. A name that the disk cannot have raises `OSError`
with one of `BAD_NAME`, and is never made under another spelling.
"""

import errno
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache, partial

from zipoverlay.errors import os_error
from zipoverlay.system import native
from zipoverlay.system.attributes import signature, signed_fields
from zipoverlay.system.portable import write_all

if sys.platform == "win32":
    import winreg
else:
    import fcntl

BAD_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_FICLONE = 0x40049409
_CLONE_NOFOLLOW, _CLONE_NOOWNERCOPY = 1, 2
_BOOT_COUNTER = (
    r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"
)


def signatures(folder: bytes, paths: list[bytes]) -> list[int]:
    """The `signature` of each path in `folder`. An empty path stands for the folder itself.

    This loop is most of a scan, so it runs no bytecode, and the kernel walks to `folder` once.
    """
    if sys.platform == "win32":  # NTFS lets a listing lag behind open files and hard links.
        return [signature(native.status(folder + b"/" + path)) for path in paths]
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        found = map(partial(os.lstat, dir_fd=fd), [path or b"." for path in paths])
        return list(map(hash, map(signed_fields, found)))
    finally:
        os.close(fd)


def create_file(path: bytes, chunks: Iterable[bytes], mode: int, mtime_ns: int | None) -> None:
    """Make a file where nothing is. The umask applies. With no `mtime_ns`, the time is now."""
    fd = native.open_file(path, _CREATE, mode & 0o777)
    try:
        for chunk in chunks:
            if (count := os.write(fd, chunk)) < len(chunk):
                write_all(fd, chunk[count:])
        if mtime_ns is not None:
            native.set_times(fd, (mtime_ns, mtime_ns))
    finally:
        os.close(fd)


def clone_file(path: bytes, original: bytes, mode: int, mtime_ns: int | None) -> None:
    """Like `create_file`, with the blocks of `original` until either file is written.

    Where the disk cannot do that it raises, and may leave an empty file.
    """
    if sys.platform == "linux":
        with ExitStack() as opened:
            opened.callback(os.close, source := os.open(original, os.O_NOFOLLOW | os.O_NONBLOCK))
            opened.callback(os.close, fd := os.open(path, _CREATE, mode & 0o777))
            fcntl.ioctl(fd, _FICLONE, source)
            if mtime_ns is not None:
                os.utime(fd, ns=(mtime_ns, mtime_ns))
    elif sys.platform == "darwin" and hasattr(native.c_library(), "clonefile"):
        import ctypes

        if native.c_library().clonefile(original, path, _CLONE_NOFOLLOW | _CLONE_NOOWNERCOPY):
            raise os_error(ctypes.get_errno(), path)
        os.chmod(path, mode & 0o777)  # The clone has the original's mode and times.
        os.utime(path) if mtime_ns is None else native.set_times(path, (mtime_ns, mtime_ns))
    else:
        raise os_error(errno.ENOTSUP)


def start_write_back(path: bytes) -> None:
    """Have Linux begin to write a new file to the disk, which it must finish before a clone."""
    if sys.platform == "linux":
        with open(path, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def create_hard_link(path: bytes, existing: bytes) -> bool:
    """False if the disk cannot give the regular file `existing` another name there."""
    try:
        if sys.platform == "win32":
            native.link_unless_open(existing, path)
        else:
            os.link(existing, path)
    except FileExistsError:
        raise
    except OSError:
        return False
    return True


@cache
def boot_id() -> str:
    """Differs after the machine has restarted, when data that was not synced may be gone."""
    if sys.platform == "darwin":
        import ctypes

        value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
        name, no_size = b"kern.bootsessionuuid", ctypes.c_size_t(0)
        native.c_library().sysctlbyname(name, value, ctypes.byref(size), None, no_size)
        return value.value.decode()
    with suppress(OSError):  # A sandbox may hide it.
        if sys.platform == "win32":
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _BOOT_COUNTER) as key:
                return str(winreg.QueryValueEx(key, "BootId")[0])
        with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
            return file.read().strip()
    return ""
