"""Taking back the removals of a recursive delete, once it turns out to delete a whole package.

That is no edit. But a mount hears of it file by file, and only the last removal tells.
"""

import os
import stat
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from zipoverlay.overlay.index import Directory
from zipoverlay.vfs import names, paths
from zipoverlay.vfs.reset import reset_paths
from zipoverlay.vfs.tree import Tree

# Edits are few and small. Anything past these limits is a tool's output, and stays deleted.
_MOST_FILES = 200
_MOST_BYTES = 32 << 20


class _SavedFile(NamedTuple):
    path: bytes
    content: bytes
    mode: int
    mtime_ns: int


class UndoLog:
    """One process's removals, in memory."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        #: By layer: the removed paths in it, and the content of those that were in the overlay.
        self._removed: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self._saved: defaultdict[bytes, list[_SavedFile]] = defaultdict(list)
        self._bytes_left = _MOST_BYTES

    @property
    def layers(self) -> list[bytes]:
        return list(self._removed)

    def note(self, directory: Directory, name: bytes) -> None:
        """Call this in the operation that is about to remove the entry."""
        layer, path = directory.layer.name, directory.join(name)
        self._removed[layer].append(path[len(layer) + 1 :])
        saved = self._saved[layer]
        is_edit = directory.upper.get(name) == stat.S_IFREG and b"/.cache/" not in path
        if not is_edit or len(saved) >= _MOST_FILES:
            return
        with suppress(OSError), open(self._tree.store.folder(path), "rb") as file:
            found = os.fstat(file.fileno())
            if found.st_size <= self._bytes_left:
                self._bytes_left -= found.st_size
                saved.append(_SavedFile(path, file.read(), found.st_mode, found.st_mtime_ns))

    def undo(self, layer: bytes) -> None:
        """Call this without the tree's lock. The observer hears of all that comes back."""
        if removed := self._removed.pop(layer, None):
            reset_paths(self._tree, layer, removed)
        for file in self._saved.pop(layer, ()):
            self._tree.run(self._store, file)

    def _store(self, file: _SavedFile) -> None:
        tree, (folder, _, name) = self._tree, file.path.rpartition(b"/")
        while (directory := paths.find_directory(tree, folder)) is None:
            paths.make_next_directory(tree, folder)
        names.store_file(tree, directory, name, file.content, file.mode, file.mtime_ns)
        tree.observer.entry_changed(directory, name)
