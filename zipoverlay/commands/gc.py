"""`gc`: freeing the space of changes that no longer matter."""

import os
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from zipoverlay import system, vfs
from zipoverlay.commands.checkout import Checkout, sync_to_overlay
from zipoverlay.commands.project import find_overlay, find_project
from zipoverlay.commands.wording import Failure, Line, Notice, Report, counted, format_size, near
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history.saving import keep_dropped, save_history
from zipoverlay.history.store import open_history
from zipoverlay.migrations.trash import move_trash_to_history
from zipoverlay.project.locks import exclusive_project_lock
from zipoverlay.server import client
from zipoverlay.yarn.lockfile import read_lockfile
from zipoverlay.yarn.project import Project

_FULL_ACCESS = os.R_OK | os.W_OK | os.X_OK
_UNUSED_SECONDS = 30 * 24 * 3600
_WHY = {
    "orphan": "the project no longer uses it",
    "stale": "its zip has other content now",
    "leftover": "left by an interrupted deletion",
    "copy": "the next run makes it again",
}


def gc(overlay: str | None, *, dry_run: bool, force: bool) -> Report:
    """Reports each step once it is done."""
    project = find_project()
    client.require_uncovered(project)
    overlay = find_overlay(project, overlay)
    if os.path.lexists(overlay) and not (
        os.path.isdir(overlay) and os.access(overlay, _FULL_ACCESS)
    ):
        raise ZipOverlayError(
            f"cannot use the overlay {overlay}: make it a folder that you can write to"
        )
    with suppress(ZipOverlayError):  # On a full disk, this may work once there is room.
        sync_to_overlay(project, overlay)
    with Checkout(project, overlay, read_only=dry_run) as checkout:
        if not dry_run:
            move_trash_to_history(checkout.root, checkout)
            save_history(checkout.root, checkout)
        freed = yield from _collect(checkout, dry_run, force)
        if force and not dry_run:
            with open_history(checkout.root) as history:
                history.forget_ended()

    freed += yield from _drop_copy(project, dry_run)
    if sizes := list(prune_user_cache(dry_run)):
        deleted = "Would delete" if dry_run else "Deleted"
        yield Line(f"{deleted} what was unused for a month in {near(system.cache_folder())}")
    yield Line(f"{'Would free' if dry_run else 'Freed'} {format_size(freed + sum(sizes))}")


def prune_user_cache(dry_run: bool) -> Iterator[int]:
    """Delete old unpacked packages and saved installs of any project, and yield their sizes.

    Each use renews an entry's mtime. Deleting one is safe, even during an install.
    """
    cache = Path(system.cache_folder())
    for entry in (*cache.glob("packages/*"), *cache.glob("installs/*")):
        with suppress(OSError):
            if entry.lstat().st_mtime < time.time() - _UNUSED_SECONDS:
                size = system.tree_size(entry)
                if not dry_run:
                    (system.remove_tree if system.is_real_folder(entry) else os.unlink)(str(entry))
                yield size


def _drop_copy(project: Project, dry_run: bool) -> Generator[Line, None, int]:
    """Returns the bytes that it freed. The copy of an enabled project is always in use."""
    with exclusive_project_lock(project) as unused:
        if (store := projects.view_store(view := str(project.view))) is None:
            return 0
        is_served = not unused or (project.is_enabled() and not project.has_tree)
        # A `run` holds a shared lock on it.
        if is_served or system.is_locked(view) or system.is_worked_in(view):
            size, line = 0, f"Kept the copy in {near(view)}: it is in use"
        else:
            # Its zips are hard links to the cache's, which stay.
            size = system.tree_size(view) - system.tree_size(store.path("zips"))
            verb = "Would delete" if dry_run else "Deleted"
            if not dry_run:
                projects.drop(store)
            line = f"{verb} the copy in {near(view)} ({format_size(size)}): {_WHY['copy']}"
    yield Line(line)
    return size


def _collect(checkout: Checkout, dry_run: bool, force: bool) -> Generator[Line | Notice, None, int]:
    """The overlay's part. Returns the bytes that it freed."""
    manifest, lockfile = checkout.manifest, checkout.root / "yarn.lock"
    locked = lockfile.read_bytes() if lockfile.exists() else None
    stored = set(vfs.stored_archives(checkout.tree))
    unused = stored & checkout.orphans
    if unused and not _covers_install(lockfile, checkout):
        yield Notice(
            f"kept the changes to {counted(len(unused), 'zip')} that may be in use, as "
            "yarn.lock does not match what is installed: run `yarn install`"
        )
        unused.clear()
    for package in checkout.in_use:
        if conflicts := checkout.conflicts(package):
            sides = {package.archive, *(os.fsencode(each.source) for each in conflicts)}
            stored -= sides
            if unused & sides:
                label = package.label
                yield Notice(f"kept the old changes to {label}, which has unresolved conflicts")

    def is_unchanged() -> bool:
        with suppress(ZipOverlayError, OSError):
            now = checkout.project.read_manifest().data, lockfile.read_bytes()
            return now == (manifest.data, locked)
        return False

    freed, has_dropped = 0, False
    for step in vfs.collect(
        checkout.tree,
        unused & stored,
        [name for name in stored if os.path.exists(manifest.archives.get(name, ""))],
        dry_run=dry_run,
        guard=partial(_saving_to_history, checkout, time.time(), force),
        is_still_unused=is_unchanged,
    ):
        if isinstance(step, vfs.Skipped):
            yield Failure(f"left {step.name} as it is: {step.problem}")
        elif isinstance(step, vfs.Tidying):
            freed += step.size
            yield Line(f"{'Would remove' if dry_run else 'Removed'} {_tidied(step)}")
        else:
            freed += step.size
            has_dropped |= step.reason != "leftover"
            what = f"{step.name} from the overlay ({format_size(step.size)}): {_WHY[step.reason]}"
            yield Line(f"{'Would delete' if dry_run else 'Deleted'} {what}")
    if has_dropped and not force:
        yield Line("Edits stay in the history for two weeks: see `zipoverlay restore --list`")
    return freed


def _tidied(step: vfs.Tidying) -> str:
    parts = (
        (step.copies, "unchanged copy", "unchanged copies"),
        (step.tombstones, "needless tombstone", None),
        (step.temporaries, "temporary file", None),
    )
    what = ", ".join(counted(*part) for part in parts if part[0])
    return f"{what} from {step.name} ({format_size(step.size)})"


@contextmanager
def _saving_to_history(
    checkout: Checkout, started: float, force: bool, folder: str
) -> Iterator[None]:
    """Put a layer's edits in the history, or else refuse its removal."""
    with open_history(checkout.root, started) as history:
        if os.path.exists(folder):
            problem = keep_dropped(history, checkout, checkout.at(folder), "gc")
            if problem and not force:
                raise ZipOverlayError(f"{problem}; --force deletes it all the same")
        yield


def _covers_install(lockfile: Path, checkout: Checkout) -> bool:
    """Whether yarn.lock has all that is installed. If not, a zip that it lacks may be in use."""
    locked = {entry.resolution for entry in read_lockfile(lockfile)} if lockfile.exists() else ()
    return bool(locked) and all(each.locator in locked for each in checkout.installed.values())
