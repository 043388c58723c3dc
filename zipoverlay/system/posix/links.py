"""Links between folders of one project, which keep working when the project moves."""

import os

#: Whether a folder can be renamed while programs have files open in it.
MOVES_OPEN_FOLDERS = True

#: Whether every user can make a symlink. If not, a link leads only to a folder, by its full path.
HAS_SYMLINKS = True

_AT_FDCWD = -100
# RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS.
_EXCHANGE = 2


def place_link(path: str, target: str) -> None:
    """Make `path` lead to `target`. Both are absolute, and no folder above `path` is a link."""
    os.symlink(os.path.relpath(target, os.path.dirname(path)), path)


def is_link(path: str | bytes | os.PathLike[str]) -> bool:
    return os.path.islink(path)


def link_destination(path: str) -> str | None:
    """The absolute target of `path`, which is not looked at. None if `path` is no link."""
    try:
        return os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
    except OSError:
        return None


def remove_link(path: str) -> None:
    os.unlink(path)


def move_behind_link(path: str, target: str) -> None:
    """Move the folder `path` to `target` on the same disk, and leave a link to it.

    Where the disk can exchange two names, a program that is working in it never misses it.
    """
    import ctypes

    os.symlink(os.path.relpath(target, os.path.dirname(path)), target)
    library, names = ctypes.CDLL(None), (os.fsencode(path), os.fsencode(target))
    if hasattr(library, "renameat2"):
        failed = library.renameat2(_AT_FDCWD, names[0], _AT_FDCWD, names[1], _EXCHANGE)
    else:
        failed = not hasattr(library, "renamex_np") or library.renamex_np(*names, _EXCHANGE)
    if failed:
        os.unlink(target)
        os.rename(path, target)
        place_link(path, target)
