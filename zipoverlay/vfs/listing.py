"""A directory's files in bulk: quicker ways for the entries that are as in their zip."""

from collections.abc import Callable, Iterable
from types import MethodType

from zipoverlay.overlay.index import Directory
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.tree import Tree

#: The mode, size, mtime and checksum, and what gives the bytes without the tree's lock.
ZippedFile = tuple[int, int, int, int, Callable[[], Iterable[bytes]]]
#: Holds a file by name. Gives its inode's `id`, its number, mode, size and time; or None.
HoldZipped = Callable[[bytes], tuple[int, int, int, int, int] | None]


def list_zipped(tree: Tree, directory: Directory) -> dict[bytes, ZippedFile]:
    """An operation: the entries that show as the zip has them, but for directories. Holds none."""
    tree.enter(directory)
    names = directory.lower.keys() - directory.children - directory.upper.keys() - directory.deleted
    if not names:
        return {}
    archive = directory.layer.zip
    describe, checksum, read = archive.describe, archive.checksum, archive.chunks
    # A bound method takes a quarter of the memory of a `partial`, and there is one for each file.
    return {
        name: (*describe(entry), checksum(entry), MethodType(read, entry))
        for name, entry in directory.lower.items()
        if name in names
    }


def zipped_files(tree: Tree, directory: Directory, held: dict[int, Inode]) -> HoldZipped | None:
    """A quicker `Inodes.hold` for listing a directory that nobody has changed; None for any other.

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
