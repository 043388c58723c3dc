"""I/O relative to an open folder."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable

from zipoverlay.errors import os_error
from zipoverlay.system.portable import AnyPath
from zipoverlay.system.posix.files import sync_folder

_READ = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# O_PATH needs no permission to read the folder.
_ENTER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class OpenFolder:
    """A real folder, whose methods take the name of one entry, or `b"."` for the folder itself.

    No method follows a symlink, so none can lead out of the folder. Errors are those of Linux, and
    carry a file name. It closes when the last reference goes.
    """

    __slots__ = ("_fd",)

    def __init__(self, path: str | bytes, inside: OpenFolder | None = None) -> None:
        """Open the folder at `path` or, with `inside`, that folder's entry of this name."""
        self._fd = -1
        self._fd = os.open(path, _ENTER, dir_fd=inside._fd if inside else None)

    # The default argument outlives the `os` module at interpreter exit.
    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._fd >= 0:
            close(self._fd)

    def status(self) -> os.stat_result:
        """The folder's own. `st_nlink` is 0 once it has been deleted."""
        return os.fstat(self._fd)

    def is_at(self, real_path: bytes) -> bool:
        """Whether a walk to this path, which has no symlink, would end here. False if unknown."""
        try:
            return os.readlink(b"/proc/self/fd/%d" % self._fd) == real_path
        except OSError:
            return False

    def lstat(self, name: bytes) -> os.stat_result:
        return os.lstat(name, dir_fd=self._fd)

    def scan(self) -> dict[bytes, int]:
        """The `S_IFMT` bits of each entry."""
        fd = os.open(".", _READ, dir_fd=self._fd)
        try:
            with os.scandir(fd) as entries:
                return {os.fsencode(e.name): kind for e in entries if (kind := _file_type(e))}
        finally:
            os.close(fd)

    def open(self, name: AnyPath, flags: int, mode: int = 0o666) -> int:
        """Never waits, even for a fifo. Others may still rename or delete the file."""
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=self._fd)

    def read_link(self, name: bytes) -> bytes:
        return os.readlink(name, dir_fd=self._fd)

    def mkdir(self, name: bytes, mode: int) -> None:
        os.mkdir(name, mode, dir_fd=self._fd)

    def symlink(self, name: bytes, target: bytes) -> None:
        os.symlink(target, name, dir_fd=self._fd)

    def mknod(self, name: bytes, mode: int, device: int) -> None:
        os.mknod(name, mode, device, dir_fd=self._fd)

    def link(self, name: bytes, target: OpenFolder, new_name: bytes) -> None:
        os.link(name, new_name, src_dir_fd=self._fd, dst_dir_fd=target._fd, follow_symlinks=False)

    def rename(self, name: bytes, target: OpenFolder, new_name: bytes) -> None:
        """Replaces a file, or an empty folder, in one step."""
        os.rename(name, new_name, src_dir_fd=self._fd, dst_dir_fd=target._fd)

    def unlink(self, name: bytes) -> None:
        os.unlink(name, dir_fd=self._fd)

    def rmdir(self, name: bytes) -> None:
        os.rmdir(name, dir_fd=self._fd)

    def set_mode(self, name: bytes, mode: int) -> None:
        if stat.S_ISLNK(self.lstat(name).st_mode):
            raise os_error(errno.EOPNOTSUPP)
        os.chmod(name, stat.S_IMODE(mode), dir_fd=self._fd)

    def set_owner(self, name: bytes, owner: tuple[int, int]) -> None:
        """An id of -1 stays as it is."""
        os.chown(name, *owner, dir_fd=self._fd, follow_symlinks=False)

    def set_times(self, name: bytes, ns: tuple[int, int] | None) -> None:
        """The access and modification times. None is now, which anyone who may write can set."""
        if ns is None:
            os.utime(name, dir_fd=self._fd, follow_symlinks=False)
        else:
            os.utime(name, ns=ns, dir_fd=self._fd, follow_symlinks=False)

    def sync(self) -> None:
        """Make the names in the folder durable."""
        sync_folder(".", dir_fd=self._fd)


def _file_type(entry: os.DirEntry[str]) -> int:
    """0 for an entry that has vanished since it was listed."""
    if entry.is_file(follow_symlinks=False):
        return stat.S_IFREG
    if entry.is_dir(follow_symlinks=False):
        return stat.S_IFDIR
    try:
        return stat.S_IFMT(entry.stat(follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return 0
