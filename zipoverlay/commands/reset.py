"""`reset`: dropping changes. A `Plan` comes first, so that the user can be asked."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from zipoverlay import vfs
from zipoverlay.commands import tool_folders
from zipoverlay.commands.project import Progress, no_progress, open_project
from zipoverlay.commands.selection import is_selected, package_paths
from zipoverlay.commands.wording import Notice
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.changes import PackageChanges, Survey
from zipoverlay.packages.lookup import NotZipped, PackageError, PackageRef, UnknownPackage
from zipoverlay.vfs import Tree
from zipoverlay.yarn.project import Project


class Drop(NamedTuple):
    """Some changes, and the call that drops them."""

    changes: PackageChanges
    run: Callable[[], None]


class Plan(NamedTuple):
    drops: list[Drop]
    notices: list[Notice]

    def carry_out(self, progress: Progress = no_progress) -> tuple[list[Drop], list[Notice]]:
        """What was dropped, and the failures. One failure does not stop the rest."""
        done, failures = [], []
        for drop in progress(self.drops, "Resetting"):
            try:
                drop.run()
                done.append(drop)
            except OSError as error:
                failures.append(Notice(f"cannot reset {drop.changes.label}: {error}"))
        return done, failures


@contextmanager
def plan_reset(
    overlay: str | None,
    spec: str | None,
    paths: Sequence[str],
    *,
    dry_run: bool,
    progress: Progress = no_progress,
) -> Iterator[Plan]:
    """Without `spec`, the plan covers every package. Carry it out inside the `with` block."""
    with open_project(overlay, read_only=dry_run) as (project, tree):
        survey = Survey(tree)
        folders = tool_folders.list_tool_folders(project, tree.overlay)
        if spec is None:
            found = survey.of(vfs.stored_archives(tree), partial(progress, label="Comparing"))
            stored = [_tool_folder(tree, each) for each in folders if each.in_overlay]
            yield Plan([*(_whole(tree, each) for each in found), *stored], [])
        elif not paths and (named := tool_folders.named_by(project, folders, spec)):
            yield Plan([_tool_folder(tree, each) for each in named], [])
        else:
            yield _named(project, tree, survey, spec, paths)
        if not dry_run and not paths:
            _drop_unchanged(tree, survey, spec)


def _drop_unchanged(tree: Tree, survey: Survey, spec: str | None) -> None:
    """Copies that differ only in their times are listed as no change, and go too."""
    with suppress(PackageError):
        for archive in [survey.packages.find(spec).archive] if spec else vfs.stored_archives(tree):
            if archive in vfs.stored_archives(tree) and not survey.of_layer(archive).files:
                vfs.reset_layer(tree, archive)


def _named(project: Project, tree: Tree, survey: Survey, spec: str, paths: Sequence[str]) -> Plan:
    package, failure = None, None
    try:
        package = survey.packages.find(spec)
    except (UnknownPackage, NotZipped) as error:
        failure = error
    # A zip's name starts with its package's, which spares comparing all the other packages.
    starts = (package.archive, os.fsencode(package.name.replace("/", "-"))) if package else b""
    found = survey.of([each for each in vfs.stored_archives(tree) if each.startswith(starts)])
    archive = os.fsdecode(package.archive) if package else None
    own = [each for each in found if each.archive == archive]
    namesakes = [each for each in found if each not in own and _answers_to(each, spec)]
    # The changes in use come first, so that a name never takes older work along with them.
    chosen = [each for each in own if each.reason != "set-aside"] or own
    if not chosen and not (package and paths):
        chosen = [each for each in namesakes if not each.applies]
    if len({each.archive for each in chosen}) > 1:
        choices = " or ".join(sorted({shlex.quote(each.label) for each in chosen}))
        raise PackageError(f"{spec} is ambiguous: name {choices}")
    if failure and not chosen:
        raise failure
    notices = []
    for other in (each for each in (*own, *namesakes) if each not in chosen and not paths):
        what = "has changes of its own" if other.applies else "has changes that no longer apply"
        notices.append(Notice(f"{other.label} {what}, which stay: see `zipoverlay status`"))
    if not paths:
        return Plan([_whole(tree, each) for each in chosen], notices)
    if chosen and not chosen[0].applies:
        raise ZipOverlayError(
            f"the changes to {chosen[0].label} do not apply ({chosen[0].explanation}), so they can "
            "only go as a whole: leave out PATH"
        )
    assert package is not None
    return Plan(_parts(project, tree, package, chosen, paths), notices)


def _answers_to(changes: PackageChanges, spec: str) -> bool:
    names = changes.label, changes.name, f"{changes.name}@{changes.version}", changes.archive[:-4]
    return spec in names or os.path.basename(spec.rstrip("/")) == changes.archive


def _whole(tree: Tree, changes: PackageChanges) -> Drop:
    if changes.reason == "set-aside":
        return Drop(changes, partial(vfs.drop_set_aside, tree.overlay, changes.location))
    return Drop(changes, partial(vfs.reset_layer, tree, os.fsencode(changes.archive)))


def _tool_folder(tree: Tree, folder: tool_folders.ToolFolder) -> Drop:
    changes = PackageChanges(folder.path, None, folder.path, "", "", folder.location, ())
    return Drop(changes, partial(tool_folders.drop, tree, folder))


def _parts(
    project: Project,
    tree: Tree,
    package: PackageRef,
    changed: list[PackageChanges],
    given: Sequence[str],
) -> list[Drop]:
    paths = package_paths(project, tree, package, given)
    for typed, path in zip(given, paths, strict=True):
        if not vfs.is_known_path(tree, package.archive, path):
            raise ZipOverlayError(
                f"{package.label} has no {typed}, and neither has its zip: "
                "`zipoverlay status` lists what can be reset"
            )
    if not changed:
        return []
    in_the_way = {package.relative(path) for path in vfs.obstacles(tree, package.archive, paths)}
    files = tuple(
        file
        for file in changed[0].files
        if is_selected(package.inner(file.path), paths)
        or (file.path in in_the_way and file.kind != "deleted")
    )
    drop = partial(vfs.reset_paths, tree, package.archive, paths)
    return [Drop(replace(changed[0], files=files), drop)] if files else []
