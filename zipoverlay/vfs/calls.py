"""The system calls behind `OverlayFS`: a path walk and a permission check, then an operation.

Each method runs inside `Tree.run`, so a restart resolves its paths again.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from zipoverlay.errors import os_error
from zipoverlay.overlay.index import Directory
from zipoverlay.system import is_in_group
from zipoverlay.vfs import content, copyup, names, paths
from zipoverlay.vfs.attributes import Attributes, describe_generated, file_type, path_number
from zipoverlay.vfs.handles import ACCESS_MODE, Handle
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.tree import Tree

_ACCESS = {os.O_RDONLY: os.R_OK, os.O_WRONLY: os.W_OK, os.O_RDWR: os.R_OK | os.W_OK}


class Calls:
    """Operations on tree paths."""

    def __init__(
        self,
        tree: Tree,
        map_target: paths.MapTarget,
        is_unfetched: Callable[[bytes], bool] | None = None,
    ) -> None:
        """`is_unfetched` tells the directories that are known to exist in a zip yet to come."""
        self._tree = tree
        self._map_target = map_target
        self._is_unfetched = is_unfetched

    def stat(self, path: bytes, follow: bool) -> Attributes:
        if self._is_unfetched and (plain := self._unfetched(path)):
            return describe_generated(path_number(plain), stat.S_IFDIR | 0o755)
        return names.describe(self._tree, *self._resolve(path, follow))

    def exists(self, path: bytes, follow: bool) -> bool:
        if self._is_unfetched and self._unfetched(path):
            return True
        directory, name = self._resolve(path, follow)
        return not name or directory.has(name)

    def names(self, path: bytes) -> list[bytes]:
        directory = self._listable(path)
        if directory is self._tree.top:
            return sorted(self._tree.catalog.names())
        return directory.names()

    def types(self, path: bytes) -> list[tuple[bytes, int]]:
        directory = self._listable(path)
        if directory is self._tree.top:
            return [(name, stat.S_IFDIR) for name in self.names(path)]
        return [(name, file_type(directory, name)) for name in directory.names()]

    def readlink(self, path: bytes) -> bytes:
        return content.read_link(*self._resolve(path, False))

    def open(self, path: bytes, flags: int) -> Handle:
        directory, name = self._resolve_to_open(path, flags)
        self._require_openable(directory, name, flags)
        return Handle(self._tree, directory, name, flags)

    def write_whole(self, path: bytes, data: bytes) -> bool:
        """Write a file in one step, unless it is in the overlay and so must change in place."""
        flags = os.O_WRONLY | os.O_CREAT
        directory, name = self._resolve_to_open(path, flags)
        if not self._require_openable(directory, name, flags):
            if names.describe(self._tree, directory, b"").mode & stat.S_ISGID:
                return False  # Only a file made in that folder inherits its group.
            names.store_file(self._tree, directory, name, data, None, None)
        elif name not in directory.upper:
            copyup.replace_file(self._tree, directory, name, data)
        else:
            return False
        return True

    def mkdir(self, path: bytes, mode: int) -> None:
        names.mkdir(self._tree, *self._vacant(path.rstrip(b"/")), mode)

    def symlink(self, path: bytes, target: bytes) -> None:
        names.symlink(self._tree, *self._vacant(path), target)

    def link(self, path: bytes, new_path: bytes, follow: bool) -> None:
        with self._held(path, follow) as source:
            place = self._vacant(new_path)
            if isinstance(source, Directory):
                raise os_error(errno.EPERM)
            names.link(self._tree, source, *place)

    def unlink(self, path: bytes) -> None:
        names.unlink(self._tree, *self._removable(path))

    def rmdir(self, path: bytes) -> None:
        if path.rstrip(b"/").endswith(b"/.."):
            self._resolve(path, False)
            raise os_error(errno.ENOTEMPTY)
        names.rmdir(self._tree, *self._removable(path))

    def rename(self, path: bytes, new_path: bytes) -> None:
        source, name = self._resolve(path.rstrip(b"/"), False)
        target, new_name = self._resolve(new_path.rstrip(b"/"), False)
        if name and new_name:
            names.require(self._tree, source, name)
            if name not in source.children and b"/" in (path[-1:], new_path[-1:]):
                raise os_error(errno.ENOTDIR)
            self._require_changeable(source)
            self._require_changeable(target)
            if name in source.children and source is not target:
                self._require(source, name, os.W_OK)
        names.rename(self._tree, source, name, target, new_name)

    def chmod(self, path: bytes, mode: int, follow: bool) -> None:
        with self._held(path, follow) as target:
            if isinstance(target, Inode) and target.kind == stat.S_IFLNK:
                raise os_error(errno.EOPNOTSUPP)
            content.set_attributes(self._tree, target, mode=mode)

    def utime(self, path: bytes, times: tuple[int, int], follow: bool) -> None:
        with self._held(path, follow) as target:
            content.set_attributes(self._tree, target, times=times)

    def truncate(self, path: bytes, size: int) -> None:
        if size < 0:
            raise os_error(errno.EINVAL)
        self._require_openable(*self._resolve(path, True), os.O_WRONLY)
        with self._held(path, True) as target:
            assert isinstance(target, Inode)
            content.truncate(self._tree, target, size)

    def _require(self, directory: Directory, name: bytes, wanted: int) -> None:
        """Raise `PermissionError` unless this process has this `os.R_OK`-style access."""
        if self._tree.uid == 0:
            return
        shown = names.describe(self._tree, directory, name)
        if shown.uid == self._tree.uid:
            granted = shown.mode >> 6
        elif is_in_group(shown.gid):
            granted = shown.mode >> 3
        else:
            granted = shown.mode
        if granted & wanted != wanted:
            raise os_error(errno.EACCES)

    def _require_changeable(self, directory: Directory) -> None:
        """Raise unless this process may add and remove entries in `directory`."""
        self._require(directory, b"", os.W_OK | os.X_OK)

    def _require_openable(self, directory: Directory, name: bytes, flags: int) -> bool:
        """Raise what `open(2)` would. Returns whether the file exists."""
        kind = file_type(directory, name)
        if kind and flags & os.O_EXCL:
            raise os_error(errno.EEXIST)
        if kind == stat.S_IFDIR:
            raise os_error(errno.EISDIR)
        if not kind and not flags & os.O_CREAT:
            raise os_error(errno.ENOENT)
        if kind not in (0, stat.S_IFREG):
            raise os_error(errno.ENXIO)
        if self._tree.read_only and flags & ACCESS_MODE != os.O_RDONLY:
            raise os_error(errno.EROFS)
        if kind:
            self._require(directory, name, _ACCESS[flags & ACCESS_MODE])
        else:
            self._require_changeable(directory)
        return bool(kind)

    def _unfetched(self, path: bytes) -> bytes | None:
        """The path in its plainest spelling, if it needs no download to be answered for."""
        plain = b"/".join(step for step in path.split(b"/") if step not in (b"", b"."))
        is_loaded = self._tree.index.find(plain.partition(b"/")[0]) is not None
        return plain if self._is_unfetched and not is_loaded and self._is_unfetched(plain) else None

    def _resolve(self, path: bytes, follow: bool) -> tuple[Directory, bytes]:
        return paths.resolve(self._tree, path, follow=follow, map_target=self._map_target)

    def _resolve_to_open(self, path: bytes, flags: int) -> tuple[Directory, bytes]:
        if flags & os.O_CREAT and path.endswith(b"/"):
            self._resolve(path.rstrip(b"/"), False)
            raise os_error(errno.EISDIR)
        return self._resolve(path, not flags & os.O_EXCL)

    def _listable(self, path: bytes) -> Directory:
        directory = paths.directory_at(self._tree, path, self._map_target)
        self._require(directory, b"", os.R_OK)
        return directory

    def _vacant(self, path: bytes) -> tuple[Directory, bytes]:
        directory, name = self._resolve(path.rstrip(b"/"), False)
        names.require_vacant(self._tree, directory, name)
        if path.endswith(b"/"):
            raise os_error(errno.ENOENT)
        self._require_changeable(directory)
        return directory, name

    def _removable(self, path: bytes) -> tuple[Directory, bytes]:
        directory, name = self._resolve(path.rstrip(b"/"), False)
        if name:
            names.require(self._tree, directory, name)
            if path.endswith(b"/") and name not in directory.children:
                raise os_error(errno.ENOTDIR)
            self._require_changeable(directory)
        return directory, name

    @contextmanager
    def _held(self, path: bytes, follow: bool) -> Iterator[Inode | Directory]:
        directory, name = self._resolve(path, follow)
        if not name or name in directory.children:
            yield directory.children[name] if name else directory
            return
        names.require(self._tree, directory, name)
        inode, _ = self._tree.inodes.hold(directory, name)
        try:
            yield inode
        finally:
            self._tree.inodes.release(inode)
