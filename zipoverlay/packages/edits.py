"""How one package differs from its zip, with the content of both sides."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from zipoverlay import vfs
from zipoverlay.archive import Archive
from zipoverlay.packages.lookup import PackageRef


@dataclass(frozen=True)
class Edits:
    """What `status`, `diff` and `patch` work from. Paths are those of the archive."""

    package: PackageRef
    zip: Archive
    changes: list[vfs.EntryChange]
    read: Callable[[vfs.EntryChange], Iterable[bytes]]
    """The new content of a file, or target of a symlink."""
    has_directory: Callable[[bytes], bool]
    """Whether the edited package has a directory at this path."""


def overlay_edits(tree: vfs.Tree, package: PackageRef) -> Edits | None:
    """None if the overlay's changes were made to other content than the zip now has."""
    archive = package.archive
    changes = vfs.applied_changes(tree, archive, tree.catalog.locate(archive) or "")
    if changes is None:
        return None
    return Edits(
        package,
        vfs.layer_zip(tree, archive),
        changes,
        partial(vfs.changed_content, tree, archive),
        lambda path: vfs.shows_directory(tree, archive + b"/" + path),
    )
