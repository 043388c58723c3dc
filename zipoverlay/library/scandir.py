"""What `scandir` returns."""

import os
import posixpath
import stat
from collections.abc import Callable
from typing import Self


class DirEntry:
    """Like `os.DirEntry`. Only a symlink's type takes more than the listing to know."""

    __slots__ = ("_kind", "_stat", "name", "path")

    def __init__(
        self, stat: Callable[..., os.stat_result], folder: str, name: str, kind: int
    ) -> None:
        self._stat = stat
        self._kind = kind
        self.name = name
        self.path = posixpath.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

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
