"""`os.stat_result` for a file that is not on disk. Its fields differ between platforms."""

import os
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter

#: Whether files have permission bits. If not, all that is kept is whether one is read-only.
HAS_MODES = True

#: `fstat`, with the fields that `status` has.
file_status = os.fstat
#: `stat`, likewise. It follows links.
target_status = os.stat
#: Only the FUSE back end asks, so this need not work off Linux.
disk_status = os.statvfs
#: Fields that not every platform's `os.stat_result` has.
blocks: Callable[[os.stat_result], int] = attrgetter("st_blocks")
special_device: Callable[[os.stat_result], int] = attrgetter("st_rdev")

_BLOCK_SIZE = 4096
_NS = 1_000_000_000


def stat_result(
    head: tuple[int, ...], atime_ns: int, mtime_ns: int, ctime_ns: int, blocks: int, special: int
) -> os.stat_result:
    """`head` is the mode, inode number, device, link count, user, group and size."""
    return os.stat_result(head + _tail(atime_ns, mtime_ns, ctime_ns, blocks, special))


@lru_cache(maxsize=1024)  # Yarn gives all files one time.
def _tail(atime: int, mtime: int, ctime: int, blocks: int, special: int) -> tuple[float, ...]:
    # The tuple's last three fields, then the named ones in the order that CPython keeps them.
    (a, a_ns), (m, m_ns), (c, c_ns) = divmod(atime, _NS), divmod(mtime, _NS), divmod(ctime, _NS)
    return (
        a, m, c, a + a_ns * 1e-9, m + m_ns * 1e-9, c + c_ns * 1e-9, atime, mtime, ctime,
        _BLOCK_SIZE, blocks, special,
    )  # fmt: skip
