"""Permission checks, for clients that have no kernel to make them."""

import errno
import os
import stat

from zipoverlay.errors import os_error
from zipoverlay.overlay.index import Directory
from zipoverlay.system import is_in_group
from zipoverlay.vfs import names
from zipoverlay.vfs.attributes import file_type
from zipoverlay.vfs.tree import Tree

ACCESS_MODE = os.O_RDONLY | os.O_WRONLY | os.O_RDWR
_ACCESS = {os.O_RDONLY: os.R_OK, os.O_WRONLY: os.W_OK, os.O_RDWR: os.R_OK | os.W_OK}


def require(tree: Tree, directory: Directory, name: bytes, wanted: int) -> None:
    """Raise `PermissionError` unless this process has the `os.R_OK`-style access to an entry."""
    if tree.uid == 0:
        return
    shown = names.describe(tree, directory, name)
    if shown.uid == tree.uid:
        granted = shown.mode >> 6
    elif is_in_group(shown.gid):
        granted = shown.mode >> 3
    else:
        granted = shown.mode
    if granted & wanted != wanted:
        raise os_error(errno.EACCES)


def require_changeable(tree: Tree, directory: Directory) -> None:
    """Raise unless this process may add and remove entries in `directory`."""
    require(tree, directory, b"", os.W_OK | os.X_OK)


def require_openable(tree: Tree, directory: Directory, name: bytes, flags: int) -> bool:
    """Raise what `open(2)` would. Returns whether the file exists."""
    kind = file_type(directory, name)
    if kind and flags & os.O_EXCL:
        raise os_error(errno.EEXIST)
    if kind == stat.S_IFDIR:
        raise os_error(errno.EISDIR)
    if not kind and not flags & os.O_CREAT:
        raise os_error(errno.ENOENT)
    if kind not in (0, stat.S_IFREG):
        raise os_error(errno.ENXIO)
    if tree.read_only and flags & ACCESS_MODE != os.O_RDONLY:
        raise os_error(errno.EROFS)
    if kind:
        require(tree, directory, name, _ACCESS[flags & ACCESS_MODE])
    else:
        require_changeable(tree, directory)
    return bool(kind)
