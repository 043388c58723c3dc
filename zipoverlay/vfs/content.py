"""Operations on a file's bytes and on an entry's attributes."""

import errno
import os
import stat
import time
from collections.abc import Iterable
from functools import partial

from zipoverlay import system
from zipoverlay.archive import Archive, Entry
from zipoverlay.errors import Pending, os_error
from zipoverlay.overlay import journal
from zipoverlay.overlay.index import Directory
from zipoverlay.overlay.scratch import Scratch
from zipoverlay.vfs import attributes, copyup
from zipoverlay.vfs.attributes import Attributes
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.names import Owner
from zipoverlay.vfs.tree import Tree

#: In place of a time: the present one.
NOW = -(1 << 127)
#: An access and a modification time in nanoseconds. None keeps one, and `NOW` is the present.
Times = tuple[int | None, int | None]


def source(tree: Tree, inode: Inode) -> tuple[Archive, Entry] | None:
    """The zip's entry that holds a file's bytes; None if the overlay holds them."""
    directory = inode.directory
    if directory is None:
        remains = tree.inodes.remains.get(inode)
        return None if isinstance(remains, Attributes) else remains
    if inode.name in directory.upper:
        return None
    return directory.layer.zip, directory.lower[inode.name]


def read(tree: Tree, inode: Inode, offset: int, size: int) -> bytes:
    zipped = source(tree, inode)
    if zipped is None:
        return system.read_at(tree.inodes.descriptor(inode, write=False), size, offset)
    archive, entry = zipped
    if not offset and (whole := archive.read_small_file(entry, size)) is not None:
        return whole
    if archive.is_slow(entry, offset, size):
        raise Pending(partial(archive.read, entry, offset, size), final=True)
    return archive.read(entry, offset, size)


def read_link(directory: Directory, name: bytes) -> bytes:
    kind = attributes.file_type(directory, name)
    if kind != stat.S_IFLNK:
        raise os_error(errno.EINVAL if kind else errno.ENOENT)
    if name in directory.upper:
        return directory.open().read_link(name)
    return directory.layer.zip.read_all(directory.lower[name])


def chunks(directory: Directory, name: bytes) -> Iterable[bytes]:
    """A file's bytes, to be read after the operation, without the lock."""
    if name in directory.upper:
        return system.read_chunks(directory.open_file(name))
    return directory.layer.zip.chunks(directory.lower[name])


def stamp(directory: Directory, name: bytes) -> int:
    """The zip's checksum of a file, or its ctime in the overlay."""
    if name in directory.upper:
        return attributes.lstat(directory, name).st_ctime_ns
    return directory.layer.zip.checksum(directory.lower[name])


def write(tree: Tree, inode: Inode, data: bytes | memoryview, offset: int) -> int:
    """Returns how many bytes were written."""
    fd = writable(tree, inode)
    count = system.write_at(fd, data, offset)
    _written(tree, inode, fd)
    return count


def append(tree: Tree, inode: Inode, data: bytes | memoryview) -> tuple[int, int]:
    """Write at the end, wherever other processes have put it. Returns the count and the new end."""
    fd = writable(tree, inode)
    count = system.append(fd, data)
    return count, _written(tree, inode, fd).st_size


def truncate(tree: Tree, inode: Inode, size: int) -> None:
    if size < 0 or inode.kind != stat.S_IFREG:
        raise os_error(errno.EINVAL)
    if size == 0 and inode.directory is not None and source(tree, inode):
        copyup.replace_file(tree, inode.directory, inode.name, b"")
        tree.inodes.descriptor(inode, write=True)
        return
    fd = writable(tree, inode)
    os.ftruncate(fd, size)
    _written(tree, inode, fd)


def allocate(tree: Tree, inode: Inode, offset: int, length: int) -> None:
    fd = writable(tree, inode)
    system.allocate(fd, offset, length)
    _written(tree, inode, fd)


def writable(tree: Tree, inode: Inode) -> int:
    """A descriptor to change a file through, valid until the operation ends."""
    if tree.read_only:
        raise os_error(errno.EROFS)
    directory = inode.directory
    if directory is None:
        if zipped := source(tree, inode):
            _copy_orphan(tree, inode, *zipped)
    elif inode.name in directory.lower:
        # Also when it is a copy already: the lock keeps `gc` from removing it under the write.
        copyup.copy_file(tree, directory, inode.name)
    else:
        tree.begin_unlocked()
    return tree.inodes.descriptor(inode, write=True)


def sync(tree: Tree, target: Inode | Directory) -> None:
    """Make a file or a directory durable, with the copies and tombstones that it rests on."""
    directory = target if isinstance(target, Directory) else target.directory
    if directory is None or not (directory.live and directory.stored):
        return
    if isinstance(target, Directory):
        directory.synced = False
    sync_names(tree, directory)
    if isinstance(target, Inode) and target.name in directory.upper and target.kind == stat.S_IFREG:
        fd = os.dup(tree.inodes.descriptor(target, write=False))
        raise Pending(partial(_sync_and_close, fd), final=True)


def sync_names(tree: Tree, directory: Directory) -> None:
    """Make durable all that decides which file a name in `directory` leads to."""
    with directory.layer.holding():
        directory.layer.sync(directory)
        directory.layer.tombstones.sync()


def set_attributes(
    tree: Tree,
    target: Inode | Directory,
    mode: int | None = None,
    owner: Owner = None,
    times: Times | None = None,
) -> None:
    """Change any of the mode, the owner (-1 keeps an id) and the times."""
    if isinstance(target, Directory):
        tree.enter(target)
        if target.parent is None and mode is not None and mode & 0o500 != 0o500:
            raise os_error(errno.EPERM)  # Its owner could no longer reach the metadata.
        copyup.copy_directory(tree, target)
        directory, name = (target.parent, target.name) if target.parent else (target, b".")
        tree.log(journal.CHANGED, target.path)
    elif target.directory is None:
        set_on_disk(fd := writable(tree, target), system.file_status(fd), mode, owner, times)
        return
    else:
        directory, name = target.directory, target.name
        copyup.copy_file(tree, directory, name)
        tree.log(journal.CHANGED, directory.join(name))

    folder = directory.open()
    if owner is not None:
        folder.set_owner(name, owner)
    if mode is not None:
        # Restore any modes that a crashed process left widened, or that would later undo this.
        directory.layer.mode_log.restore()
        folder.set_mode(name, mode)
        if isinstance(target, Directory):
            tree.note_mode(target, mode)
    if times == (NOW, NOW):
        folder.set_times(name, None)
    elif times is not None:
        folder.set_times(name, _exact_times(times, folder.lstat(name)))
    if isinstance(target, Inode):
        tree.inodes.note(target, folder.lstat(name))


def set_on_disk(
    file: int | bytes, old: os.stat_result, mode: int | None, owner: Owner, times: Times | None
) -> None:
    """The same for a real file outside the index, whose status is `old`."""
    if owner is not None:
        system.set_owner(file, owner)
    if mode is not None and not stat.S_ISLNK(old.st_mode):
        system.set_mode(file, mode)
    if times is not None:
        system.set_times(file, _exact_times(times, old))


def _exact_times(times: Times, found: os.stat_result) -> tuple[int, int]:
    def pick(wanted: int | None, old: int) -> int:
        return old if wanted is None else time.time_ns() if wanted == NOW else wanted

    return pick(times[0], found.st_atime_ns), pick(times[1], found.st_mtime_ns)


def _written(tree: Tree, inode: Inode, fd: int) -> os.stat_result:
    tree.activity += 1
    found = system.file_status(fd)
    if not found.st_nlink and tree.inodes.is_lost(inode):
        # An error with a file name makes the tree rescan, and run the operation again.
        raise os_error(errno.ENOENT, inode.name)
    tree.inodes.note(inode, found)
    # Only a kernel caches bytes. Library users read them from the disk.
    if inode.directory is not None and tree.servers.any():
        tree.log(journal.WRITTEN, inode.directory.join(inode.name))
    return found


def _sync_and_close(fd: int) -> None:
    try:
        system.sync_files([fd])
    finally:
        os.close(fd)


def _copy_orphan(tree: Tree, inode: Inode, archive: Archive, entry: Entry) -> None:
    """Give a zip's file that was deleted while open a nameless copy to write to."""
    layer = next((each for each in tree.layers.values() if each.archive is archive), None)
    if layer is None:
        raise os_error(errno.ESTALE)

    def adopt(scratch: Scratch) -> None:
        if inode.holds and inode in tree.inodes.remains:
            del tree.inodes.remains[inode]
            tree.inodes.give(inode, scratch.take(), write=True)

    def copy() -> None:
        with tree.run(copyup.open_private_scratch, tree, layer) as scratch:
            copyup.stage(scratch, archive, entry)
            tree.run(adopt, scratch)

    raise Pending(copy)
