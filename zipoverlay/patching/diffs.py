"""The two versions of each changed file, and the diff between them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from zipoverlay.archive import Archive, Entry
from zipoverlay.patching import gitdiff
from zipoverlay.patching.gitdiff import Blob, Hunk, Piece
from zipoverlay.vfs import content, paths
from zipoverlay.vfs.changes import EntryChange
from zipoverlay.vfs.tree import Tree

_CHUNK = 1 << 20


@dataclass(frozen=True)
class FileDiff:
    path: bytes
    old: Blob | None
    new: Blob | None
    hunks: list[Hunk] | None
    """None for a binary file."""

    def count(self, role: gitdiff.Role) -> int:
        parts = (part for hunk in self.hunks or () for part in hunk.parts)
        return sum(len(lines) for found, lines in parts if found == role)

    def pieces(self) -> Iterator[Piece]:
        return gitdiff.format_file(self.path, self.old, self.new, self.hunks)


def file_diffs(tree: Tree, archive: bytes, change: EntryChange, path: bytes) -> list[FileDiff]:
    """A change as git shows it, under the name `path`.

    There is nothing to show of a directory, a special file, or permissions other than the
    executable bit. A file that became a symlink, or the reverse, is deleted and added.
    """
    old, new = versions(tree, archive, change)
    if old and new and not change.content_changed:
        return [FileDiff(path, old, new, [])] if old.mode != new.mode else []
    pairs = (
        [(old, None), (None, new)] if old and new and old.is_link != new.is_link else [(old, new)]
    )
    return [FileDiff(path, *pair, gitdiff.compare(*pair)) for pair in pairs if any(pair)]


def versions(tree: Tree, archive: bytes, change: EntryChange) -> tuple[Blob | None, Blob | None]:
    """The zip's and the overlay's. Each is None unless it is a file or a symlink."""
    old = None if change.entry is None else zipped_blob(tree.layers[archive].zip, change.entry)
    if not _has_content(change.new_mode):
        return old, None
    chunks = partial(_overlay_chunks, tree, archive + b"/" + change.path, change.new_mode)
    return old, Blob(change.new_mode, change.size, chunks)


def zipped_blob(archive: Archive, entry: Entry) -> Blob | None:
    mode, size, _ = archive.describe(entry)
    return Blob(mode, size, partial(archive.chunks, entry)) if _has_content(mode) else None


def _has_content(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)


def _overlay_chunks(tree: Tree, path: bytes, mode: int) -> Iterator[bytes]:
    if stat.S_ISLNK(mode):
        yield tree.run(lambda: content.read_link(tree, *paths.resolve(tree, path, follow=False)))
        return
    with open(tree.run(_open, tree, path), "rb") as file:
        yield from iter(partial(file.read, _CHUNK), b"")


def _open(tree: Tree, path: bytes) -> int:
    parent, _, name = path.rpartition(b"/")
    directory = tree.index.find(parent) or paths.directory_at(tree, parent)
    return tree.retry_with_access(
        directory, name, partial(tree.store.open, parent, name, os.O_RDONLY)
    )
