"""The calls with which the copy back end makes real files, and tells when they have changed."""

import errno
import os
import stat
import winreg
from collections.abc import Iterable
from functools import cache

from zipoverlay.system.portable import signature, write_all
from zipoverlay.system.windows import api
from zipoverlay.system.windows.entries import set_path_times
from zipoverlay.system.windows.files import open_file, set_times
from zipoverlay.system.windows.paths import verbatim
from zipoverlay.system.windows.status import status

BAD_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)

_BOOT_COUNTER = (
    r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"
)


def signatures(folder: bytes, paths: list[bytes]) -> list[int]:
    """Opens each file, because NTFS lets a listing lag behind open files and hard links."""
    return [signature(status(folder + b"/" + path)) for path in paths]


def create_file(path: bytes, chunks: Iterable[bytes], mode: int, mtime_ns: int) -> None:
    fd = open_file(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        for chunk in chunks:
            write_all(fd, chunk)
        set_times(fd, (mtime_ns, mtime_ns))
    finally:
        os.close(fd)


def clone_file(path: bytes, original: bytes, mode: int, mtime_ns: int) -> None:
    raise OSError(errno.ENOTSUP, "files are not cloned on Windows")


def start_write_back(path: bytes) -> None:
    pass


def create_hard_link(path: bytes, existing: bytes) -> bool:
    """Not of a file that another program holds open, whose new name could not be moved."""
    try:
        api.close(api.open_handle(existing, api.DELETE))
        os.link(verbatim(existing), verbatim(path))
    except FileExistsError:
        raise
    except OSError:
        return False
    return True


def set_mtime(path: bytes, mtime_ns: int) -> None:
    set_path_times(path, (mtime_ns, mtime_ns))


def portable_mode(found: os.stat_result) -> int:
    return found.st_mode


def kept_mode(mode: int) -> int:
    if stat.S_ISREG(mode):
        return stat.S_IFREG | (0o644 if mode & stat.S_IWUSR else 0o444)
    return stat.S_IFDIR | 0o755 if stat.S_ISDIR(mode) else mode


@cache
def boot_id() -> str:
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _BOOT_COUNTER) as key:
            return str(winreg.QueryValueEx(key, "BootId")[0])
    except OSError:
        return ""
