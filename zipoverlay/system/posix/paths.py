"""Spellings of a path on disk, and the calls on one that the copy back end does not need."""

import os
import stat
from contextlib import suppress

from zipoverlay.system.posix.folders import OpenFolder

#: Whether a name that is not UTF-8 can be spelt at all.
HAS_BYTE_NAMES = True

#: `encode_path(text)`: the `bytes` that the calls of `copying` take.
encode_path = os.fsencode
#: `with_slashes(path)`: the same path with `/` between its parts, which every platform takes.
with_slashes = os.fspath
#: `to_portable(path)`: as Yarn spells it, so that an absolute one also starts with `/`.
to_portable = os.fspath


def from_portable(path: str) -> str:
    """The result has slashes."""
    return path


def can_hold(path: bytes) -> bool:
    """False if no disk of this platform can have one of these names."""
    return True


def create_node(path: bytes, mode: int, device: int) -> None:
    os.mknod(path, mode, device)


def set_path_owner(path: str | bytes, owner: tuple[int, int]) -> None:
    """Of a symlink itself. An id of -1 stays as it is."""
    os.lchown(path, *owner)


def set_path_times(path: str | bytes, ns: tuple[int, int]) -> None:
    """Of a symlink itself."""
    os.utime(path, ns=ns, follow_symlinks=False)


def remove_tree(path: str) -> None:
    """A folder with all in it, whatever the files' permissions. Follows no link.

    Whatever vanishes meanwhile is no error, the folder included.
    """
    # Not `shutil.rmtree`, which recurses before Python 3.13, and so fails on a deep tree.
    stack: list[tuple[OpenFolder | None, bytes, bool]] = [(None, os.fsencode(path), False)]
    while stack:
        parent, name, is_emptied = stack.pop()
        with suppress(FileNotFoundError):
            if is_emptied:
                parent.rmdir(name) if parent else os.rmdir(name)
                continue
            folder = OpenFolder(name, parent)
            stack.append((parent, name, True))
            for each, kind in folder.scan().items():
                if kind == stat.S_IFDIR:
                    stack.append((folder, each, False))
                else:
                    with suppress(FileNotFoundError):
                        folder.unlink(each)
