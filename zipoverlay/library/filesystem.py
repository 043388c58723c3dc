"""`OverlayFS`: the methods of `os`, `pathlib` and `open`, over zips and their overlay."""

from __future__ import annotations

import errno
import io
import os
import stat
import weakref
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar, TypeVarTuple

from xxhash import xxh32_intdigest

from zipoverlay.errors import ZipOverlayError
from zipoverlay.library import files
from zipoverlay.library.calls import WHOLE_FILE_LIMIT, Calls
from zipoverlay.library.lifetime import LiveTree
from zipoverlay.library.results import DirEntries, DirEntry, stat_result, stat_tail
from zipoverlay.overlay.index import Directory, key_of
from zipoverlay.overlay.journal import GENERATION
from zipoverlay.packages.catalog import ProjectCatalog, find_remote
from zipoverlay.packages.paths import Locator
from zipoverlay.vfs.attributes import path_number
from zipoverlay.vfs.catalog import Catalog, FolderCatalog, require_apart
from zipoverlay.vfs.content import NOW
from zipoverlay.yarn.project import Project

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from zipoverlay.library.path import PackagePath
    from zipoverlay.packages.changes import PackageChanges

StrPath = str | os.PathLike[str]

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class OverlayFS:
    """The zips in the folder `cache`, each as a writable directory. Changes go to `overlay`.

    A path starts at an archive's name, or leads to one through the cache folder, or is any path
    that Yarn reports. Threads may share an instance, and processes an overlay.
    """

    def __init__(
        self, cache: StrPath, overlay: StrPath | None = None, *, read_only: bool = False
    ) -> None:
        given, folder = os.fspath(cache), os.path.abspath(cache)
        if not stat.S_ISDIR(os.stat(given).st_mode):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), given)
        if overlay is None:
            overlay = os.path.join(os.path.dirname(folder), "overlay")
        require_apart(folder, overlay)
        catalog = FolderCatalog(folder)
        self._start(catalog, overlay, Locator(catalog, {given, folder}), read_only)
        self._indirect += (given,)

    @classmethod
    def for_project(
        cls,
        path: StrPath = ".",
        *,
        overlay: StrPath | None = None,
        read_only: bool = False,
        remote: StrPath | None = None,
        allow_unverified: bool | None = None,
    ) -> Self:
        """The packages of the Yarn project that `path` lies in, wherever its cache is.

        A zip that the cache lacks is fetched from `remote` on first use, and must match yarn.lock;
        `allow_unverified` admits those that have no checksum there. The defaults come from
        ZIPOVERLAY_REMOTE and ZIPOVERLAY_ALLOW_UNVERIFIED, and `remote=""` fetches nothing.
        """
        project = Project.find(path)
        source = find_remote(None if remote is None else os.fspath(remote), allow_unverified)
        catalog = ProjectCatalog(project.read_manifest(), project.read_manifest, remote=source)
        locator = Locator(catalog, root=str(project.root), view=str(project.view))
        self = cls.__new__(cls)
        self._start(catalog, project.overlay if overlay is None else overlay, locator, read_only)
        if source is not None:
            self._calls = Calls(self._tree, locator.inward, catalog.promises)
        return self

    def _start(self, catalog: Catalog, overlay: StrPath, locator: Locator, read_only: bool) -> None:
        self._live = LiveTree(catalog, os.path.realpath(overlay), read_only=read_only)
        self._tree = tree = self._live.tree
        self._locator = locator
        self._calls = Calls(tree, locator.inward)
        self._records = tree.index.records
        #: How the paths start that do not start at an archive's name.
        self._indirect: tuple[str, ...] = ("/", ".")
        self._counters = tree.journal.counters
        self._device = xxh32_intdigest(os.fsencode(tree.store.root))
        self._finalizer = weakref.finalize(self, self._live.close, wait=False)

    def close(self) -> None:
        """Release descriptors and stop watching. Every change is on disk already."""
        self._finalizer.detach()
        self._live.close()
        if isinstance(self._tree.catalog, ProjectCatalog):
            self._tree.catalog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def package(self, name: str) -> PackagePath:
        """The folder of `lodash`, `@babel/core`, `lodash@4.17.21` or an archive, as a path."""
        from zipoverlay.library.path import PackagePath
        from zipoverlay.packages.lookup import find_package

        return PackagePath(find_package(self._tree, name).path, fs=self)

    def changes(self) -> list[PackageChanges]:
        """What `zipoverlay status` prints: each changed package, with its changed files."""
        from zipoverlay.packages.changes import list_changes

        return list_changes(self._tree)

    def open(
        self,
        file: StrPath,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        flags = files.open_flags(mode, buffering, encoding, errors, newline)
        handle = self._call(self._calls.open, file, flags)
        raw = files.RawFile(self, self._tree, handle, os.fspath(file), mode)
        return files.wrap(raw, buffering, encoding, errors, newline)

    def read_bytes(self, path: StrPath) -> bytes:
        directory, name = self._peek(path)
        if directory is not None:
            archive, entry = directory.archive, directory.lower.get(name)
            if entry is not None and archive is not None and archive is directory.archive:
                data = archive.read_small_file(entry)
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
        if len(whole) > WHOLE_FILE_LIMIT or not self._call(self._calls.write_whole, path, whole):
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
        self.write_bytes(path, encoded.getbuffer())
        return count

    def stat(self, path: StrPath, *, follow_symlinks: bool = True) -> os.stat_result:
        directory, name = self._peek(path)
        if directory is not None:
            known = directory.stats.get(name) if directory.stats else None
            if known is not None or (known := self._stat_zipped(directory, name)) is not None:
                return known
        return stat_result(self._call(self._calls.stat, path, follow_symlinks), self._device)

    def lstat(self, path: StrPath) -> os.stat_result:
        return self.stat(path, follow_symlinks=False)

    def exists(self, path: StrPath, *, follow_symlinks: bool = True) -> bool:
        """False for any path that leads nowhere. A zip that cannot be read is still an error."""
        try:
            return self._call(self._calls.exists, path, follow_symlinks)
        except OSError as error:
            if isinstance(error, ZipOverlayError):
                raise
            return False
        except ValueError:
            if self._tree.closed:
                raise
            return False

    def listdir(self, path: StrPath = ".") -> list[str]:
        """The names, in order. The folder above the archives lists the archives."""
        return [os.fsdecode(name) for name in self._call(self._calls.names, path)]

    def scandir(self, path: StrPath = ".") -> DirEntries:
        folder, found = os.fspath(path), self._call(self._calls.types, path)
        return DirEntries([DirEntry(self, folder, os.fsdecode(n), kind) for n, kind in found])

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
            stack += [os.path.join(folder, name) for name in reversed(folders) if name not in links]

    def mkdir(self, path: StrPath, mode: int = 0o777) -> None:
        self._call(self._calls.mkdir, path, mode)

    def makedirs(self, name: StrPath, mode: int = 0o777, exist_ok: bool = False) -> None:
        path = os.fspath(name)
        parent = os.path.dirname(path.rstrip("/"))
        try:
            try:
                self.mkdir(path, mode)
            except FileNotFoundError:
                if parent in ("", "/") or self.exists(parent, follow_symlinks=False):
                    raise
                self.makedirs(parent, exist_ok=True)
                if os.path.basename(path.rstrip("/")) != ".":
                    self.mkdir(path, mode)
        except FileExistsError:
            if not (exist_ok and self.exists(path) and stat.S_ISDIR(self.stat(path).st_mode)):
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
        self._call(self._calls.symlink, dst, os.fsencode(src))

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

    def _peek(self, path: StrPath) -> tuple[Directory | None, bytes]:
        """The record and the name of what can only be a zip's entry, found without the lock."""
        try:
            # Text that starts at an archive's name is a tree path already, and the index is the
            # quickest judge of whether it does.
            if type(path) is str and not path.startswith(self._indirect):
                parent, _, name = path.encode().rpartition(b"/")
            else:
                parent, _, name = self._locator.tree_path(path).rpartition(b"/")
            directory = self._records.get(key_of(parent))
            if (
                directory is not None
                and self._counters[GENERATION] == self._tree.generation
                and name not in directory.upper
                and name not in directory.deleted
                and not self._tree.unsearchable
            ):
                return directory, name
        except (OSError, ValueError):
            pass
        return None, b""

    def _stat_zipped(self, directory: Directory, name: bytes) -> os.stat_result | None:
        stats = directory.stats
        if stats is None:
            stats = directory.stats = {}
        archive, entry = directory.archive, directory.lower.get(name)
        if entry is None or archive is None or archive is not directory.archive:
            return None
        mode, size, time = archive.describe(entry)
        if not stat.S_ISREG(mode):
            return None
        number, tree = path_number(directory.path + b"/" + name), self._tree
        head = mode, number, self._device, 1, tree.uid, tree.gid, size
        result = stats[name] = os.stat_result(head + stat_tail(time, size + 511 >> 9))
        return result

    def _call(self, call: Callable[[bytes, *Ts], T], path: StrPath, *arguments: *Ts) -> T:
        try:
            return self._tree.run(call, self._locator.tree_path(path), *arguments)
        except OSError as error:
            raise _named(error, os.fspath(path)) from None

    def _call_on_two(
        self, call: Callable[[bytes, bytes, *Ts], None], src: StrPath, dst: StrPath, *arguments: *Ts
    ) -> None:
        try:
            inner = self._locator.tree_path(src), self._locator.tree_path(dst)
            self._tree.run(call, *inner, *arguments)
        except OSError as error:
            raise _named(error, os.fspath(src), os.fspath(dst)) from None


def _named(error: OSError, path: str, other: str | None = None) -> OSError:
    """The error as `os` would raise it: about the caller's paths, not the overlay's."""
    if isinstance(error, ZipOverlayError):
        error.filename = path
        return error
    return OSError(error.errno, error.strerror, path, None, other)
