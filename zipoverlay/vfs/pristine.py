"""Quicker ways to the entries that are as in their zip: in bulk, or without the tree's lock."""

import os
import stat
from collections.abc import Callable, Iterable
from types import MethodType

from zipoverlay.overlay.doorbell import CHANGES
from zipoverlay.overlay.index import Directory, key_of
from zipoverlay.system import stat_result
from zipoverlay.vfs.attributes import path_number
from zipoverlay.vfs.inodes import KINDS, Inode
from zipoverlay.vfs.tree import Tree

#: The mode, size, mtime and checksum, and what gives the bytes without the tree's lock.
ZippedFile = tuple[int, int, int, int, Callable[[], Iterable[bytes]]]
#: Holds a file by name, and gives its id, inode number, mode, size and time; or None. With an id
#: of 0 it took no hold, and only the number and the file's type count.
FastLookup = Callable[[bytes], tuple[int, int, int, int, int] | None]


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


def hold_zipped(tree: Tree, directory: Directory, held: dict[int, Inode]) -> FastLookup | None:
    """A quicker `Inodes.hold` for listing a directory that nobody has changed; None for any other.

    It adds each inode to `held`, by its `id`. It is valid until the operation ends.
    """
    entries, folders, prefix = directory.lower, directory.children, directory.join(b"")
    if not directory.is_untouched() or len(entries) == len(folders):
        return None
    describe, named = directory.layer.zip.describe, tree.inodes.named.setdefault(directory, {})

    def hold(name: bytes) -> tuple[int, int, int, int, int] | None:
        entry = entries.get(name)
        if entry is None or name in folders:
            return None
        mode, size, time = describe(entry)
        inode = named.get(name)
        if inode is None:
            number = path_number(prefix + name)
            inode = named[name] = Inode(directory, name, KINDS[mode >> 12], number)
        inode.holds += 1
        held[key := id(inode)] = inode
        return key, inode.number, mode, size, time

    return hold


class LockFreeReader:
    """For the library. A method takes a tree path, and gives None if it takes an operation.

    Both spell out the same lookup, because one more call would cost `stat` a tenth of its speed.
    """

    def __init__(self, tree: Tree, device: int) -> None:
        self._tree = tree
        self._device = device
        self._records = tree.index.records
        self._bells = tree.bells

    def read(self, path: bytes) -> bytes | None:
        parent, _, name = path.rpartition(b"/")
        directory = self._records.get(key_of(parent))
        if (
            directory is None
            or self._bells[CHANGES] != self._tree.generation
            or name in directory.upper
            or name in directory.deleted
            or self._tree.unsearchable
        ):
            return None
        archive, entry = directory.archive, directory.lower.get(name)
        if entry is None or archive is None or archive is not directory.archive:
            return None
        return archive.read_small_file(entry)

    def stat(self, path: bytes) -> os.stat_result | None:
        parent, _, name = path.rpartition(b"/")
        directory = self._records.get(key_of(parent))
        if (
            directory is None
            or self._bells[CHANGES] != self._tree.generation
            or name in directory.upper
            or name in directory.deleted
            or self._tree.unsearchable
        ):
            return None
        known = directory.stats.get(name) if directory.stats else None
        return known or self._first_stat(directory, name, path)

    def _first_stat(self, directory: Directory, name: bytes, path: bytes) -> os.stat_result | None:
        stats = directory.stats
        if stats is None:
            stats = directory.stats = {}
        archive, entry = directory.archive, directory.lower.get(name)
        if entry is None or archive is None or archive is not directory.archive:
            return None
        mode, size, time = archive.describe(entry)
        if not stat.S_ISREG(mode):
            return None
        head = mode, path_number(path), self._device, 1, self._tree.uid, self._tree.gid, size
        result = stats[name] = stat_result(head, time, time, time, size + 511 >> 9, 0)
        return result
