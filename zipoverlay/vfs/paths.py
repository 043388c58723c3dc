"""From a tree path to a directory record and a name. An empty name means the directory itself."""

import errno
import stat
from collections.abc import Callable

from zipoverlay.errors import os_error
from zipoverlay.overlay.index import Directory
from zipoverlay.vfs import content, names
from zipoverlay.vfs.attributes import file_type
from zipoverlay.vfs.tree import Tree

#: Maps the target of an absolute symlink to a tree path; None if it lies outside the tree.
MapTarget = Callable[[bytes], bytes | None]

PATH_MAX = 4096
_MAX_SYMLINKS = 40
_NOT_NAMES = frozenset((b"", b".", b".."))


def resolve(
    tree: Tree, path: bytes, *, follow: bool, map_target: MapTarget | None = None
) -> tuple[Directory, bytes]:
    """The last step need not exist. Below a live directory this is one lookup and no walk."""
    parent, _, name = path.rpartition(b"/")
    directory = tree.index.find(parent)
    if (
        directory is not None
        and not tree.unsearchable
        and name not in _NOT_NAMES
        and len(name) <= names.NAME_MAX
        and not (follow and file_type(directory, name) == stat.S_IFLNK)
    ):
        return directory, name
    return _walk(tree, path, follow, map_target)


def directory_at(tree: Tree, path: bytes, map_target: MapTarget | None = None) -> Directory:
    directory = tree.index.find(path)
    if directory is not None and not tree.unsearchable:
        return directory
    directory, name = resolve(tree, path, follow=True, map_target=map_target)
    if name and name not in directory.children:
        raise os_error(errno.ENOTDIR if directory.has(name) else errno.ENOENT)
    return directory.children[name] if name else directory


def find_directory(tree: Tree, path: bytes) -> Directory | None:
    """None if there is none at `path`. A missing zip is an error instead: it may yet arrive."""
    try:
        return directory_at(tree, path)
    except (FileNotFoundError, NotADirectoryError):
        if not tree.layer(path.partition(b"/")[0]).root.live:
            raise
        return None


def make_directories(tree: Tree, path: bytes) -> Directory:
    """Make whichever are missing on the way to `path`, and tell the observer."""
    layer, *steps = path.split(b"/")
    directory = tree.root(layer)
    for step in steps:
        if step not in directory.children:
            names.mkdir(tree, directory, step, 0o755)
            tree.observer.entry_changed(directory, step)
        directory = directory.children[step]
    return directory


def ancestors(path: bytes) -> list[bytes]:
    """The paths above `path`, outermost first, without the empty one."""
    steps = path.split(b"/")
    return [b"/".join(steps[:depth]) for depth in range(1, len(steps))]


def _walk(
    tree: Tree, path: bytes, follow: bool, map_target: MapTarget | None
) -> tuple[Directory, bytes]:
    if len(path) >= PATH_MAX:
        raise os_error(errno.ENAMETOOLONG)
    directory, links = tree.top, 0
    must_be_directory = path.endswith(b"/")
    steps = _steps(path)
    while steps:
        name = steps.pop()
        if directory in tree.unsearchable:
            raise os_error(errno.EACCES)
        if name == b".":
            continue
        if name == b"..":
            if directory is tree.top:
                raise _outside()
            directory = directory.parent or tree.top
            continue
        if len(name) > names.NAME_MAX:
            raise os_error(errno.ENAMETOOLONG)
        if directory is tree.top:
            directory = tree.root(name)
            continue
        kind = file_type(directory, name)
        if kind == stat.S_IFLNK and (steps or follow or must_be_directory):
            links += 1
            if links > _MAX_SYMLINKS:
                raise os_error(errno.ELOOP)
            target: bytes | None = content.read_link(directory, name)
            if target and target.startswith(b"/"):
                directory, target = tree.top, map_target(target) if map_target else None
            if target is None:
                raise _outside()
            must_be_directory = must_be_directory or (not steps and target.endswith(b"/"))
            steps += _steps(target)
        elif kind and kind != stat.S_IFDIR and (steps or must_be_directory):
            raise os_error(errno.ENOTDIR)
        elif not steps:
            return directory, name
        elif not kind:
            raise os_error(errno.ENOENT)
        else:
            directory = directory.children[name]
    return directory, b""


def _steps(path: bytes) -> list[bytes]:
    return [name for name in reversed(path.split(b"/")) if name]


def _outside() -> OSError:
    return OSError(errno.EACCES, "Path leads outside the archives")
