"""Visiting, sizing and deleting trees of any depth, and reading the files and links in them."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from zipoverlay.system import native

_CHUNK_SIZE = 1 << 20


def walk(top: str | os.PathLike[str]) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`, which follows junctions, and on Python 3.11 fails on a deep tree."""
    stack = [os.fspath(top)]
    while stack:
        if level := next(os.walk(stack.pop()), None):
            yield level
            parent, folders, _ = level
            below = [os.path.join(parent, name) for name in reversed(folders)]
            stack += [path for path in below if not native.is_link(path)]


def is_real_folder(path: str | bytes | os.PathLike[str]) -> bool:
    return not native.is_link(path) and os.path.isdir(path)


def tree_size(path: str | os.PathLike[str]) -> int:
    """The bytes in a file, or below a folder. Hard links count once, and files may vanish."""
    files = (os.path.join(top, name) for top, _, names in walk(path) for name in names)
    sizes = {}
    for file in files if is_real_folder(path) else [path]:
        with suppress(OSError):
            found = os.lstat(file)
            sizes[found.st_ino] = found.st_size
    return sum(sizes.values())


def read_chunks(file: int | bytes) -> Iterator[bytes]:
    """The content of a file on disk. A descriptor is closed afterwards."""
    fd = file if isinstance(file, int) else native.open_for_reading(file)
    with open(fd, "rb", buffering=0) as opened:
        while chunk := opened.read(_CHUNK_SIZE):
            yield chunk


def remove_tree(path: str) -> None:
    """A folder with all in it, whatever the files' permissions. Follows no link.

    Whatever vanishes meanwhile is no error, the folder included.
    """
    # Not `shutil.rmtree`, which recurses before Python 3.13, and so fails on a deep tree.
    stack: list[tuple[native.OpenFolder | None, str | bytes, bool]] = [(None, path, False)]
    while stack:
        parent, name, is_emptied = stack.pop()
        with suppress(FileNotFoundError):
            if is_emptied:
                parent.rmdir(os.fsencode(name)) if parent else native.remove_folder(name)
                continue
            folder = native.OpenFolder(name, parent)
            stack.append((parent, name, True))
            for each, kind in folder.scan().items():
                if kind == stat.S_IFDIR:
                    stack.append((folder, each, False))
                else:
                    with suppress(FileNotFoundError):
                        folder.unlink(each)


def link_destination(path: str) -> str | None:
    """The absolute target of `path`, which is not looked at. None if `path` is no link."""
    try:
        target = os.fsdecode(native.link_target(path))
    except OSError:
        return None
    return os.path.normpath(os.path.join(os.path.dirname(path), target))
