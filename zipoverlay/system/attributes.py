"""What a file's status tells, and a status for a file that is not on disk."""

import os
import stat
import sys
import time
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter

_SECOND = 10**9
# Longer than a tick of any kernel's clock; on a disk that keeps whole seconds, than one of FAT's.
_TICK_NS = _SECOND // 40
COARSE_TICK_NS = 2 * _SECOND + _TICK_NS
_BLOCK_SIZE = 4096
_HEAD_SIZE = 7

#: Whether files have permission bits. If not, all that is kept is whether one is read-only.
HAS_MODES = sys.platform != "win32"

#: Fields that not every platform's `os.stat_result` has.
blocks: Callable[[os.stat_result], int] = attrgetter("st_blocks")
special_device: Callable[[os.stat_result], int] = attrgetter("st_rdev")
if sys.platform == "win32":
    blocks, special_device = lambda found: -(-found.st_size // 512), lambda found: 0

signed_fields = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns", "st_mode")


def identity(status: os.stat_result) -> tuple[int, int]:
    """What tells a file from every other that exists at the same time."""
    return status.st_dev, status.st_ino


def signature(found: os.stat_result) -> int:
    """A hash that changes when the file does. Two changes in one tick of the clock look alike."""
    return hash(signed_fields(found))


def file_version(path: str | os.PathLike[str]) -> int | None:
    """The `signature` of what a path leads to; None if that is missing."""
    try:
        return signature(os.stat(path))
    except OSError:
        return None


def until_settled(changed_ns: int, now_ns: int | None = None) -> float:
    """For how many more seconds a second change could be given the same time as this one."""
    tick = _TICK_NS if changed_ns % _SECOND else COARSE_TICK_NS
    age = (now_ns or time.time_ns()) - changed_ns
    # A time far ahead is from before the clock was set back, and will not be given again soon.
    return (tick - age) / _SECOND if -tick < age < tick else 0


def portable_mode(found: os.stat_result) -> int:
    """The type and the permissions that a user chose.

    macOS gives a symlink permissions, and a folder inherits the setgid bit of a shared project.
    """
    mode = found.st_mode
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK | 0o777
    return mode & ~stat.S_ISGID if stat.S_ISDIR(mode) else mode


def kept_mode(mode: int) -> int:
    """The most that this platform can keep of a type and permissions."""
    if HAS_MODES or stat.S_ISLNK(mode):
        return mode
    if stat.S_ISDIR(mode):
        return stat.S_IFDIR | 0o755
    return stat.S_IFMT(mode) | (0o644 if mode & stat.S_IWUSR else 0o444)


def stat_result(
    head: tuple[int, ...], atime_ns: int, mtime_ns: int, ctime_ns: int, blocks: int, special: int
) -> os.stat_result:
    """`head` is the mode, inode number, device, link count, user, group and size."""
    return os.stat_result(head + _tail(atime_ns, mtime_ns, ctime_ns, blocks, special))


@lru_cache(maxsize=1024)  # Yarn gives all files one time.
def _tail(atime: int, mtime: int, ctime: int, blocks: int, special: int) -> tuple[float, ...]:
    # The tuple's last three fields, then the named ones in the order that CPython keeps them.
    a, m, c = atime // _SECOND, mtime // _SECOND, ctime // _SECOND
    exact = a + atime % _SECOND * 1e-9, m + mtime % _SECOND * 1e-9, c + ctime % _SECOND * 1e-9
    times = a, m, c, *exact, atime, mtime, ctime
    if sys.platform == "win32":  # Its own fields are 0, not None: `shutil` reads them.
        return times + (0,) * (os.stat_result.n_fields - _HEAD_SIZE - len(times))
    return (*times, _BLOCK_SIZE, blocks, special)
