"""The two versions of each changed file, and the diff between them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from zipoverlay.archive import Archive
from zipoverlay.packages.edits import Edits
from zipoverlay.patching import gitdiff
from zipoverlay.patching.gitdiff import Blob, Piece
from zipoverlay.patching.linediff import Hunk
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
    old = blob_at(edits.zip, change.path) if change.old_mode else None
    new = Blob(change.new_mode, change.size, partial(edits.read, change))
    return old, new if change.has_content else None


def blob_at(archive: Archive, path: bytes) -> Blob | None:
    """None unless the zip has a file or a symlink there."""
    if (entry := archive.find(path)) is None or path in archive.directories:
        return None
    mode, size, _ = archive.describe(entry)
    return Blob(mode, size, partial(archive.chunks, entry))
