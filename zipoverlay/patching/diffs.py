"""The two versions of each changed file, and the diff between them."""

from __future__ import annotations

import stat
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from zipoverlay.archive import Archive, Entry
from zipoverlay.packages.edits import Edits
from zipoverlay.patching import gitdiff
from zipoverlay.patching.gitdiff import Blob, Hunk, Piece
from zipoverlay.vfs import EntryChange


@dataclass(frozen=True)
class FileDiff:
    path: bytes
    old: Blob | None
    new: Blob | None
    hunks: list[Hunk] | None
    """None for a binary file."""

    @property
    def quoted_name(self) -> str:
        return gitdiff.quote(self.path).decode()

    def count(self, role: gitdiff.Role) -> int:
        parts = (part for hunk in self.hunks or () for part in hunk.parts)
        return sum(len(lines) for found, lines in parts if found == role)

    def pieces(self) -> Iterator[Piece]:
        return gitdiff.format_file(self.path, self.old, self.new, self.hunks)


def file_diffs(edits: Edits, change: EntryChange, path: bytes) -> list[FileDiff]:
    """A change as git shows it, under the name `path`.

    There is nothing to show of a directory, a special file, or permissions other than the
    executable bit. A file that became a symlink, or the reverse, is deleted and added.
    """
    old, new = versions(edits, change)
    _ = new and new.id  # All of it is read now, for a caller that has to expect it to be gone.
    if old and new and not change.content_changed:
        return [FileDiff(path, old, new, [])] if old.mode != new.mode else []
    pairs = (
        [(old, None), (None, new)] if old and new and old.is_link != new.is_link else [(old, new)]
    )
    return [FileDiff(path, *pair, gitdiff.compare(*pair)) for pair in pairs if any(pair)]


def versions(edits: Edits, change: EntryChange) -> tuple[Blob | None, Blob | None]:
    """The zip's and the edited one. Each is None unless it is a file or a symlink."""
    old = None if change.entry is None else zipped_blob(edits.zip, change.entry)
    if not _has_content(change.new_mode):
        return old, None
    return old, Blob(change.new_mode, change.size, partial(edits.read, change))


def blob_at(archive: Archive, path: bytes) -> Blob | None:
    parent, _, name = path.rpartition(b"/")
    entry = archive.directories.get(parent, {}).get(name)
    return None if entry is None else zipped_blob(archive, entry)


def zipped_blob(archive: Archive, entry: Entry) -> Blob | None:
    mode, size, _ = archive.describe(entry)
    return Blob(mode, size, partial(archive.chunks, entry)) if _has_content(mode) else None


def _has_content(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)
