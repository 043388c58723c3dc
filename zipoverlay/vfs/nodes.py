"""Operations for a client that goes from node to node and never names a path: the view."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from zipoverlay import system
from zipoverlay.errors import os_error
from zipoverlay.overlay import journal
from zipoverlay.overlay.index import Directory
from zipoverlay.overlay.scratch import Scratch
from zipoverlay.vfs import attributes, content, copyup, names, paths, rescan
from zipoverlay.vfs.attributes import Attributes
from zipoverlay.vfs.control import Pending
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.tree import Tree

#: Holds a file by name. Gives its inode's `id`, its number, mode, size and time; or None.
HoldZipped = Callable[[bytes], tuple[int, int, int, int, int] | None]

#: A file's bytes, or a function that gives them in chunks.
Content = bytes | Callable[[], Iterable[bytes]]

_CHUNK_SIZE = 1 << 20


def file_names(tree: Tree, inode: Inode) -> Iterable[tuple[Directory, bytes]]:
    """The names of a file that have been looked up."""
    return tree.inodes.names(inode)


def find_directory(tree: Tree, path: bytes) -> Directory | None:
    """None if there is none at `path`. A missing zip is an error instead: it may yet arrive."""
    try:
        return paths.directory_at(tree, path)
    except (FileNotFoundError, NotADirectoryError):
        if not tree.layer(path.partition(b"/")[0]).root.live:
            raise
        return None


def make_next_directory(tree: Tree, path: bytes) -> None:
    """Make the first missing directory on the way to `path`, and tell the observer."""
    layer, *steps = path.split(b"/")
    directory = tree.root(layer)
    for step in steps:
        if step not in directory.children:
            names.mkdir(tree, directory, step, 0o755)
            tree.observer.entry_changed(directory, step)
            return
        directory = directory.children[step]


def hold_file(tree: Tree, directory: Directory, name: bytes) -> tuple[Inode, Attributes] | None:
    """Take a hold on an entry that is not a directory; None if the name is free."""
    return tree.inodes.hold(directory, name) if directory.has(name) else None


def release_file(tree: Tree, inode: Inode, count: int) -> bool:
    """Returns whether those were the last holds."""
    tree.inodes.release(inode, count)
    return inode.holds <= 0


def zipped_files(tree: Tree, directory: Directory, held: dict[int, Inode]) -> HoldZipped | None:
    """A quicker `hold_file` for listing a directory that nobody has changed; None for any other.

    It adds each inode to `held`, by its `id`. It is valid until the operation ends.
    """
    if not directory.is_untouched():
        return None
    entries, folders = directory.lower, directory.children
    describe, hold_zipped = directory.layer.zip.describe, tree.inodes.hold_zipped

    def hold(name: bytes) -> tuple[int, int, int, int, int] | None:
        entry = entries.get(name)
        if entry is None or name in folders:
            return None
        mode, size, time = describe(entry)
        inode = hold_zipped(directory, name, mode)
        held[key := id(inode)] = inode
        return key, inode.number, mode, size, time

    return hold


def describe_file(tree: Tree, inode: Inode) -> Attributes:
    return tree.inodes.describe(inode)


def describe_generated(tree: Tree, number: int, mode: int, size: int = 4096) -> Attributes:
    return attributes.generated(tree.store, number, mode, size)


def link_target(inode: Inode) -> bytes:
    return content.read_link(*_name_of(inode))


def content_stamp(inode: Inode) -> int:
    """The zip's checksum of a file, or its ctime in the overlay."""
    directory, name = _name_of(inode)
    if name in directory.upper:
        return attributes.lstat(directory, name).st_ctime_ns
    return directory.layer.zip.checksum(directory.lower[name])


def open_content(inode: Inode) -> Iterable[bytes]:
    """A file's bytes, to be read after the operation, without the lock. It needs no hold."""
    directory, name = _name_of(inode)
    if name in directory.upper:
        return read_chunks(directory.open_file(name))
    archive, entry = directory.layer.zip, directory.lower[name]
    if archive.describe(entry)[1] <= _CHUNK_SIZE:
        return map(archive.read_all, (entry,))
    return archive.chunks(entry)


def read_chunks(file: int | bytes) -> Iterator[bytes]:
    """The content of a file on disk. A descriptor is closed afterwards."""
    fd = file if isinstance(file, int) else system.open_for_reading(file)
    with open(fd, "rb", buffering=0) as opened:
        while chunk := opened.read(_CHUNK_SIZE):
            yield chunk


def store_file(
    tree: Tree, directory: Directory, name: bytes, data: Content, mode: int, time: int | None
) -> None:
    """Make a file with its content in one step, in place of any entry but a directory."""

    def check() -> None:
        if name in directory.children:
            raise os_error(errno.EISDIR)
        if not (directory.live and directory.has(name)):
            names.require_vacant(tree, directory, name)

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
        tree.inodes.orphan(directory, name, directory.zipped(name))
        directory.upper[name], directory.synced = stat.S_IFREG, False
        tree.log(journal.CHANGED, directory.join(name))

    def store_unlocked() -> None:
        with tree.run(copyup.open_private_scratch, tree, directory.layer) as scratch:
            tree.run(install, scratch, stage(scratch))

    check()
    if not isinstance(data, bytes):
        raise Pending(store_unlocked, final=True)
    copyup.copy_directory(tree, directory)
    with Scratch(directory.layer.metadata) as scratch:
        install(scratch, stage(scratch))


def check_archives(tree: Tree) -> None:
    """Unload the zips that were replaced or removed."""
    for layer in list(tree.layers.values()):
        rescan.check_archive(tree, layer)


def overlay_disk(tree: Tree) -> os.statvfs_result:
    """The disk that takes the changes, also before the overlay folder exists."""
    folder = tree.store.root
    while True:
        with suppress(FileNotFoundError, NotADirectoryError):
            return system.disk_status(folder)
        folder = os.path.dirname(folder)


def _name_of(inode: Inode) -> tuple[Directory, bytes]:
    if inode.directory is None or not inode.directory.has(inode.name):
        raise os_error(errno.ESTALE)
    return inode.directory, inode.name
