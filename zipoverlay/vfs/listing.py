"""A directory's files in bulk, for a client that reads a whole zip once and holds nothing."""

from collections.abc import Callable, Iterable
from functools import partial
from types import MethodType

from zipoverlay.archive import Archive, Entry
from zipoverlay.overlay.index import Directory
from zipoverlay.vfs.tree import Tree

#: The mode, size, mtime and checksum, and what gives the bytes without the tree's lock.
ZippedFile = tuple[int, int, int, int, Callable[[], Iterable[bytes]]]


def list_zipped(tree: Tree, directory: Directory) -> dict[bytes, ZippedFile]:
    """An operation: the entries that show as the zip has them, but for directories."""
    tree.enter(directory)
    names = directory.lower.keys() - directory.children - directory.upper.keys() - directory.deleted
    if not names:
        return {}
    archive = directory.layer.zip
    describe, checksum, read = archive.describe, archive.checksum, partial(_chunks, archive)
    # A bound method takes a quarter of the memory of a `partial`, and there is one for each file.
    return {
        name: (*describe(entry), checksum(entry), MethodType(read, entry))
        for name, entry in directory.lower.items()
        if name in names
    }


def _chunks(archive: Archive, entry: Entry) -> Iterable[bytes]:
    small = archive.read_small_file(entry)
    return archive.chunks(entry) if small is None else (small,)
