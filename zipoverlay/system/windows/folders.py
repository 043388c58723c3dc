"""I/O relative to a folder.

An open handle would keep every folder above from being renamed or deleted, so this goes by path.
"""

from __future__ import annotations

import errno
import os
import stat
import time

from zipoverlay.errors import os_error
from zipoverlay.system.attributes import stat_result
from zipoverlay.system.windows import entries, files, links
from zipoverlay.system.windows.paths import can_hold, verbatim


class OpenFolder:
    """Looking for a name that Windows cannot have raises `ENOENT`, and making it `EINVAL`."""

    __slots__ = ("_path", "_status")

    def __init__(self, path: str | bytes, inside: OpenFolder | None = None) -> None:
        if inside is not None:
            self._path = inside._existing(os.fsencode(path))
        elif os.fsdecode(path).endswith("/."):  # This asks to follow a link.
            self._path = verbatim(os.path.realpath(path))
        else:
            self._path = verbatim(path)
        self._status = files.status(self._path)
        if not stat.S_ISDIR(self._status.st_mode):
            raise os_error(errno.ENOTDIR, path)

    def status(self) -> os.stat_result:
        """A folder that has been moved counts as deleted."""
        old = self._status
        try:
            if os.path.samestat(found := files.status(self._path), old):
                return found
        except FileNotFoundError:
            pass
        head = old.st_mode, old.st_ino, old.st_dev, 0, 0, 0, 0
        return stat_result(head, old.st_atime_ns, old.st_mtime_ns, time.time_ns(), 0, 0)

    def is_at(self, real_path: bytes) -> bool:
        """Only a walk would tell."""
        return False

    def lstat(self, name: bytes) -> os.stat_result:
        return files.status(self._existing(name))

    def scan(self) -> dict[bytes, int]:
        with os.scandir(self._path) as listing:
            found = {os.fsencode(entry.name): _file_type(entry) for entry in listing}
        return {name: kind for name, kind in found.items() if can_hold(name)}

    def open(self, name: bytes, flags: int, mode: int = 0o666) -> int:
        path = self.join(name) if flags & os.O_CREAT else self._existing(name)
        return files.open_file(path, flags, mode)

    def read_link(self, name: bytes) -> bytes:
        return links.link_target(self._existing(name))

    def mkdir(self, name: bytes, mode: int) -> None:
        entries.create_folder(self.join(name), mode)

    def symlink(self, name: bytes, target: bytes) -> None:
        """Never a junction, which would lead elsewhere once the overlay has moved."""
        links.create_symlink(self.join(name), target)

    def mknod(self, name: bytes, mode: int, device: int) -> None:
        files.create_node(self.join(name), mode, device)

    def link(self, name: bytes, target: OpenFolder, new_name: bytes) -> None:
        os.link(self._existing(name), target.join(new_name))

    def rename(self, name: bytes, target: OpenFolder, new_name: bytes) -> None:
        entries.move(self._existing(name), target.join(new_name))

    def unlink(self, name: bytes) -> None:
        entries.remove_file(self._existing(name))

    def rmdir(self, name: bytes) -> None:
        entries.remove_folder(self._existing(name))

    def set_mode(self, name: bytes, mode: int) -> None:
        if files.is_link(path := self._existing(name)):
            raise os_error(errno.EOPNOTSUPP)
        files.set_mode(path, mode)

    def set_owner(self, name: bytes, owner: tuple[int, int]) -> None:
        files.set_owner(self._existing(name), owner)

    def set_times(self, name: bytes, ns: tuple[int, int] | None) -> None:
        files.set_times(self._existing(name), ns or (time.time_ns(), time.time_ns()))

    def sync(self) -> None:
        files.sync_folder(self._path)

    def join(self, name: bytes) -> str:
        if not can_hold(name):
            raise OSError(errno.EINVAL, "Windows cannot have this name")
        return self._path if name == b"." else f"{self._path}\\{os.fsdecode(name)}"

    def _existing(self, name: bytes) -> str:
        if not can_hold(name):
            raise os_error(errno.ENOENT, name)
        return self.join(name)


def _file_type(entry: os.DirEntry[str]) -> int:
    found = entry.stat(follow_symlinks=False)  # The listing has told this already.
    return stat.S_IFMT(files.mode_of(found.st_file_attributes, found.st_reparse_tag))
