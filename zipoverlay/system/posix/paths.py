"""Spellings of a path on disk, and the calls on one that the copy back end does not need."""

import os
import sys

#: Whether a name that is not UTF-8 can be spelt at all.
HAS_BYTE_NAMES = True

#: `encode_path(text)`: the `bytes` that the calls of `copying` take.
encode_path = os.fsencode
#: `walk(top)`, as `os.walk` but sure to follow no link.
walk = os.walk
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
    import shutil

    def unless_vanished(call: object, path: str, error: BaseException) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    if sys.version_info >= (3, 12):
        shutil.rmtree(path, onexc=unless_vanished)
    else:
        shutil.rmtree(path, onerror=lambda call, at, info: unless_vanished(call, at, info[1]))
