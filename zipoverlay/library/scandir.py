"""What `scandir` returns."""

import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import Protocol

from zipoverlay import system


class _Files(Protocol):
    def stat(self, path: str, *, follow_symlinks: bool) -> os.stat_result: ...
    def _file_type(self, path: str, follow: bool) -> int: ...


class DirEntry:
    """Like `os.DirEntry`, and a `pathlib.types.PathInfo`. `kind` is 0 if no listing has told it."""

    __slots__ = ("_fs", "_kind", "name", "path")

    def __init__(self, fs: _Files, path: str, kind: int) -> None:
        self._fs = fs
        self._kind = kind
        self.name = path.rpartition("/")[2]
        self.path = path

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._fs.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._type(follow_symlinks) == stat.S_IFDIR

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._type(follow_symlinks) == stat.S_IFREG

    def is_symlink(self) -> bool:
        return self._type(False) == stat.S_IFLNK

    def is_junction(self) -> bool:
        return False

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return bool(self._type(follow_symlinks))

    def _file_id(self) -> tuple[int, int]:
        """pathlib-abc's `copy` compares these, so that it never copies a file onto itself."""
        return system.identity(self.stat())

    def _type(self, follow: bool) -> int:
        if self._kind and not (follow and self._kind == stat.S_IFLNK):
            return self._kind
        with suppress(OSError):  # A damaged zip, which a glob or a walk skips.
            return self._fs._file_type(self.path, follow)
        return 0


class DirEntries(Iterator[DirEntry], AbstractContextManager["DirEntries"]):
    """Like the result of `os.scandir`: an iterator that is also a context manager."""

    def __init__(self, entries: list[DirEntry]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> DirEntry:
        return next(self._entries)

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
