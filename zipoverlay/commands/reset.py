"""`reset`: dropping changes. A `ResetPlan` comes first, so that the user can be asked."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from zipoverlay import system, vfs
from zipoverlay.commands import tool_folders
from zipoverlay.commands.project import Progress, no_progress, open_workset
from zipoverlay.commands.reapplying.writing import revert
from zipoverlay.commands.selection import package_paths
from zipoverlay.commands.wording import Notice
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history.saving import keep_dropped
from zipoverlay.history.store import open_history
from zipoverlay.packages.changes import PackageChanges, Survey, describe
from zipoverlay.packages.edits import Edits, is_selected
from zipoverlay.packages.generated import generated
from zipoverlay.packages.lookup import (
    NotZipped,
    PackageError,
    PackageRef,
    UnknownPackage,
    answers_to,
)
from zipoverlay.packages.notes import clear_conflicts, read_notes
from zipoverlay.packages.records import read_build_record
from zipoverlay.packages.workset import Stored, Workset
from zipoverlay.vfs import Tree
from zipoverlay.yarn.project import Project


class Drop(NamedTuple):
    """Some changes, and the call that drops them."""

    changes: PackageChanges
    run: Callable[[], None]
    stored: Stored | None = None
    """Where they are, unless they are a tool's own folder."""
    paths: frozenset[bytes] | None = None
    """The paths in the archive that are reset. None for all."""


class ResetPlan(NamedTuple):
    root: Path
    workset: Workset
    drops: list[Drop]
    notices: list[Notice]

    def carry_out(self, progress: Progress = no_progress) -> tuple[list[Drop], list[Notice]]:
        """What was dropped, and the problems. One failure does not stop the rest."""
        done, problems, started = [], [], time.time()
        for drop in progress(self.drops, "Resetting"):
            label = drop.changes.label
            with open_history(self.root, started) as history:
                if drop.stored and (
                    why := keep_dropped(history, self.workset, drop.stored, "reset", drop.paths)
                ):
                    problems.append(Notice(f"`restore` cannot undo all of this for {label}: {why}"))
                try:
                    drop.run()
                    done.append(drop)
                except FileNotFoundError:  # Another command was quicker.
                    done.append(drop)
                except OSError as error:
                    problems.append(Notice(f"cannot reset {label}: {error}"))
        return done, problems


@contextmanager
def plan_reset(
    overlay: str | None,
    spec: str | None,
    paths: Sequence[str],
    *,
    dry_run: bool,
    progress: Progress = no_progress,
) -> Iterator[ResetPlan]:
    """Without `spec`, the plan covers every package. Carry it out inside the `with` block."""
    with open_workset(overlay, read_only=dry_run) as (project, workset):
        tree, survey = workset.tree, Survey(workset, carried=True)
        folders = tool_folders.list_tool_folders(project, tree.overlay)
        plan = partial(ResetPlan, project.root, workset)
        if spec is None:
            shown = partial(progress, label="Comparing")
            found = survey.of(vfs.stored_archives(tree), shown, unplugged=True)
            stored = [_tool_folder(each) for each in folders if each.in_overlay]
            yield plan([*(_whole(workset, each) for each in found), *stored], [])
        elif not paths and (named := tool_folders.named_by(project, folders, spec)):
            yield plan([_tool_folder(each) for each in named], [])
        else:
            yield plan(*_named(project, workset, survey, spec, paths))
        if not dry_run and not paths:
            _drop_unchanged(tree, survey, spec)


def _drop_unchanged(tree: Tree, survey: Survey, spec: str | None) -> None:
    """Copies that differ only in their times are listed as no change, and go too."""
    with suppress(PackageError, FileNotFoundError):
        for archive in [survey.packages.find(spec).archive] if spec else vfs.stored_archives(tree):
            if archive in vfs.stored_archives(tree):
                found = survey.of_layer(archive)
                is_built = bool(read_build_record(found.location)) and found.applies
                if not (found.files or is_built) and found.reason != "unreadable":
                    vfs.reset_layer(tree, archive)


def _named(
    project: Project, workset: Workset, survey: Survey, spec: str, paths: Sequence[str]
) -> tuple[list[Drop], list[Notice]]:
    tree, package, failure = workset.tree, None, None
    try:
        package = workset.find(spec)
    except (UnknownPackage, NotZipped) as error:
        failure = error
    if package is not None and package.unplugged is not None:
        drops = _at_paths(project, workset, package, paths)
        if drops or paths:
            return drops, []
    # A zip's name starts with its package's, which spares comparing all the other packages.
    starts = (package.archive, os.fsencode(package.name.replace("/", "-"))) if package else b""
    found = survey.of([each for each in vfs.stored_archives(tree) if each.startswith(starts)])
    archive = os.fsdecode(package.archive) if package else None
    own = [each for each in found if each.archive == archive]
    others = (each for each in found if each not in own)
    namesakes = [c for c in others if answers_to(workset.stored_at(c.location).package, spec)]
    # The changes in use come first, so that a bare name never drops older changes too.
    chosen = [each for each in own if each.reason != "set-aside"] or own
    if not chosen and not (package and paths):
        chosen = [each for each in namesakes if not each.applies]
    if len({each.archive for each in chosen}) > 1:
        choices = " or ".join(sorted({system.quote(each.label) for each in chosen}))
        raise PackageError(f"{spec} is ambiguous: name {choices}")
    if failure and not chosen:
        raise failure
    notices = []
    for other in (each for each in (*own, *namesakes) if each not in chosen and not paths):
        what = "has changes of its own" if other.applies else "has changes that no longer apply"
        notices.append(Notice(f"{other.label} {what}, which stay: see `zipoverlay status`"))
    if not paths:
        return [_whole(workset, each) for each in chosen], notices
    if chosen and not chosen[0].applies:
        raise ZipOverlayError(
            f"the changes to {chosen[0].label} do not apply ({chosen[0].explanation}), so they can "
            "only go as a whole: leave out PATH"
        )
    assert package is not None
    return _at_paths(project, workset, package, paths), notices


def _whole(workset: Workset, changes: PackageChanges) -> Drop:
    tree = workset.tree
    if changes.unplugged:
        (package,) = (each for each in workset.in_use if each.unplugged == changes.path)
        return _part(workset, workset.require_edits(package), [])
    stored = workset.stored_at(changes.location)
    if changes.reason == "set-aside":
        return Drop(changes, partial(vfs.drop_set_aside, tree.overlay, stored.folder), stored)
    if changes.applies and read_build_record(stored.folder):
        return _part(workset, workset.require_edits(stored.package), [])
    return Drop(changes, partial(vfs.reset_layer, tree, stored.package.archive), stored)


def _tool_folder(folder: tool_folders.ToolFolder) -> Drop:
    changes = PackageChanges(folder.path, None, folder.path, "", "", folder.location, ())
    return Drop(changes, partial(tool_folders.drop, folder))


def _at_paths(
    project: Project, workset: Workset, package: PackageRef, given: Sequence[str]
) -> list[Drop]:
    edits = workset.require_edits(package)
    drop = _part(workset, edits, _known_paths(project, workset.tree, edits, given))
    return [drop] if drop.changes.files or drop.changes.conflicts else []


def _part(workset: Workset, edits: Edits, paths: list[bytes]) -> Drop:
    """The changes at `paths` or, with none, all but the build output."""
    tree, package, changes = workset.tree, edits.package, _selected(edits, paths)
    found = describe(edits, changes)
    conflicts = tuple(c for c in found.conflicts if is_selected(package.inner(c.path), paths))

    def drop() -> None:
        clear_conflicts(tree, edits, paths)
        if package.unplugged:
            revert(edits, changes)
        elif paths and not edits.build_output:
            vfs.reset_paths(tree, package.archive, paths)
        else:
            _reset_one_by_one(workset, package, paths)
        if not paths:
            Path(vfs.notes_path(edits.folder)).unlink(missing_ok=True)

    gone = frozenset(each.path for each in changes)
    return Drop(replace(found, conflicts=conflicts), drop, Stored(package, edits.folder), gone)


def _selected(edits: Edits, paths: list[bytes]) -> list[vfs.EntryChange]:
    """Also a file in the way of a path. Build output must be named: Yarn would not redo it."""
    above = {
        folder
        for path in paths
        if edits.zip.find(path) is not None
        for folder in vfs.ancestors(path)
    }
    return [
        change
        for change in edits.changes
        if is_selected(change.path, paths)
        or (change.path in above and change.kind == "added" and not change.is_directory)
        if change.path not in edits.build_output or not generated(edits, change, paths)
    ]


def _reset_one_by_one(workset: Workset, package: PackageRef, paths: list[bytes]) -> None:
    """Each round can leave added folders empty, which the next one drops."""
    done: set[bytes] = set()
    while True:
        changes = _selected(workset.require_edits(package), paths)
        if not (gone := {each.path for each in changes if is_selected(each.path, paths)} - done):
            return
        vfs.reset_paths(workset.tree, package.archive, gone)
        done |= gone


def _known_paths(project: Project, tree: Tree, edits: Edits, given: Sequence[str]) -> list[bytes]:
    package = edits.package
    paths = package_paths(project, tree, package, given)
    conflicts = [package.inner(each.path) for each in read_notes(edits.folder).conflicts]
    for typed, path in zip(given, paths, strict=True):
        on_disk = (
            package.on_disk(path) if package.unplugged else Path(edits.folder, os.fsdecode(path))
        )
        if not (os.path.lexists(on_disk) or edits.zip.find(path) is not None or path in conflicts):
            raise ZipOverlayError(
                f"{package.label} has no {typed}, and neither has its zip: "
                "`zipoverlay status` lists what can be reset"
            )
    return paths
