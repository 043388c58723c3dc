"""Spellings of a path on disk, links within a project, and calls that take a path."""

import os

#: Whether a name that is not UTF-8 can be spelt at all.
HAS_BYTE_NAMES = True
#: Whether every user can make a symlink. If not, a link leads only to a folder, by its full path.
HAS_SYMLINKS = True

#: `encode_path(text)`: the `bytes` that the calls of `copying` take.
encode_path = os.fsencode
#: `with_slashes(path)`: the same path with `/` between its parts, which every platform takes.
with_slashes = os.fspath
#: `to_portable(path)`: as Yarn spells it, so that an absolute one also starts with `/`.
to_portable = os.fspath
#: `is_link(path)`: a symlink or, on Windows, a junction.
is_link = os.path.islink
#: `create_node(path, mode, device)`
create_node = os.mknod


def from_portable(path: str) -> str:
    """The result has slashes."""
    return path


def can_hold(path: bytes) -> bool:
    """False if no disk of this platform can have one of these names."""
    return True


def set_path_owner(path: str | bytes, owner: tuple[int, int]) -> None:
    """Of a symlink itself. An id of -1 stays as it is."""
    os.lchown(path, *owner)


def set_path_times(path: str | bytes, ns: tuple[int, int]) -> None:
    """Of a symlink itself."""
    os.utime(path, ns=ns, follow_symlinks=False)


def place_link(path: str, target: str) -> None:
    """Make `path` lead to `target`. Both are absolute, and no folder above `path` is a link."""
    os.symlink(os.path.relpath(target, os.path.dirname(path)), path)


def link_destination(path: str) -> str | None:
    """The absolute target of `path`, which is not looked at. None if `path` is no link."""
    try:
        return os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
    except OSError:
        return None
