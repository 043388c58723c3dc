"""A layer's folder as a whole, whether or not its zip is still there."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TypeVar

from zipoverlay.overlay import journal, trash
from zipoverlay.vfs import rescan
from zipoverlay.vfs.catalog import is_archive_name
from zipoverlay.vfs.tree import Tree

T = TypeVar("T")


def stored_archives(tree: Tree) -> list[bytes]:
    """The archives that have a folder in the overlay."""
    names = (os.fsencode(os.path.basename(path)) for path in trash.subfolders(tree.store.root))
    return [name for name in names if is_archive_name(name)]


def take_out(tree: Tree, name: bytes, move: Callable[[str], T]) -> T:
    """Have `move` take a layer's folder out of the overlay, with every writer kept away."""

    def operation() -> T:
        layer = tree.layer(name)
        tree.lock_layers([layer], create=False)
        tree.replay.run(to_write=True)
        layer.metadata.require_known_format()
        tree.announce(journal.REWORKED, name)
        result = move(tree.store.folder(name))
        tree.store.forget()
        if layer.root.live:
            rescan.refresh_layer(tree, layer)
        return result

    return tree.run(operation)
