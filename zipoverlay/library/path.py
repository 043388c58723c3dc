"""`PackagePath`: the interface of `pathlib.Path`, over an `OverlayFS`."""

from __future__ import annotations

import errno
import functools
import io
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING, Any, Self, TypeAlias

from pathlib_abc import ReadablePath, WritablePath

from zipoverlay import system
from zipoverlay.errors import os_error
from zipoverlay.library.methods import DirEntry, FileMethods

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

Segment: TypeAlias = "str | bytes | os.PathLike[str] | PackagePath"

_ANY_DEPTH = "**"


@functools.total_ordering
class PackagePath(ReadablePath, WritablePath):  # type: ignore[misc]
    """A path in the archives of `fs`. It is also an `importlib.resources` Traversable.

    It is no `os.PathLike`: the operating system knows nothing of this path, and `os.makedirs`
    would build it in the current folder.
    """

    __slots__ = ("_kind", "_text", "fs")

    parser = posixpath

    def __init__(self, *segments: Segment, fs: FileMethods) -> None:
        self.fs = fs
        self._text = self._normalize(posixpath.join("", *map(_text_of, segments)))
        #: The file's type, if a listing has told it.
        self._kind = 0

    @staticmethod
    def _normalize(path: str) -> str:
        """As in `pathlib`, `..` stays: what it means depends on the symlinks before it."""
        names = [name for name in path.split("/") if name not in ("", ".")]
        return ("/" if path.startswith("/") else "") + "/".join(names)

    def __vfspath__(self) -> str:
        return self._text

    def __str__(self) -> str:
        return self._text or "."

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PackagePath):
            return NotImplemented
        return self.fs is other.fs and self._text == other._text

    def __lt__(self, other: PackagePath) -> bool:
        if not isinstance(other, PackagePath) or self.fs is not other.fs:
            return NotImplemented
        return self._text.split("/") < other._text.split("/")

    def with_segments(self, *segments: Segment) -> Self:
        return type(self)(*segments, fs=self.fs)

    def with_name(self, name: str) -> Self:
        return self.with_segments(PurePosixPath(self._text).with_name(name))

    def as_posix(self) -> str:
        return str(self)

    def match(self, pattern: str) -> bool:
        return PurePosixPath(self._text).match(pattern)

    def is_relative_to(self, other: Segment) -> bool:
        return PurePosixPath(self._text).is_relative_to(_text_of(other))

    def relative_to(self, other: Segment, *, walk_up: bool = False) -> PurePosixPath:
        """A pure path, since it starts at no archive. It joins to real paths as well."""
        return PurePosixPath(str(super().relative_to(self.with_segments(other), walk_up=walk_up)))

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self.fs.stat(str(self), follow_symlinks=follow_symlinks)

    def lstat(self) -> os.stat_result:
        return self.stat(follow_symlinks=False)

    def exists(self, *, follow_symlinks: bool = True) -> bool:
        return self.fs.exists(str(self), follow_symlinks=follow_symlinks)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._type(follow_symlinks) == stat.S_IFDIR

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._type(follow_symlinks) == stat.S_IFREG

    def is_symlink(self) -> bool:
        return self._type(False) == stat.S_IFLNK

    def is_fifo(self) -> bool:
        return self._type(True) == stat.S_IFIFO

    def is_socket(self) -> bool:
        return self._type(True) == stat.S_IFSOCK

    def is_block_device(self) -> bool:
        return self._type(True) == stat.S_IFBLK

    def is_char_device(self) -> bool:
        return self._type(True) == stat.S_IFCHR

    def is_absolute(self) -> bool:
        return self._text.startswith("/")

    def samefile(self, other: Segment) -> bool:
        return os.path.samestat(self.stat(), self._path(other).stat())

    @property
    def info(self) -> DirEntry:
        """The file's type: as it is now or, for a path that a listing gave, as it was then."""
        return DirEntry(self.fs, str(self), self._kind or self._type(follow=False))

    def readlink(self) -> Self:
        return self.with_segments(self.fs.readlink(str(self)))

    def iterdir(self) -> Iterator[Self]:
        """The children, in order."""
        return map(self._listed, self.fs.scandir(str(self)))

    def glob(self, pattern: Segment, *, recurse_symlinks: bool = False) -> Iterator[Self]:
        """As in Python 3.13: a final `**` matches files too, and a final `/` only directories."""
        text = _text_of(pattern)
        if text.startswith("/"):
            raise NotImplementedError("Non-relative patterns are unsupported")
        if not (plain := self._normalize(text)):
            raise ValueError(f"Unacceptable pattern: {text!r}")
        steps = (f"{plain}/" if text.endswith("/") else plain).split("/")
        found = _GlobPath(self, fs=self.fs).select(steps, recurse_symlinks)
        # A pattern with two `**` can reach a file in several ways.
        return map(self.with_segments, dict.fromkeys(found) if text.count("**") > 1 else found)

    def rglob(self, pattern: Segment, *, recurse_symlinks: bool = False) -> Iterator[Self]:
        anywhere = posixpath.join(_ANY_DEPTH, _text_of(pattern))
        return self.glob(anywhere, recurse_symlinks=recurse_symlinks)

    def open(
        self,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        return self.fs.open(str(self), mode, buffering, encoding, errors, newline)

    def __open_reader__(self) -> IO[bytes]:
        return self.open("rb")

    def __open_writer__(self, mode: str) -> IO[bytes]:
        return self.open(f"{mode}b")

    def read_bytes(self) -> bytes:
        return self.fs.read_bytes(str(self))

    def read_text(
        self, encoding: str | None = None, errors: str | None = None, newline: str | None = None
    ) -> str:
        return self.fs.read_text(str(self), io.text_encoding(encoding), errors, newline)

    def write_bytes(self, data: ReadableBuffer) -> int:
        return self.fs.write_bytes(str(self), data)

    def write_text(
        self,
        data: str,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> int:
        return self.fs.write_text(str(self), data, io.text_encoding(encoding), errors, newline)

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        try:
            (self.fs.makedirs if parents else self.fs.mkdir)(str(self), mode)
        except FileExistsError:
            if not (exist_ok and self.is_dir()):
                raise

    def touch(self, mode: int = 0o666, exist_ok: bool = True) -> None:
        if exist_ok:
            with suppress(FileNotFoundError):
                self.fs.utime(str(self))
                return
        self.open("ab" if exist_ok else "xb").close()
        if mode != 0o666:
            # The new file shows the umask, except for execute bits, which follow the read bits.
            made = stat.S_IMODE(self.stat().st_mode)
            self.chmod(mode & (0o7000 | made | (made & 0o444) >> 2))

    def chmod(self, mode: int, *, follow_symlinks: bool = True) -> None:
        self.fs.chmod(str(self), mode, follow_symlinks=follow_symlinks)

    def unlink(self, missing_ok: bool = False) -> None:
        self.fs.unlink(str(self), missing_ok)

    def rmdir(self) -> None:
        self.fs.rmdir(str(self))

    def rename(self, target: Segment) -> Self:
        moved = self._local(target)
        self.fs.rename(str(self), str(moved))
        return moved

    replace = rename

    def copy(self, target: Segment, *, follow_symlinks: bool = True) -> PackagePath:
        """Copy a file or a tree to another place in the archives."""
        copied: PackagePath = super().copy(self._path(target), follow_symlinks=follow_symlinks)
        return copied

    def copy_into(self, target_dir: Segment, *, follow_symlinks: bool = True) -> PackagePath:
        return self.copy(self._path(target_dir) / self.name, follow_symlinks=follow_symlinks)

    def symlink_to(self, target: Segment, target_is_directory: bool = False) -> None:
        self.fs.symlink(_text_of(target), str(self))

    def hardlink_to(self, target: Segment) -> None:
        self.fs.link(str(self._local(target)), str(self))

    if TYPE_CHECKING:
        # The base classes bring these, but no annotations.
        name: str
        stem: str
        suffix: str
        suffixes: list[str]
        parts: tuple[str, ...]
        parent: Self
        parents: tuple[Self, ...]

        def __truediv__(self, segment: Segment) -> Self: ...
        def joinpath(self, *segments: Segment) -> Self: ...
        def with_stem(self, stem: str) -> Self: ...
        def with_suffix(self, suffix: str) -> Self: ...
        def full_match(self, pattern: str) -> bool: ...
        def walk(
            self,
            top_down: bool = True,
            on_error: Callable[[OSError], object] | None = None,
            follow_symlinks: bool = False,
        ) -> Iterator[tuple[Self, list[str], list[str]]]: ...

    def _type(self, follow: bool) -> int:
        return self.fs._file_type(str(self), follow)

    def _listed(self, entry: DirEntry) -> Self:
        child = self.joinpath(entry.name)
        child._kind = entry._kind
        return child

    def _path(self, other: Segment) -> PackagePath:
        return other if isinstance(other, PackagePath) else self.with_segments(other)

    def _local(self, other: Segment) -> Self:
        if isinstance(other, PackagePath) and other.fs is not self.fs:
            raise os_error(errno.EXDEV, str(self))
        return self.with_segments(other)


class _GlobPath(PackagePath):
    """A path that keeps its final slash, which the base class's glob builds on."""

    __slots__ = ()

    @staticmethod
    def _normalize(path: str) -> str:
        return "" if path == "." else path

    @property
    def info(self) -> DirEntry:
        """A path in a damaged zip counts as missing here, so that a glob skips it."""
        return DirEntry(self.fs, str(self), self._kind)

    def select(self, steps: list[str], recurse_symlinks: bool) -> Iterator[_GlobPath]:
        """The base's `**` always follows symlinks, even in circles, so that step uses its walk."""
        if _ANY_DEPTH not in steps:
            yield from ReadablePath.glob(self, "/".join(steps)) if any(steps) else [self]
            return
        split = steps.index(_ANY_DEPTH)
        rest = steps[split + 1 :]
        for top in self.select(steps[:split], recurse_symlinks):
            for folder, _, files in top.walk(follow_symlinks=recurse_symlinks):
                yield from folder.select(rest, recurse_symlinks)
                if not rest:
                    yield from map(folder.joinpath, files)


def _text_of(segment: Segment) -> str:
    if isinstance(segment, PackagePath):
        return str(segment)
    return system.with_slashes(os.fsdecode(segment))
