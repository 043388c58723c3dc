"""Operations on a directory's entries: look up, make, link, delete and rename."""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

from zipoverlay.errors import Pending, os_error
from zipoverlay.overlay import journal
from zipoverlay.overlay.index import Directory
from zipoverlay.overlay.scratch import Scratch, scratch_name
from zipoverlay.overlay.store import RESERVED
from zipoverlay.system import OpenFolder
from zipoverlay.vfs import attributes, copyup
from zipoverlay.vfs.attributes import Attributes
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.tree import Tree

NAME_MAX = 255
#: Twice what a system call accepts. Only a chain of relative steps can get this deep.
DEEPEST_PATH = 8192

#: The user and the group to give a new entry to, when they are not this process's own.
Owner = tuple[int, int] | None
#: A file's bytes, or a function that gives them in chunks.
Content = bytes | Callable[[], Iterable[bytes]]


def require(tree: Tree, directory: Directory, name: bytes) -> None:
    """Raise unless the entry exists."""
    tree.enter(directory)
    if not directory.has(name):
        raise os_error(errno.ENAMETOOLONG if len(name) > NAME_MAX else errno.ENOENT)


def require_vacant(tree: Tree, directory: Directory, name: bytes) -> None:
    """Raise unless a new entry can have this name."""
    if not name:
        raise os_error(errno.EEXIST)
    _require_usable(tree, directory, name)
    if directory.has(name):
        raise os_error(errno.EEXIST)


def describe(tree: Tree, directory: Directory, name: bytes) -> Attributes:
    """The attributes of an entry, or with an empty name of the directory itself."""
    child = directory.children.get(name) if name else directory
    if child is not None:
        return attributes.describe_directory(child)
    require(tree, directory, name)
    inode, shown = tree.inodes.hold(directory, name)
    tree.inodes.release(inode)
    return shown


def create(
    tree: Tree, directory: Directory, name: bytes, mode: int, owner: Owner = None
) -> tuple[Inode, Attributes]:
    """Make an empty file, and take a hold on it."""
    require_vacant(tree, directory, name)
    copyup.copy_directory(tree, directory)
    try:
        fd = directory.open().open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode & 0o7777)
    except FileExistsError:  # Asking first, as `_prepare` does, would tax every new file.
        tree.store.require_vacant(directory.path, name)
        raise
    try:
        _made(tree, directory, name, stat.S_IFREG | mode, owner)
    except BaseException:
        os.close(fd)
        raise
    return tree.inodes.hold_new(directory, name, fd)


def store_file(
    tree: Tree, directory: Directory, name: bytes, data: Content, mode: int | None, time: int | None
) -> None:
    """Make a file with its content in one step, in place of any entry but a directory."""

    def check() -> None:
        if name in directory.children:
            raise os_error(errno.EISDIR)
        if not (directory.live and directory.has(name)):
            require_vacant(tree, directory, name)

    def stage(scratch: Scratch) -> bytes:
        staged = scratch.file([data] if isinstance(data, bytes) else data(), mode, time)
        if directory.has(name):
            scratch.sync()  # Or a power cut could leave neither the old content nor the new.
        return staged

    def install(scratch: Scratch, staged: bytes) -> None:
        check()
        copyup.copy_directory(tree, directory)
        if name not in directory.upper:
            tree.store.require_vacant(directory.path, name)
        tree.inodes.pin_open(directory, name)
        scratch.move(staged, directory.open(), name)
        tree.inodes.orphan(directory, name)
        _made(tree, directory, name, stat.S_IFREG, None)

    def store_unlocked() -> None:
        with tree.run(copyup.open_private_scratch, tree, directory.layer) as scratch:
            tree.run(install, scratch, stage(scratch))

    check()
    if not isinstance(data, bytes):
        raise Pending(store_unlocked, final=True)
    copyup.copy_directory(tree, directory)
    with directory.layer.metadata.stage() as scratch:
        install(scratch, stage(scratch))


def mkdir(tree: Tree, directory: Directory, name: bytes, mode: int, owner: Owner = None) -> None:
    if len(directory.path) + len(name) >= DEEPEST_PATH:
        raise os_error(errno.ENAMETOOLONG)
    folder = _prepare(tree, directory, name)
    if name in directory.lower:
        directory.layer.tombstones.sync()  # Without one, the old entries would show through.
    folder.mkdir(name, mode & 0o7777)
    child = Directory(directory.layer, directory, directory.join(name), stored=True)
    tree.index.add(child)
    tree.note_mode(child, mode)
    _made(tree, directory, name, stat.S_IFDIR, owner)


def symlink(
    tree: Tree, directory: Directory, name: bytes, target: bytes, owner: Owner = None
) -> None:
    if not target:
        raise os_error(errno.ENOENT)
    _prepare(tree, directory, name).symlink(name, target)
    _made(tree, directory, name, stat.S_IFLNK, owner)


def mknod(
    tree: Tree, directory: Directory, name: bytes, mode: int, device: int, owner: Owner = None
) -> None:
    _prepare(tree, directory, name).mknod(name, mode, device)
    _made(tree, directory, name, mode, owner)


def link(tree: Tree, inode: Inode, directory: Directory, name: bytes) -> None:
    source = inode.directory
    if source is None:
        raise os_error(errno.ENOENT)
    require_vacant(tree, directory, name)
    tree.begin(source.layer, directory.layer)
    copyup.copy_file(tree, source, inode.name)
    copyup.copy_directory(tree, directory)
    tree.store.require_vacant(directory.path, name)
    if inode.number:
        tree.inodes.keep(source, inode.name)
    source.open().link(inode.name, directory.open(), name)
    tree.log(journal.CHANGED, source.join(inode.name))
    _made(tree, directory, name, inode.kind, None)
    tree.inodes.attach(inode, directory, name)
    tree.inodes.note(inode, attributes.lstat(directory, name))


def unlink(tree: Tree, directory: Directory, name: bytes) -> None:
    if not name or name in directory.children:
        raise os_error(errno.EISDIR)
    require(tree, directory, name)
    tree.announce_unlink([(directory, name)])
    _remove(tree, directory, name)


def rmdir(tree: Tree, directory: Directory, name: bytes) -> None:
    if not name:
        raise os_error(errno.EBUSY if directory.parent is None else errno.EINVAL)
    require(tree, directory, name)
    if name not in directory.children:
        raise os_error(errno.ENOTDIR)
    if not directory.children[name].is_empty():
        raise os_error(errno.ENOTEMPTY)
    _remove(tree, directory, name)


def rename(
    tree: Tree,
    source: Directory,
    name: bytes,
    target: Directory,
    new_name: bytes,
    *,
    replace: bool = True,
) -> None:
    if not _check_rename(tree, source, name, target, new_name, replace):
        return
    tree.announce_unlink([(target, new_name)])
    tree.begin(source.layer, target.layer)
    # A crashed process's mode log names paths, which are about to change.
    source.layer.mode_log.restore()
    moved, replaced = source.children.get(name), target.children.get(new_name)
    if moved is not None:
        copyup.copy_tree(tree, moved)
    else:
        copyup.copy_file(tree, source, name)
    copyup.copy_directory(tree, replaced or target)
    # A disk that ignores case may take the new name for the old one, which is no obstacle.
    respelt = source is target and tree.store.is_alias(source.path, new_name, name)
    if not respelt and new_name not in target.upper:
        tree.store.require_vacant(target.path, new_name)

    tree.keep_numbers(source, name, onto_zip=new_name in target.lower)
    if source.zipped(name) is not None:
        _add_covered_tombstone(tree, source, name)
    if moved is not None and target.zipped(new_name) is not None:
        _add_covered_tombstone(tree, target, new_name)
    elif moved is not None and new_name in target.lower:
        target.layer.tombstones.sync()
    tree.inodes.pin_open(target, new_name)
    source.open().rename(name, target.open(), new_name)
    if respelt:
        _force_spelling(tree, target, name, new_name)
    tree.log(journal.MOVED, source.join(name), target.join(new_name))
    tree.move(source, name, target, new_name)


def _force_spelling(tree: Tree, directory: Directory, name: bytes, new_name: bytes) -> None:
    """Linux ignores a rename between two spellings of one name, unless it goes by a third name."""
    if new_name not in tree.store.scan(directory.path):
        # Not in the scratch folder, from which `gc` would take it after a crash.
        folder, third = directory.open(), b"renaming-" + scratch_name()
        folder.rename(name, folder, third)
        folder.rename(third, folder, new_name)


def _require_usable(tree: Tree, directory: Directory, name: bytes) -> None:
    tree.enter(directory)
    if len(name) > NAME_MAX:
        raise os_error(errno.ENAMETOOLONG)
    if name == RESERVED and directory.parent is None:
        raise os_error(errno.EPERM)


def _check_rename(
    tree: Tree, source: Directory, name: bytes, target: Directory, new_name: bytes, replace: bool
) -> bool:
    """Raise what Linux raises, in its order. False if there is nothing to do."""
    if not name or not new_name:
        raise os_error(errno.EBUSY)
    require(tree, source, name)
    _require_usable(tree, target, new_name)
    moved, replaced = source.children.get(name), target.children.get(new_name)
    if not replace and target.has(new_name):
        raise os_error(errno.EEXIST)
    if moved is not None and _within(target, moved):
        raise os_error(errno.EINVAL)
    if replaced is not None and _within(source, replaced):
        raise os_error(errno.ENOTEMPTY)
    if source is target and name == new_name:
        return False
    if not target.has(new_name):
        return True
    if (moved is None) != (replaced is None):
        raise os_error(errno.EISDIR if moved is None else errno.ENOTDIR)
    if replaced is not None and not replaced.is_empty():
        raise os_error(errno.ENOTEMPTY)
    if moved is None and name in source.upper and new_name in target.upper:
        old, new = attributes.lstat(source, name), attributes.lstat(target, new_name)
        return old.st_ino != new.st_ino
    return True


def _within(directory: Directory, top: Directory) -> bool:
    return directory is top or directory.path.startswith(top.path + b"/")


def _prepare(tree: Tree, directory: Directory, name: bytes) -> OpenFolder:
    require_vacant(tree, directory, name)
    copyup.copy_directory(tree, directory)
    tree.store.require_vacant(directory.path, name)
    return directory.open()


def _made(tree: Tree, directory: Directory, name: bytes, mode: int, owner: Owner) -> None:
    directory.upper[name], directory.synced = stat.S_IFMT(mode), False
    tree.log(journal.CHANGED, directory.join(name))
    if owner is not None:
        folder = directory.open()
        inherits_group = folder.status().st_mode & stat.S_ISGID
        folder.set_owner(name, (owner[0], -1 if inherits_group else owner[1]))
        if mode & (stat.S_ISUID | stat.S_ISGID):  # chown has just cleared them.
            folder.set_mode(name, mode)


def _remove(tree: Tree, directory: Directory, name: bytes) -> None:
    copyup.copy_directory(tree, directory)
    if name in directory.upper:
        if directory.zipped(name) is not None:
            _add_covered_tombstone(tree, directory, name)
        tree.inodes.pin_open(directory, name)
        folder = directory.open()
        (folder.rmdir if name in directory.children else folder.unlink)(name)
    else:
        _add_tombstone(directory, name)
        with suppress(OSError):  # The entry is gone, whatever becomes of the time.
            directory.open().set_times(b".", None)
    tree.log(journal.REMOVED, directory.join(name))
    tree.drop(directory, name)


def _add_tombstone(directory: Directory, name: bytes) -> None:
    tombstones = directory.layer.tombstones
    tombstones.add(directory.inner_of(name))
    directory.deleted = tombstones.within(directory.inner)


def _add_covered_tombstone(tree: Tree, directory: Directory, name: bytes) -> None:
    """Log a tombstone under an overlay entry, where it shows nothing until that entry goes."""
    layer, child = directory.layer, directory.children.get(name)
    # The copies first: the tombstone will hide their originals.
    layer.sync(child or directory, deep=child is not None)
    _add_tombstone(directory, name)
    tree.log(journal.CHANGED, directory.join(name))
    if child is not None:
        child.hide_zip()
    layer.tombstones.sync()
