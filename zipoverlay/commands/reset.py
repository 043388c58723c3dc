"""`reset`: dropping changes. All of it is planned first, so that the user can be asked."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from zipoverlay import vfs
from zipoverlay.commands import listing
from zipoverlay.commands.checkout import Checkout, Progress, open_checkout
from zipoverlay.commands.merging import revert
from zipoverlay.commands.wording import Failure, Line, Notice, Report
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history.saving import keep_dropped
from zipoverlay.history.store import open_history
from zipoverlay.layouts.tool_folders import ToolFolder, list_tool_folders, named_by
from zipoverlay.packages.changes import PackageChanges, describe, survey
from zipoverlay.packages.edits import Edits, is_selected, read_build_record
from zipoverlay.packages.lookup import PackageRef, require_one
from zipoverlay.packages.notes import clear_conflicts, unresolved

#: Shows what is about to go, and returns whether the user agrees.
Confirm = Callable[[Iterator[Line]], bool]


class _Drop(NamedTuple):
    """Some changes, and the call that drops them."""

    changes: PackageChanges
    run: Callable[[], None]
    package: PackageRef | None = None
    """None for a tool's own folder."""
    paths: frozenset[bytes] | None = None
    """The paths in the archive that are reset. None for all."""


def reset(
    overlay: str | None,
    spec: str | None,
    paths: Sequence[str],
    progress: Progress,
    *,
    dry_run: bool,
    confirm: Confirm | None,
) -> Report:
    """Without `spec`, it covers every package."""
    with open_checkout(overlay, read_only=dry_run) as checkout:
        folders = list_tool_folders(checkout.project, checkout.tree.overlay)
        whole: list[PackageRef] = []
        if spec is None:
            whole = [*checkout.stored(), *checkout.unplugged]
            found = survey(checkout, progress(whole, "Comparing"), carried=True)
            drops = [_whole(checkout, *each) for each in found.items()]
            drops += (_tool_folder(each) for each in folders if each.in_overlay)
        elif paths:
            drops = _at_paths(checkout, checkout.find_any(spec), paths)
        elif named := named_by(checkout.project, folders, spec):
            drops = list(map(_tool_folder, named))
        else:
            whole = [checkout.find_any(spec)]
            drops, notices = _named(checkout, whole[0], spec)
            yield from notices

        if dry_run:
            results: list[Line | Notice] = list(_lines(drops, "Would drop"))
        elif drops and confirm and not confirm(_lines(drops, "About to drop")):
            results = [Failure("nothing was dropped")]
        else:
            # All of it first: a reader that closes the pipe must not leave the work half done.
            results = list(_carry_out(checkout, drops, progress, brief=bool(confirm)))
            _drop_unchanged(checkout, whole)
    yield from results or [Notice("there is nothing to reset")]


def _carry_out(checkout: Checkout, drops: list[_Drop], progress: Progress, brief: bool) -> Report:
    """One failure does not stop the rest."""
    started = time.time()
    for drop in progress(drops, "Resetting"):
        label, package = drop.changes.label, drop.package
        with open_history(checkout.root, started) as history:
            if package and (why := keep_dropped(history, checkout, package, "reset", drop.paths)):
                yield Notice(f"`restore` cannot undo all of this for {label}: {why}")
            try:
                with suppress(FileNotFoundError):  # Another command was quicker.
                    drop.run()
                yield from _lines([drop], "Dropped", brief)
            except OSError as error:
                yield Failure(f"cannot reset {label}: {error}")


def _lines(drops: list[_Drop], verb: str, brief: bool = False) -> Iterator[Line]:
    for changes in (drop.changes for drop in drops):
        yield Line(f"{verb} from {listing.heading(changes)}")
        if not (brief or changes.applies):
            yield Line(f"  not applied: {changes.explanation}")
        yield from () if brief else listing.lines(changes)


def _drop_unchanged(checkout: Checkout, packages: list[PackageRef]) -> None:
    """Copies that differ only in their times are listed as no change, and go too."""
    for package in packages:
        if package.storage != checkout.tree.layer_folder(package.archive):
            continue
        is_built = read_build_record(package.storage) and checkout.applies(package)
        is_kept = is_built or not os.path.isdir(package.storage)
        if not (is_kept or survey(checkout, [package], carried=True)):
            with suppress(FileNotFoundError):
                vfs.reset_layer(checkout.tree, package.archive)


def _named(checkout: Checkout, package: PackageRef, spec: str) -> tuple[list[_Drop], list[Notice]]:
    if package.unplugged:
        checkout.edits(package)  # Raises if its zip is missing, which `survey` would pass over.
    related = [p for p in checkout.stored() if p.archive == package.archive or p.answers_to(spec)]
    found = survey(checkout, [package, *related] if package.unplugged else related, carried=True)
    # The changes in use come first, so that a bare name never drops older changes too.
    chosen = (
        [each for each in found if each.storage == package.storage]
        or [each for each in found if each.archive == package.archive]
        or [each for each in found if not found[each].applies]
    )
    require_one(spec, {each.label for each in chosen})
    notices = []
    for other in (found[each] for each in found if each not in chosen):
        what = "has changes of its own" if other.applies else "has changes that no longer apply"
        notices.append(Notice(f"{other.label} {what}, which stay: see `zipoverlay status`"))
    return [_whole(checkout, each, found[each]) for each in chosen], notices


def _whole(checkout: Checkout, package: PackageRef, changes: PackageChanges) -> _Drop:
    tree = checkout.tree
    if package.unplugged or (changes.applies and read_build_record(package.storage)):
        return _part(checkout, checkout.edits(package), [])
    if checkout.is_set_aside(package):
        return _Drop(changes, partial(vfs.drop_set_aside, tree.overlay, package.storage), package)
    return _Drop(changes, partial(vfs.reset_layer, tree, package.archive), package)


def _tool_folder(folder: ToolFolder) -> _Drop:
    changes = PackageChanges(folder.path, None, folder.path, "", "", folder.location, ())
    return _Drop(changes, folder.delete)


def _at_paths(checkout: Checkout, package: PackageRef, given: Sequence[str]) -> list[_Drop]:
    for found in survey(checkout, [] if package.unplugged else [package], carried=True).values():
        if not found.applies:
            raise ZipOverlayError(
                f"the changes to {found.label} do not apply ({found.explanation}), so they can "
                "only go as a whole: leave out PATH"
            )
    edits = checkout.edits(package)
    paths = [checkout.path_in(edits, each) for each in given]
    for typed, path in zip(given, paths, strict=True):
        if not (edits.has_path(path) or unresolved(edits, [path])):
            raise ZipOverlayError(
                f"{package.label} has no {typed}, and neither has its zip: "
                "`zipoverlay status` lists what can be reset"
            )
    drop = _part(checkout, edits, paths)
    return [drop] if drop.changes.files or drop.changes.conflicts else []


def _part(checkout: Checkout, edits: Edits, paths: list[bytes]) -> _Drop:
    """The changes at `paths` or, with none, all but the build output."""
    tree, package, changes = checkout.tree, edits.package, _selected(edits, paths)
    found = replace(describe(edits, changes), conflicts=tuple(unresolved(edits, paths)))

    def drop() -> None:
        clear_conflicts(tree, edits, paths)
        if package.unplugged:
            revert(edits, changes)
        elif paths and not edits.build_output:
            vfs.reset_paths(tree, package.archive, paths)
        else:
            _reset_one_by_one(checkout, package, paths)
        if not paths:
            Path(vfs.notes_path(package.storage)).unlink(missing_ok=True)

    gone = frozenset(each.path for each in changes)
    return _Drop(found, drop, package, gone)


def _selected(edits: Edits, paths: list[bytes]) -> list[vfs.EntryChange]:
    """Also a file in the way of a path. Build output must be named: Yarn would not redo it."""
    published = (path for path in paths if edits.zip.find(path) is not None)
    above = {folder for path in published for folder in vfs.ancestors(path)}
    return [
        change
        for change in edits.changes
        if is_selected(change.path, paths)
        or (change.path in above and change.kind == "added" and not change.is_directory)
        if change.path not in edits.build_output or not edits.generated(change, paths)
    ]


def _reset_one_by_one(checkout: Checkout, package: PackageRef, paths: list[bytes]) -> None:
    """Each round can leave added folders empty, which the next one drops."""
    done: set[bytes] = set()
    while True:
        changes = _selected(checkout.edits(package), paths)
        if not (gone := {each.path for each in changes if is_selected(each.path, paths)} - done):
            return
        vfs.reset_paths(checkout.tree, package.archive, gone)
        done |= gone
