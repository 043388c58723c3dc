"""The sink that writes real files."""

import os
from collections.abc import Iterable

from zipoverlay.layouts.entries import Folder
from zipoverlay.system import write_all
from zipoverlay.view.reader import File, Node, Symlink

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def write_node(path: bytes, node: Node) -> None:
    """Replaces nothing and follows no link. Modes are the umask's, with the executable bit kept."""
    if isinstance(node, File):
        write_file(path, node.executable, node.chunks())
    elif isinstance(node, Symlink):
        os.symlink(node.target, path)
    elif isinstance(node, Folder):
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
