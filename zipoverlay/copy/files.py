"""The sink that writes real files."""

import os
from collections.abc import Iterable

from zipoverlay.system import write_all
from zipoverlay.view import Entry

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def write_entry(path: bytes, entry: Entry, chunks: Iterable[bytes] | None = None) -> None:
    """Replaces nothing and follows no link. Modes are the umask's, with the executable bit kept."""
    if entry.is_file:
        write_file(path, entry.is_executable, chunks or entry.node.chunks())
    elif entry.is_link:
        os.symlink(entry.node.link_text(), path)
    elif entry.is_folder:
        try:
            os.mkdir(path)
        except FileExistsError:
            if os.path.islink(path) or not os.path.isdir(path):
                raise


def write_file(path: bytes, executable: bool, chunks: Iterable[bytes]) -> None:
    fd = os.open(path, _CREATE, 0o777 if executable else 0o666)
    try:
        for chunk in chunks:
            write_all(fd, chunk)
    finally:
        os.close(fd)
