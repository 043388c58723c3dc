"""Questions about one layer of a tree, for those who report its changes."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from zipoverlay.archive import Archive
from zipoverlay.vfs import content, paths
from zipoverlay.vfs.changes import EntryChange, layer_changes
from zipoverlay.vfs.nodes import read_chunks
from zipoverlay.vfs.stored import looks_stale
from zipoverlay.vfs.tree import Tree


def layer_folder(tree: Tree, archive: bytes) -> str:
    """Where the layer's changes are kept, whether or not there are any."""
    return tree.store.folder(archive)


def layer_zip(tree: Tree, archive: bytes) -> Archive:
    return tree.run(tree.root, archive).layer.zip


def require_known_format(tree: Tree, archive: bytes) -> None:
    """Raises `StorageError` for a layer that a newer zipoverlay wrote."""
    tree.run(lambda: tree.layer(archive).metadata.require_known_format())


def applied_changes(tree: Tree, archive: bytes, zip_path: str) -> list[EntryChange] | None:
    """Like `layer_changes`, but None if the changes were made to other content than the zip's."""
    # Loading a stale layer would warn of what the caller is about to report.
    if not tree.layer(archive).root.live and looks_stale(layer_folder(tree, archive), zip_path):
        return None
    changes = layer_changes(tree, archive)
    return None if tree.layers[archive].stale else changes


def shows_directory(tree: Tree, path: bytes) -> bool:
    """Whether a tree path in a loaded layer is a directory. Follows no symlink."""
    return tree.run(tree.index.find, path) is not None


def is_known_path(tree: Tree, archive: bytes, inner: bytes) -> bool:
    """Whether the overlay or the zip has this path."""
    if os.path.lexists(tree.store.folder(archive + b"/" + inner)):
        return True
    with suppress(OSError):
        return tree.run(tree.root, archive).layer.has_original(inner)
    return False


def changed_content(tree: Tree, archive: bytes, change: EntryChange) -> Iterator[bytes]:
    """The bytes of an added or modified file, whatever its mode, or a symlink's target."""
    path = archive + b"/" + change.path
    if stat.S_ISLNK(change.new_mode):
        yield tree.run(lambda: content.read_link(*paths.resolve(tree, path, follow=False)))
    else:
        yield from read_chunks(tree.run(_open, tree, path))


def _open(tree: Tree, path: bytes) -> int:
    parent, _, name = path.rpartition(b"/")
    directory = tree.index.find(parent) or paths.directory_at(tree, parent)
    return directory.open_file(name)
