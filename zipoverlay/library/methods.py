"""The methods of `os`, `pathlib` and `open`, over a tree."""

from __future__ import annotations

import io
import os
import posixpath
import stat
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import IO, TYPE_CHECKING, Any, TypeVar, TypeVarTuple, cast

from xxhash import xxh32_intdigest

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.paths import PathMapper
from zipoverlay.vfs import NOW, Calls, LiveTree, LockFreeReader

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

StrPath = str | os.PathLike[str]

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# Up to this much is written in one step, under the tree's lock.
_WHOLE_FILE_LIMIT = 1 << 24
_BUFFER_SIZE = 1 << 16
_FLAGS = {
    "r": 0,
    "w": os.O_CREAT | os.O_TRUNC,
    "x": os.O_CREAT | os.O_EXCL,
    "a": os.O_CREAT | os.O_APPEND,
}


class FileMethods:
    """The part of `OverlayFS` that works on paths, and that a `PackagePath` rests on."""

    def __init__(
        self, tree: LiveTree, mapper: PathMapper, is_unfetched: Callable[[bytes], bool] | None
    ) -> None:
        self._tree = tree
        self._finalizer = weakref.finalize(self, tree.close, wait=False)
        self._mapper = mapper
        self._calls = Calls(tree, mapper.map_target, is_unfetched)
        self._device = xxh32_intdigest(os.fsencode(tree.overlay))
        self._lock_free = LockFreeReader(tree, self._device)
        #: A path with one of these prefixes needs the mapper. Any other is a tree path already, or
        #: names nothing, so the fast paths only encode it.
        self._indirect: tuple[str, ...] = ("/", ".")

    def open(
        self,
        file: StrPath,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        flags = _open_flags(mode, buffering, encoding, errors, newline)
        opened: Any = self._call(self._calls.open, file, flags)
        # The file refers to `self`, or the garbage collector could close the tree under it.
        opened.name, opened.mode, opened.fs = os.fspath(file), mode, self
        if buffering != 0:
            one_way = io.BufferedWriter if opened.writable() else io.BufferedReader
            buffered = io.BufferedRandom if "+" in mode else one_way
            opened = buffered(opened, buffering if buffering > 1 else _BUFFER_SIZE)
        if "b" not in mode:
            opened = io.TextIOWrapper(opened, encoding, errors, newline, buffering == 1)
            opened.mode = mode
        return cast(IO[Any], opened)

    def read_bytes(self, path: StrPath) -> bytes:
        try:
            if type(path) is str and not path.startswith(self._indirect):
                data = self._lock_free.read(path.encode())
            else:
                data = self._lock_free.read(self._mapper.tree_path(path))
        except (OSError, ValueError):
            data = None
        if data is not None:
            return data
        with self.open(path, "rb", buffering=0) as file:
            whole: bytes = file.read()
            return whole

    def read_text(
        self,
        path: StrPath,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> str:
        source = io.BytesIO(self.read_bytes(path))
        return io.TextIOWrapper(source, io.text_encoding(encoding), errors, newline).read()

    def write_bytes(self, path: StrPath, data: ReadableBuffer) -> int:
        whole = bytes(memoryview(data))
        if len(whole) > _WHOLE_FILE_LIMIT or not self._call(self._calls.write_whole, path, whole):
            with self.open(path, "wb") as file:
                file.write(whole)
        return len(whole)

    def write_text(
        self,
        path: StrPath,
        data: str,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> int:
        encoded = io.BytesIO()
        text = io.TextIOWrapper(encoded, io.text_encoding(encoding), errors, newline)
        count = text.write(data)
        text.flush()
        self.write_bytes(path, encoded.getvalue())
        return count

    def stat(self, path: StrPath, *, follow_symlinks: bool = True) -> os.stat_result:
        try:
            if type(path) is str and not path.startswith(self._indirect):
                known = self._lock_free.stat(path.encode())
            else:
                known = self._lock_free.stat(self._mapper.tree_path(path))
        except (OSError, ValueError):
            known = None
        if known is not None:
            return known
        shown = self._call(self._calls.stat, path, follow_symlinks)
        number, size, blocks, atime, mtime, ctime, mode, links, uid, gid, special = shown
        head = mode, number, self._device, links, uid, gid, size
        return system.stat_result(head, atime, mtime, ctime, blocks, special)

    def lstat(self, path: StrPath) -> os.stat_result:
        return self.stat(path, follow_symlinks=False)

    def exists(self, path: StrPath, *, follow_symlinks: bool = True) -> bool:
        """False for any path that leads nowhere. A zip that cannot be read is still an error."""
        try:
            return self._call(self._calls.exists, path, follow_symlinks)
        except (OSError, ValueError) as error:
            if isinstance(error, ZipOverlayError) or self._tree.closed:
                raise
            return False

    def listdir(self, path: StrPath = ".") -> list[str]:
        """The names, in order. The folder above the archives lists the archives."""
        return [os.fsdecode(name) for name in self._call(self._calls.names, path)]

    def scandir(self, path: StrPath = ".") -> DirEntries:
        prefix, found = posixpath.join(path, ""), self._call(self._calls.types, path)
        return DirEntries([DirEntry(self, prefix + os.fsdecode(n), kind) for n, kind in found])

    def walk(
        self,
        top: StrPath = ".",
        topdown: bool = True,
        onerror: Callable[[OSError], object] | None = None,
        followlinks: bool = False,
    ) -> Iterator[tuple[str, list[str], list[str]]]:
        stack: list[str | tuple[str, list[str], list[str]]] = [os.fspath(top)]
        while stack:
            folder = stack.pop()
            if isinstance(folder, tuple):
                yield folder
                continue
            try:
                entries = list(self.scandir(folder))
            except OSError as error:
                if onerror is not None:
                    onerror(error)
                continue
            folders = [entry.name for entry in entries if entry.is_dir()]
            result = folder, folders, [entry.name for entry in entries if not entry.is_dir()]
            if topdown:
                yield result
            else:
                stack.append(result)
            links = () if followlinks else {entry.name for entry in entries if entry.is_symlink()}
            stack += [
                posixpath.join(folder, name) for name in reversed(folders) if name not in links
            ]

    def mkdir(self, path: StrPath, mode: int = 0o777) -> None:
        self._call(self._calls.mkdir, path, mode)

    def makedirs(self, name: StrPath, mode: int = 0o777, exist_ok: bool = False) -> None:
        path = system.with_slashes(name)
        try:
            try:
                self.mkdir(path, mode)
            except FileNotFoundError:
                if not (missing := self._missing_parents(path)):
                    raise
                for parent in reversed(missing):
                    self.makedirs(parent, exist_ok=True)
                if os.path.basename(path.rstrip("/")) != ".":
                    self.mkdir(path, mode)
        except FileExistsError:
            if not (exist_ok and self._file_type(path, True) == stat.S_IFDIR):
                raise

    def unlink(self, path: StrPath, missing_ok: bool = False) -> None:
        try:
            self._call(self._calls.unlink, path)
        except FileNotFoundError:
            if not missing_ok:
                raise

    def rmdir(self, path: StrPath) -> None:
        self._call(self._calls.rmdir, path)

    def rename(self, src: StrPath, dst: StrPath) -> None:
        """Replaces `dst`, as on POSIX. Works for whole directories and between archives."""
        self._call_on_two(self._calls.rename, src, dst)

    replace = rename
    remove = unlink

    def link(self, src: StrPath, dst: StrPath, *, follow_symlinks: bool = False) -> None:
        self._call_on_two(self._calls.link, src, dst, follow_symlinks)

    def symlink(self, src: StrPath, dst: StrPath, target_is_directory: bool = False) -> None:
        self._call(self._calls.symlink, dst, system.encode_path(src))

    def readlink(self, path: StrPath) -> str:
        return os.fsdecode(self._call(self._calls.readlink, path))

    def chmod(self, path: StrPath, mode: int, *, follow_symlinks: bool = True) -> None:
        self._call(self._calls.chmod, path, mode, follow_symlinks)

    def utime(
        self,
        path: StrPath,
        times: tuple[float, float] | None = None,
        *,
        ns: tuple[int, int] | None = None,
        follow_symlinks: bool = True,
    ) -> None:
        if times is not None:
            if ns is not None:
                raise ValueError("utime: you may specify either 'times' or 'ns' but not both")
            atime, mtime = (int(t // 1) * 10**9 + int(t % 1 * 1e9) for t in times)
            ns = atime, mtime
        self._call(self._calls.utime, path, ns or (NOW, NOW), follow_symlinks)

    def truncate(self, path: StrPath, length: int) -> None:
        self._call(self._calls.truncate, path, length)

    def _missing_parents(self, path: str) -> list[str]:
        """The nearest first."""
        missing: list[str] = []
        # On Windows, a drive is its own parent.
        while (path := os.path.dirname(path.rstrip("/"))) not in ("", "/", *missing[-1:]):
            if self.exists(path, follow_symlinks=False):
                break
            missing.append(path)
        return missing

    def _file_type(self, path: str, follow: bool) -> int:
        """The `S_IFMT` bits, or 0 wherever `exists` is false."""
        try:
            return stat.S_IFMT(self.stat(path, follow_symlinks=follow).st_mode)
        except (OSError, ValueError) as error:
            if isinstance(error, ZipOverlayError) or self._tree.closed:
                raise
            return 0

    def _call(self, call: Callable[[bytes, *Ts], T], path: StrPath, *arguments: *Ts) -> T:
        try:
            return self._tree.run(call, self._mapper.tree_path(path), *arguments)
        except OSError as error:
            raise _named(error, os.fspath(path)) from None

    def _call_on_two(
        self, call: Callable[[bytes, bytes, *Ts], None], src: StrPath, dst: StrPath, *arguments: *Ts
    ) -> None:
        try:
            inner = self._mapper.tree_path(src), self._mapper.tree_path(dst)
            self._tree.run(call, *inner, *arguments)
        except OSError as error:
            raise _named(error, os.fspath(src), os.fspath(dst)) from None


class DirEntry:
    """Like `os.DirEntry`, and a `pathlib.types.PathInfo`. `kind` is 0 if no listing has told it."""

    __slots__ = ("_fs", "_kind", "name", "path")

    def __init__(self, fs: FileMethods, path: str, kind: int) -> None:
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


def _open_flags(
    mode: str, buffering: int, encoding: str | None, errors: str | None, newline: str | None
) -> int:
    """The `os.open` flags for `mode`. Refuses bad arguments before anything is truncated."""
    kinds = [letter for letter in mode if letter in _FLAGS]
    valid = set(mode) <= {*_FLAGS, "b", "t", "+"} and len(set(mode)) == len(mode)
    if not valid or len(kinds) != 1 or {"b", "t"} <= set(mode):
        raise ValueError(f"invalid mode: {mode!r}")
    if "b" in mode:
        if (encoding, errors, newline) != (None, None, None):
            raise ValueError("binary mode doesn't take an encoding, errors or newline argument")
    elif buffering == 0:
        raise ValueError("can't have unbuffered text I/O")
    else:
        io.TextIOWrapper(io.BytesIO(), encoding or "locale", errors, newline)
    access = os.O_RDWR if "+" in mode else os.O_RDONLY if "r" in mode else os.O_WRONLY
    return access | _FLAGS[kinds[0]]


def _named(error: OSError, path: str, other: str | None = None) -> OSError:
    """The error as `os` would raise it: about the caller's paths, not the overlay's."""
    if isinstance(error, ZipOverlayError):
        error.filename = path
        return error
    named = OSError(error.errno, error.strerror, path)
    if other is not None:  # As an argument, it would have Windows print "[WinError None]".
        named.filename2 = other
    return named
