"""The values that `os` would return."""

from __future__ import annotations

import os
import stat
from functools import lru_cache
from typing import TYPE_CHECKING, Self

from zipoverlay.vfs.attributes import Attributes

if TYPE_CHECKING:
    from zipoverlay.library.filesystem import OverlayFS

_BLOCK_SIZE = 4096
_NS = 1_000_000_000


def stat_result(shown: Attributes, device: int) -> os.stat_result:
    number, size, blocks, atime, mtime, ctime, mode, links, uid, gid, special = shown
    head = mode, number, device, links, uid, gid, size
    return os.stat_result(head + _tail(atime, mtime, ctime, blocks, special))


@lru_cache(maxsize=1024)
def stat_tail(time: int, blocks: int) -> tuple[float, ...]:
    """The fields after the size, for a zip's file. Yarn gives all files one time."""
    return _tail(time, time, time, blocks, 0)


def _tail(atime: int, mtime: int, ctime: int, blocks: int, special: int) -> tuple[float, ...]:
    # The tuple's last three fields, then the named ones in the order that CPython keeps them.
    (a, a_ns), (m, m_ns), (c, c_ns) = divmod(atime, _NS), divmod(mtime, _NS), divmod(ctime, _NS)
    return (
        a, m, c, a + a_ns * 1e-9, m + m_ns * 1e-9, c + c_ns * 1e-9, atime, mtime, ctime,
        _BLOCK_SIZE, blocks, special,
    )  # fmt: skip


class DirEntry:
    """Like `os.DirEntry`. Only a symlink's type takes more than the listing to know."""

    __slots__ = ("_fs", "_kind", "name", "path")

    def __init__(self, fs: OverlayFS, folder: str, name: str, kind: int) -> None:
        self._fs = fs
        self._kind = kind
        self.name = name
        self.path = os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._fs.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self._fs.lstat(self.path).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._type(follow_symlinks) == stat.S_IFDIR

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._type(follow_symlinks) == stat.S_IFREG

    def is_symlink(self) -> bool:
        return self._kind == stat.S_IFLNK

    def is_junction(self) -> bool:
        return False

    def _type(self, follow: bool) -> int:
        if not (follow and self.is_symlink()):
            return self._kind
        try:
            return stat.S_IFMT(self.stat().st_mode)
        except OSError:
            return 0


class DirEntries:
    """Like the result of `os.scandir`: an iterator that is also a context manager."""

    def __init__(self, entries: list[DirEntry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> DirEntry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
