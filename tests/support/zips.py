"""Zips for tests, written as Yarn writes them."""

import os
import stat
import zipfile
from dataclasses import dataclass
from pathlib import Path

from zipoverlay import system

YARN_TIME = (1984, 6, 22, 21, 50, 0)
UNIX = 3


@dataclass(frozen=True)
class File:
    data: bytes | str = b""
    mode: int = 0o644


@dataclass(frozen=True)
class Symlink:
    target: bytes | str


@dataclass(frozen=True)
class Dir:
    mode: int = 0o755


class _Info(zipfile.ZipInfo):
    """Writes the name's own bytes, even those that are not UTF-8."""

    def __init__(self, name, *arguments):
        super().__init__(name, *arguments)
        self.filename = name  # On Windows, its backslashes have just become slashes.

    def _encodeFilenameFlags(self):
        try:
            return super()._encodeFilenameFlags()
        except UnicodeEncodeError:
            return os.fsencode(self.filename), self.flag_bits


def make_zip(path, entries, *, method=zipfile.ZIP_STORED, parents=True):
    """Replaces `path` atomically with a zip of `entries`, and returns it as a `Path`.

    `entries` maps each name to bytes, text, a `File`, a `Symlink` or a `Dir`. Every directory gets
    a record ahead of its content, unless `parents` is false.
    """
    members = {}
    for name, value in entries.items():
        name = os.fsdecode(name)
        if name.endswith("/") and not isinstance(value, Dir):
            value = Dir()
        parts = name.rstrip("/").split("/")
        if parents:
            for depth in range(1, len(parts)):
                members.setdefault("/".join(parts[:depth]) + "/", Dir())
        members["/".join(parts) + ("/" if isinstance(value, Dir) else "")] = value

    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(8).hex()}.tmp")
    with zipfile.ZipFile(temporary, "w") as archive:
        for name, value in members.items():
            mode, data = _mode_and_data(value)
            info = _Info(name, YARN_TIME)
            info.create_system = UNIX
            info.compress_type = method if stat.S_ISREG(mode) else zipfile.ZIP_STORED
            info.external_attr = mode << 16
            archive.writestr(info, data)
    system.move(temporary, path)
    return path


def _mode_and_data(value):
    match value:
        case Dir(mode):
            return stat.S_IFDIR | mode, b""
        case Symlink(target):
            return stat.S_IFLNK | 0o777, os.fsencode(target)
        case File(data, mode):
            return stat.S_IFREG | mode, data
    return stat.S_IFREG | 0o644, value
