"""`reset`."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import click

from zipoverlay.cli import listing, output
from zipoverlay.cli.options import complete_package, overlay_option
from zipoverlay.commands.project import open_project
from zipoverlay.commands.selection import is_known, is_selected, package_paths
from zipoverlay.errors import ZipOverlayError
from zipoverlay.overlay import trash
from zipoverlay.packages.changes import PackageChanges, Survey
from zipoverlay.packages.lookup import NotZipped, PackageError, PackageRef, UnknownPackage
from zipoverlay.vfs.folders import stored_archives
from zipoverlay.vfs.reset import obstacles, reset_layer, reset_paths
from zipoverlay.vfs.tree import Tree
from zipoverlay.yarn.project import Project

#: Some changes, and the call that drops them.
Drop = tuple[PackageChanges, Callable[[], None]]


@click.command()
@click.option("--all", "everything", is_flag=True, help="Drop the changes to every package.")
@click.option("--dry-run", "-n", is_flag=True, help="Say what would go, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask, even on a terminal.")
@overlay_option
@click.argument("spec", metavar="[PKG]", required=False, shell_complete=complete_package)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
def reset(
    spec: str | None,
    paths: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    yes: bool,
    overlay: str | None,
) -> None:
    """Drop changes, and go back to the zip's content.

    A PATH is relative to the package, or leads into it through the view or the cache. A live mount
    shows the result at once. This cannot be undone, so on a terminal it asks first.

    \b
    Examples:
      zipoverlay reset lodash
      zipoverlay reset lodash@4.17.21 fp/map.js .cache
      zipoverlay reset --all --yes
    """
    if everything == (spec is not None):
        raise click.UsageError(f"Name a package, or pass --all{', not both' if spec else ''}.")
    with open_project(overlay, read_only=dry_run) as (project, tree):
        survey = Survey(tree)
        if spec is None:
            found = survey.of(stored_archives(tree), partial(output.progress, label="Comparing"))
            drops = [_whole(tree, each) for each in found]
        else:
            drops = _named(project, tree, survey, spec, paths)
        if not drops:
            output.notice("there is nothing to reset")
        elif dry_run:
            _list(drops, "Would drop", output.result)
        else:
            _carry_out(drops, ask=not yes and output.is_terminal(sys.stdin))
        if not dry_run and not paths:
            _drop_unlisted(tree, survey, spec)


def _drop_unlisted(tree: Tree, survey: Survey, spec: str | None) -> None:
    """A folder of copies that differ only in their times is no change, but it is not the zip."""
    with suppress(PackageError):
        for archive in [survey.packages.find(spec).archive] if spec else stored_archives(tree):
            if archive in stored_archives(tree) and not survey.of_layer(archive).files:
                reset_layer(tree, archive)


def _carry_out(drops: list[Drop], *, ask: bool) -> None:
    if ask:
        _list(drops, "About to drop", lambda text, colour: output.remark(text))
        if not click.confirm("Drop these changes for good?", err=True):
            output.notice("nothing was dropped")
            raise SystemExit(output.FAILED)
    done, problems = [], []
    for changes, drop in output.progress(drops, "Resetting"):
        try:
            drop()
            done.append((changes, drop))
        except OSError as error:
            problems.append(f"cannot reset {changes.label}: {error}")
    # Only now: a reader that closes the pipe must not leave the work half done.
    _list(done, "Dropped", output.result, files=not ask)
    for problem in problems:
        output.notice(problem)
    if problems:
        raise SystemExit(output.FAILED)


def _list(
    drops: list[Drop], verb: str, show: Callable[[str, str | None], None], *, files: bool = True
) -> None:
    for changes, _ in drops:
        show(f"{verb} from {listing.heading(changes)}", None)
        if files and not changes.applies:
            show(f"  not applied: {changes.explanation}", None)
        for line in listing.lines(changes.files) if files else ():
            show(*line)


def _named(
    project: Project, tree: Tree, survey: Survey, spec: str, paths: Sequence[str]
) -> list[Drop]:
    package, failure = None, None
    try:
        package = survey.packages.find(spec)
    except (UnknownPackage, NotZipped) as error:
        failure = error
    # A zip's name starts with its package's, which spares comparing all the other packages.
    starts = (package.archive, os.fsencode(package.name.replace("/", "-"))) if package else b""
    found = survey.of([each for each in stored_archives(tree) if each.startswith(starts)])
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
    for other in (each for each in (*own, *namesakes) if each not in chosen and not paths):
        what = "has changes of its own" if other.applies else "has changes that no longer apply"
        output.notice(f"{other.label} {what}, which stay: see `zipoverlay status`")
    if not paths:
        return [_whole(tree, each) for each in chosen]
    if chosen and not chosen[0].applies:
        raise ZipOverlayError(
            f"the changes to {chosen[0].label} do not apply ({chosen[0].explanation}), so they can "
            "only go as a whole: leave out PATH"
        )
    assert package is not None
    return _parts(project, tree, package, chosen, paths)


def _answers_to(changes: PackageChanges, spec: str) -> bool:
    names = changes.label, changes.name, f"{changes.name}@{changes.version}", changes.archive[:-4]
    return spec in names or os.path.basename(spec.rstrip("/")) == changes.archive


def _whole(tree: Tree, changes: PackageChanges) -> Drop:
    def drop_set_aside() -> None:
        trash.remove(tree.store.root, changes.location)
        with suppress(OSError):
            os.rmdir(batch := os.path.dirname(changes.location))
            os.rmdir(os.path.dirname(batch))

    if changes.reason == "set-aside":
        return changes, drop_set_aside
    return changes, partial(reset_layer, tree, os.fsencode(changes.archive))


def _parts(
    project: Project,
    tree: Tree,
    package: PackageRef,
    changed: list[PackageChanges],
    given: Sequence[str],
) -> list[Drop]:
    paths = package_paths(project, tree, package, given)
    for typed, path in zip(given, paths, strict=True):
        if not is_known(tree, package.archive, path):
            raise ZipOverlayError(
                f"{package.label} has no {typed}, and neither has its zip: "
                "`zipoverlay status` lists what can be reset"
            )
    if not changed:
        return []
    in_the_way = {package.relative(path) for path in obstacles(tree, package.archive, paths)}
    files = tuple(
        file
        for file in changed[0].files
        if is_selected(package.inner(file.path), paths)
        or (file.path in in_the_way and file.kind != "deleted")
    )
    drop = partial(reset_paths, tree, package.archive, paths)
    return [(replace(changed[0], files=files), drop)] if files else []
