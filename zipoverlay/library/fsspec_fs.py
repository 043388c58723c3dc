"""The fsspec filesystem `zipoverlay://`. Only fsspec imports this module, by its entry point."""

import errno
import os
import posixpath
import shutil
import stat
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from glob import has_magic
from typing import Any, cast

from fsspec import AbstractFileSystem
from fsspec.config import apply_config

from zipoverlay import system
from zipoverlay.errors import os_error
from zipoverlay.library.filesystem import OverlayFS
from zipoverlay.library.methods import StrPath
from zipoverlay.yarn.project import locate

_TYPES = {stat.S_IFDIR: "directory", stat.S_IFREG: "file"}


class _AbsoluteOptions(type(AbstractFileSystem)):  # type: ignore[misc]
    """fsspec shares and pickles an instance by its options, so none may depend on the cwd."""

    def __call__(cls, **given: Any) -> Any:
        options = {k: v for k, v in apply_config(cls, given).items() if v is not None}
        if "project" in options or "cache" not in options:
            options["project"] = locate(options.get("project", "."))
        for name in options.keys() & {"cache", "overlay", "project"}:
            options[name] = os.path.abspath(options[name])
        return super().__call__(**options)


class ZipOverlayFileSystem(AbstractFileSystem, metaclass=_AbsoluteOptions):  # type: ignore[misc]
    """The zips in the folder `cache`, or else those of the Yarn project that `project` lies in.

    Paths are those of `OverlayFS`. Writing a file makes its folders, as fsspec's callers expect.
    """

    protocol = "zipoverlay"

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        stripped = super()._strip_protocol(path)  # Of a list, it calls this for each.
        return system.with_slashes(stripped) if isinstance(stripped, str) else stripped

    def __init__(
        self,
        *,
        cache: StrPath | None = None,
        overlay: StrPath | None = None,
        project: StrPath | None = None,
        read_only: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if cache is None:
            self.fs = OverlayFS.for_project(project or ".", overlay=overlay, read_only=read_only)
        elif project is None:
            self.fs = OverlayFS(cache, overlay, read_only=read_only)
        else:
            raise ValueError("give either cache or project, not both")

    def close(self) -> None:
        """Close this instance, which fsspec shares among callers that gave the same options."""
        if self._cache.get(self._fs_token) is self:
            del self._cache[self._fs_token]
        self.fs.close()

    def package(self, spec: str) -> str:
        """The path of a package's folder."""
        return str(self.fs.package(spec))

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        name, inner = self._strip_protocol(path), self._inner(path)
        found, link = self.fs.lstat(inner), {}
        if stat.S_ISLNK(found.st_mode):
            link = {"destination": self.fs.readlink(inner)}
            with suppress(OSError):
                found = self.fs.stat(inner)
        return {
            "name": name,
            "size": found.st_size,
            "type": _TYPES.get(stat.S_IFMT(found.st_mode), "other"),
            "islink": bool(link),
            "mode": found.st_mode,
            "mtime": found.st_mtime,
            "ino": found.st_ino,
            **link,
        }

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        folder = self._strip_protocol(path)
        try:
            names = [posixpath.join(folder, name) for name in self.fs.listdir(self._inner(path))]
        except NotADirectoryError:
            itself = self.info(folder)  # Raises if the file is only on the way to this path.
            return [itself if detail else folder]
        if not detail:
            return names
        listing = []
        for name in names:
            with suppress(FileNotFoundError):
                listing.append(found := self.info(name))
                # fsspec's walk enters whatever is called a directory, even in circles.
                if found["islink"] and found["type"] == "directory":
                    found["type"] = "other"
        return listing

    def exists(self, path: str, **_: Any) -> bool:
        return self.fs.exists(self._inner(path))

    def lexists(self, path: str, **_: Any) -> bool:
        return self.fs.exists(self._inner(path), follow_symlinks=False)

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], UTC)

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **options: Any
    ) -> bytes:
        if start is None and end is None and not options:
            return self.fs.read_bytes(self._inner(path))
        with self.open(path, "rb", **options) as file:
            first, last, _ = slice(start, end).indices(file.seek(0, os.SEEK_END))
            file.seek(first)
            return cast(bytes, file.read(max(0, last - first)))

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **options: Any) -> None:
        with self.open(path, "xb" if mode == "create" else "wb", **options) as file:
            file.write(value)

    def touch(self, path: str, truncate: bool = True, **options: Any) -> None:
        if truncate or not self.exists(path):
            self.pipe_file(path, b"", **options)
        else:
            self.fs.utime(self._inner(path))

    def chmod(self, path: str, mode: int) -> None:
        self.fs.chmod(self._inner(path), mode)

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        (self.fs.makedirs if create_parents else self.fs.mkdir)(self._inner(path))

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        self.fs.makedirs(self._inner(path), exist_ok=exist_ok)

    def rmdir(self, path: str) -> None:
        self.fs.rmdir(self._inner(path))

    def rm_file(self, path: str) -> None:
        self.fs.unlink(self._inner(path))

    def rm(
        self, path: str | list[str], recursive: bool = False, maxdepth: int | None = None
    ) -> None:
        """Removes a symlink itself, never what it leads to."""
        for each in reversed(self.expand_path(path, maxdepth=maxdepth)):
            if recursive:
                self._remove_tree(self._inner(each), maxdepth)
            else:
                self.rm_file(each)

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        source = self.info(path1)
        if source["type"] == "directory":
            self.makedirs(path2, exist_ok=True)
        elif self.exists(path2) and self.info(path2)["ino"] == source["ino"]:
            raise shutil.SameFileError(f"{path1!r} and {path2!r} are the same file")
        else:
            with self.open(path1, "rb") as reader, self.open(path2, "wb") as writer:
                shutil.copyfileobj(reader, writer)

    def mv(
        self,
        path1: str | list[str],
        path2: str | list[str],
        recursive: bool = False,
        maxdepth: int | None = None,
        **options: Any,
    ) -> None:
        """One path moves by a rename, which is atomic and keeps modes and symlinks."""
        if isinstance(path1, list) or isinstance(path2, list) or maxdepth or has_magic(str(path1)):
            super().mv(path1, path2, recursive=recursive, maxdepth=maxdepth, **options)
            return
        source, target = self._inner(path1), self._inner(path2)
        self.fs.lstat(source)
        if source != target and (str(path2).endswith("/") or self.isdir(target)):
            target = posixpath.join(target, posixpath.basename(source))
        self._make_parent(target)
        self.fs.rename(source, target)

    def _open(self, path: str, mode: str = "rb", autocommit: bool = True, **_: Any) -> Any:
        inner = self._inner(path)
        if "r" not in mode:
            self._make_parent(inner)
        if not autocommit and mode != "rb":
            return self._open_draft(inner, mode)
        file: Any = self.fs.open(inner, mode)
        if "r" in mode:
            file.size = file.seek(0, os.SEEK_END)
            file.seek(0)
        return file

    def _open_draft(self, path: str, mode: str) -> Any:
        """A file for a transaction. It lies beside `path`, under another name until `commit`."""
        if mode not in ("wb", "xb"):
            raise NotImplementedError(f"a transaction writes whole files, and not in mode {mode!r}")
        if mode == "xb" and self.lexists(path):
            raise os_error(errno.EEXIST, path)
        draft = posixpath.join(posixpath.dirname(path), f".{os.urandom(8).hex()}.draft")
        file: Any = self.fs.open(draft, "xb")
        file.commit = partial(self.fs.rename, draft, path)
        file.discard = partial(self.fs.unlink, draft, missing_ok=True)
        return file

    def _remove_tree(self, path: str, depth: int | None) -> None:
        if not stat.S_ISDIR(self.fs.lstat(path).st_mode):
            self.fs.unlink(path)
            return
        try:
            # First, so that what cannot be removed, such as an archive, is not emptied for nothing.
            self.fs.rmdir(path)
            return
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:
                raise
        for name in self.fs.listdir(path) if depth != 0 else ():
            self._remove_tree(f"{path}/{name}", None if depth is None else depth - 1)
        if depth is None or not self.fs.listdir(path):
            self.fs.rmdir(path)

    def _make_parent(self, path: str) -> None:
        if not self.exists(parent := self._parent(path)):
            self.makedirs(parent, exist_ok=True)

    def _inner(self, path: str) -> str:
        return self._strip_protocol(path) or "."
