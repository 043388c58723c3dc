"""Reading a zip's unchanged files without the tree's lock: the library's fast paths."""

import os
import stat

from zipoverlay.overlay.doorbell import CHANGES
from zipoverlay.overlay.index import Directory, key_of
from zipoverlay.system import stat_result
from zipoverlay.vfs.attributes import path_number
from zipoverlay.vfs.tree import Tree


class LockFreeReader:
    """Each method takes a tree path, and returns None if the answer needs an operation.

    Both spell out the same lookup, because one more call would cost `stat` a tenth of its speed.
    """

    def __init__(self, tree: Tree, device: int) -> None:
        self._tree = tree
        self._device = device
        self._records = tree.index.records
        self._tokens = tree.doorbell.tokens

    def read(self, path: bytes) -> bytes | None:
        parent, _, name = path.rpartition(b"/")
        directory = self._records.get(key_of(parent))
        if (
            directory is None
            or self._tokens[CHANGES] != self._tree.generation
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
            or self._tokens[CHANGES] != self._tree.generation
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
