"""The one gateway to the overlay's files: a tree path becomes a directory descriptor and a name.

Every step of that walk refuses symlinks, so nothing in an overlay can lead outside it.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

RESERVED = b".zipoverlay"

READ_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_STEP = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_CACHED_DIRECTORIES = 64


class Store:
    def __init__(self, root: str) -> None:
        self.root = root
        self._cached: dict[bytes, int] = {}

    def folder(self, layer: bytes) -> str:
        """Where a layer's folder is, whether or not it exists."""
        return f"{self.root}/{os.fsdecode(layer)}"

    def directory(self, path: bytes) -> int:
        """A descriptor of the folder at `path`, valid until its next call."""
        fd = self._cached.get(path)
        if fd is None:
            if len(self._cached) >= _CACHED_DIRECTORIES:
                os.close(self._cached.pop(next(iter(self._cached))))
            fd = self._cached[path] = self.walk(path)
        return fd

    def walk(self, path: bytes) -> int:
        """A new descriptor of the folder at `path`, for the caller to close."""
        layer, *names = path.split(b"/")
        fd = os.open(self.folder(layer), _STEP)
        for name in names:
            parent = fd
            try:
                fd = os.open(name, _STEP, dir_fd=parent)
            finally:
                os.close(parent)
        return fd

    def forget(self) -> None:
        """Drop the cached descriptors, because folders may have moved."""
        while self._cached:
            os.close(self._cached.popitem()[1])

    def lstat(self, directory: bytes, name: bytes) -> os.stat_result:
        return os.lstat(name, dir_fd=self.directory(directory))

    def probe(self, directory: bytes, name: bytes) -> os.stat_result | None:
        """Like `lstat`, but None if there is no such entry."""
        try:
            return self.lstat(directory, name)
        except OSError as error:
            if is_absent(error):
                return None
            raise

    def open(self, directory: bytes, name: bytes, flags: int, mode: int = 0o666) -> int:
        # O_NONBLOCK: a fifo that someone put in a file's place must not hang the caller.
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK
        return os.open(name, flags, mode, dir_fd=self.directory(directory))

    def chmod(self, directory: bytes, name: bytes, mode: int) -> None:
        if stat.S_ISLNK(self.lstat(directory, name).st_mode):
            raise OSError(errno.EOPNOTSUPP, os.strerror(errno.EOPNOTSUPP))
        os.chmod(name, mode, dir_fd=self.directory(directory))

    @contextmanager
    def keeping(self, path: bytes) -> Iterator[int]:
        """Like `directory`, but the descriptor stays valid while the store hands out others."""
        fd = os.dup(self.directory(path))
        try:
            yield fd
        finally:
            os.close(fd)

    @contextmanager
    def reading(self, path: bytes) -> Iterator[int]:
        """A descriptor of the folder at `path` that can be listed, locked and synced."""
        fd = os.open(".", READ_DIRECTORY, dir_fd=self.directory(path))
        try:
            yield fd
        finally:
            os.close(fd)

    def scan(self, path: bytes) -> dict[bytes, int]:
        """The file type of each entry of the folder at `path`, the books left out."""
        with self.reading(path) as fd, os.scandir(fd) as entries:
            found = {os.fsencode(entry.name): _file_type(entry) for entry in entries}
        if b"/" not in path:
            found.pop(RESERVED, None)
        return found

    def sync(self, path: bytes) -> None:
        with self.reading(path) as fd:
            os.fsync(fd)

    def sync_root(self) -> None:
        """Make the names of the layers' folders durable, and that of the overlay itself."""
        for folder in (self.root, os.path.dirname(self.root)):
            with suppress(PermissionError):
                fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                try:
                    os.fsync(fd)
                finally:
                    os.close(fd)


def is_absent(error: OSError) -> bool:
    """Whether a walk failed because a step is missing, or is not a real directory."""
    return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def write_all(fd: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def _file_type(entry: os.DirEntry[str]) -> int:
    if entry.is_file(follow_symlinks=False):
        return stat.S_IFREG
    if entry.is_dir(follow_symlinks=False):
        return stat.S_IFDIR
    return stat.S_IFMT(entry.stat(follow_symlinks=False).st_mode)
