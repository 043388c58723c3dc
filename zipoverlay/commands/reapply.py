"""`reapply`: carrying changes over to the version that is installed now."""

import os
from collections.abc import Sequence

from zipoverlay import vfs
from zipoverlay.commands.project import exclusively, open_workset
from zipoverlay.commands.reapplying.jobs import Ask, Job
from zipoverlay.commands.reapplying.patch_files import PatchFile, failed_upgrade, unused_patches
from zipoverlay.commands.reapplying.run import Run, report_conflicts
from zipoverlay.commands.restore import merge_state
from zipoverlay.commands.selection import package_paths
from zipoverlay.commands.wording import Failure, Line, Notice, Report
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history.restoring import awaits_reapply, candidates
from zipoverlay.history.store import open_history
from zipoverlay.packages.edits import is_selected
from zipoverlay.packages.lookup import PackageError, PackageRef, UnknownPackage, answers_to
from zipoverlay.packages.notes import Notes, clear_conflicts, unresolved, write_notes
from zipoverlay.packages.workset import Workset


def reapply(
    overlay: str | None, spec: str | None, old: str | None, *, dry_run: bool, ask: Ask
) -> Report:
    """Reports each result once it is written. Without `spec`, it covers every package."""
    with open_workset(overlay, read_only=dry_run) as (project, workset), exclusively(project):
        patches, target = unused_patches(project.root, workset), None
        if spec is None:
            names = sorted({*patches, *(each.name for each in _noteworthy(workset))})
        else:
            name, target, implied = _interpret(workset, patches, spec)
            names, old = [name], old or implied
        for name in names:
            chosen = None
            try:
                if not dry_run:
                    _set_aside_replaced(workset, name)
                job = Job(workset, name, patches.get(name, []), ask)
                if chosen := job.choose(target, old, is_named=spec is not None):
                    yield from Run(workset, chosen[0], dry_run).reapply(chosen[1], job.done)
                elif spec is not None and (advice := failed_upgrade(workset, name)):
                    yield Failure(advice)
                elif spec is None and (advice := job.hint()):
                    yield Notice(advice)
            except (ZipOverlayError, OSError) as error:
                is_gone = isinstance(error, PackageError) and not workset.versions(name)
                yield Notice(str(error)) if is_gone and spec is None else Failure(str(error))
            for package in [] if chosen else [target] if target else workset.versions(name):
                yield from report_conflicts(package.label, workset.conflicts(package), dry_run)

        # An upgrade deletes an unplugged package's folder, so only the history has its edits.
        with open_history(project.root) as history:
            for state in [] if old else sorted(history.states, key=lambda each: each.time):
                packages = candidates(history, workset, state)
                is_meant = spec is None or any(answers_to(each, spec) for each in packages)
                if is_meant and awaits_reapply(state, packages):
                    yield from merge_state(history, workset, state, spec, dry_run=dry_run)
        if spec is None and (advice := failed_upgrade(workset, None)):
            yield Failure(advice)


def resolve(overlay: str | None, spec: str, paths: Sequence[str], *, dry_run: bool) -> Report:
    """Accept files as they are, for the conflicts that have no markers."""
    with open_workset(overlay, read_only=dry_run) as (project, workset), exclusively(project):
        edits = workset.require_edits(workset.find(spec))
        package = edits.package
        selection = package_paths(project, workset.tree, package, paths)
        conflicts = unresolved(edits)
        for given, path in zip(paths, selection, strict=True):
            named = [each for each in conflicts if is_selected(package.inner(each.path), [path])]
            if not named:
                raise ZipOverlayError(
                    f"{package.label} has no conflict in {given}: see `zipoverlay status`"
                )
            if all(each.kind == "text" for each in named):
                raise ZipOverlayError(f"{named[0].path} has conflict markers: edit them away")
        for name in clear_conflicts(workset.tree, edits, selection):
            yield Line(f"{'Would resolve' if dry_run else 'Resolved'} {name}")


def _noteworthy(workset: Workset) -> list[PackageRef]:
    """The packages that may have something to carry over, or a conflict."""
    noted = (each for each in workset.unplugged if os.path.exists(vfs.notes_path(each.storage)))
    return [*workset.stored(), *filter(workset.patch_files, workset.in_use), *noted]


def _interpret(
    workset: Workset, patches: dict[str, list[PatchFile]], spec: str
) -> tuple[str, PackageRef | None, str | None]:
    """The package's name, and the target or the old version if `spec` tells either."""
    if workset.versions(spec):
        return spec, None, None
    name, _, version = spec.rpartition("@")
    try:
        package = workset.find_any(spec)
    except UnknownPackage:
        if not any(patch.version == version for patch in patches.get(name, ())):
            raise
        return name, None, spec
    if package.unplugged or workset.uses(package):
        return package.name, package, None
    old = spec if answers_to(package, spec) else version  # After an alias.
    return package.name, None, None if spec == package.name else old


def _set_aside_replaced(workset: Workset, name: str) -> None:
    """The first write to a zip with new content would move its old changes while they are read."""
    for each in filter(workset.uses, workset.stored(name)):
        if not (workset.applies(each) or workset.is_set_aside(each)):
            write_notes(workset.tree, each, Notes())
