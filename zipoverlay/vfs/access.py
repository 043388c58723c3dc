"""Permission checks, for clients that have no kernel to make them."""

import errno
import os

from zipoverlay.errors import os_error
from zipoverlay.overlay.index import Directory
from zipoverlay.system import is_in_group
from zipoverlay.vfs import names
from zipoverlay.vfs.tree import Tree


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
