"""`gc`: freeing the space of changes that no longer matter."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from zipoverlay import vfs
from zipoverlay.commands.copies import DroppedCopy, drop_copy
from zipoverlay.commands.project import find_overlay, find_project, open_tree
from zipoverlay.commands.tool_folders import unused_layers
from zipoverlay.errors import ZipOverlayError
from zipoverlay.library import copies
from zipoverlay.packages.orphans import orphans
from zipoverlay.server import client, mounts
from zipoverlay.vfs import Removal, Skipped, Tidying

__all__ = ["DroppedCopy", "Removal", "Skipped", "Tidying", "gc"]

_FULL_ACCESS = os.R_OK | os.W_OK | os.X_OK


def gc(
    overlay: str | None, *, dry_run: bool, force: bool
) -> Iterator[Removal | Tidying | Skipped | DroppedCopy]:
    """Yields each step once it is done."""
    project = find_project()
    client.require_uncovered(project, mounts.listed())
    manifest, overlay = project.read_manifest(), find_overlay(project, overlay)
    if os.path.lexists(overlay) and not (
        os.path.isdir(overlay) and os.access(overlay, _FULL_ACCESS)
    ):
        raise ZipOverlayError(
            f"cannot use the overlay {overlay}: make it a folder that you can write to"
        )
    with suppress(ZipOverlayError):  # On a full disk, this may work once there is room.
        copies.take_in(project, overlay)
    with open_tree(manifest, overlay, read_only=dry_run) as tree:
        stored = vfs.stored_archives(tree)
        present = [name for name in stored if os.path.exists(manifest.archives.get(name, ""))]
        unused = {*orphans(manifest, stored), *unused_layers(project, overlay)}
        yield from vfs.collect(tree, unused, present, dry_run=dry_run, force=force)
    if dropped := drop_copy(project, dry_run=dry_run):
        yield dropped
