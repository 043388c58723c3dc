"""`gc`: freeing the space of changes that no longer matter."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from zipoverlay import vfs
from zipoverlay.commands.copies import DroppedCopy, drop_copy
from zipoverlay.commands.project import (
    find_overlay,
    find_project,
    open_tree,
    settled_manifest,
    sync_to_overlay,
)
from zipoverlay.commands.user_cache import PrunedCache, prune
from zipoverlay.commands.wording import Notice, counted
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history.saving import keep_dropped, save_history
from zipoverlay.history.store import open_history
from zipoverlay.migrations.trash import move_trash_to_history
from zipoverlay.packages.orphans import lockfile_covers_install, orphans
from zipoverlay.packages.workset import Workset
from zipoverlay.server import client, mounts
from zipoverlay.vfs import Removal, Skipped, Tidying
from zipoverlay.yarn.project import Project

_FULL_ACCESS = os.R_OK | os.W_OK | os.X_OK


def gc(
    overlay: str | None, *, dry_run: bool, force: bool
) -> Iterator[Removal | Tidying | Skipped | DroppedCopy | PrunedCache | Notice]:
    """Yields each step once it is done."""
    project = find_project()
    client.require_uncovered(project, mounts.listed())
    manifest, overlay = settled_manifest(project), find_overlay(project, overlay)
    if os.path.lexists(overlay) and not (
        os.path.isdir(overlay) and os.access(overlay, _FULL_ACCESS)
    ):
        raise ZipOverlayError(
            f"cannot use the overlay {overlay}: make it a folder that you can write to"
        )
    with suppress(ZipOverlayError):  # On a full disk, this may work once there is room.
        sync_to_overlay(project, overlay)
    with open_tree(manifest, overlay, read_only=dry_run) as tree, Workset(tree) as workset:
        if not dry_run:
            move_trash_to_history(project.root, workset)
            save_history(project.root, workset)
        stored, lockfile = vfs.stored_archives(tree), _lockfile(project)
        unused = set(orphans(manifest, stored))
        if unused and not lockfile_covers_install(manifest):
            yield Notice(
                f"kept the changes to {counted(len(unused), 'zip')} that may be in use, as "
                "yarn.lock does not match what is installed: run `yarn install`"
            )
            unused.clear()
        needed: set[bytes] = set()
        for label, archives in _in_conflict(workset):
            needed |= archives
            if unused & archives:
                yield Notice(f"kept the old changes to {label}, which has unresolved conflicts")

        def is_unchanged() -> bool:
            with suppress(ZipOverlayError):
                now = project.read_manifest().data, _lockfile(project)
                return now == (manifest.data, lockfile)
            return False

        present = [name for name in stored if os.path.exists(manifest.archives.get(name, ""))]
        yield from vfs.collect(
            tree,
            unused - needed,
            set(present) - needed,
            dry_run=dry_run,
            guard=partial(_saving_to_history, project, workset, time.time(), force),
            is_still_unused=is_unchanged,
        )
        if force and not dry_run:
            with open_history(project.root) as history:
                history.forget_ended()
    if dropped := drop_copy(project, dry_run=dry_run):
        yield dropped
    if (pruned := prune(dry_run=dry_run)).entries:
        yield pruned


@contextmanager
def _saving_to_history(
    project: Project, workset: Workset, started: float, force: bool, folder: str
) -> Iterator[None]:
    """Put a layer's edits in the history, or else refuse its removal."""
    with open_history(project.root, started) as history:
        if os.path.exists(folder):
            problem = keep_dropped(history, workset, workset.stored_at(folder), "gc")
            if problem and not force:
                raise ZipOverlayError(f"{problem}; --force deletes it all the same")
        yield


def _lockfile(project: Project) -> bytes | None:
    with suppress(OSError):
        return (project.root / "yarn.lock").read_bytes()
    return None


def _in_conflict(workset: Workset) -> Iterator[tuple[str, set[bytes]]]:
    """Each package with unresolved conflicts, and the layers that hold their two sides."""
    for package in workset.in_use:
        if conflicts := workset.conflicts(package):
            yield package.label, {package.archive, *(os.fsencode(c.source) for c in conflicts)}
