"""`reapply`: carrying changes over to the version that is installed now."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from zipoverlay.commands.project import exclusively, open_workset
from zipoverlay.commands.reapplying.jobs import Ask, Jobs
from zipoverlay.commands.reapplying.patch_files import failed_upgrade
from zipoverlay.commands.reapplying.run import Carried, Conflicts, Failure, Run
from zipoverlay.commands.restore import merge_state
from zipoverlay.commands.selection import package_paths
from zipoverlay.commands.wording import Notice
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history.restoring import awaits_reapply, candidates
from zipoverlay.history.store import open_history
from zipoverlay.packages.edits import is_selected
from zipoverlay.packages.lookup import PackageError, answers_to
from zipoverlay.packages.notes import clear_conflicts, unresolved
from zipoverlay.packages.workset import Workset

Result = Carried | Conflicts | Failure | Notice


def reapply(
    overlay: str | None, spec: str | None, old: str | None, *, dry_run: bool, ask: Ask
) -> Iterator[Result]:
    """Yields each result once it is written. Without `spec`, it covers every package."""
    with open_workset(overlay, read_only=dry_run) as (project, workset), exclusively(project):
        jobs, target = Jobs(project.root, workset, ask), None
        if spec is None:
            names = jobs.names()
        else:
            name, target, implied = jobs.interpret(spec)
            names, old = [name], old or implied
        for name in names:
            job = None
            try:
                job = jobs.choose(name, target, old, is_named=spec is not None)
                if job is not None:
                    yield from Run(workset, job, dry_run).results()
                elif spec is not None and (advice := failed_upgrade(workset, name)):
                    yield Failure(advice)
                elif spec is None and (advice := jobs.hint(name)):
                    yield Notice(advice)
            except (ZipOverlayError, OSError) as error:
                is_gone = isinstance(error, PackageError) and not jobs.installed(name)
                yield Notice(str(error)) if is_gone and spec is None else Failure(str(error))
            for package in jobs.installed(name):
                if not job and target in (None, package) and (found := workset.conflicts(package)):
                    yield Conflicts(package.label, [each.summary for each in found])
        if old is None:
            yield from _upgraded_unplugged(project.root, workset, spec, dry_run)
        if spec is None and (advice := failed_upgrade(workset, None)):
            yield Failure(advice)


def resolve(overlay: str | None, spec: str, paths: Sequence[str], *, dry_run: bool) -> list[str]:
    """Accept files as they are, for the conflicts that have no markers. Returns their paths."""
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
        return clear_conflicts(workset.tree, edits, selection)


def _upgraded_unplugged(
    root: Path, workset: Workset, spec: str | None, dry_run: bool
) -> Iterator[Result]:
    """An upgrade deletes an unplugged package's folder, so only the history has its edits."""
    with open_history(root) as history:
        for state in sorted(history.states, key=lambda each: each.time):
            packages = candidates(history, workset, state)
            is_meant = spec is None or any(answers_to(each, spec) for each in packages)
            if is_meant and awaits_reapply(state, packages):
                yield from merge_state(history, workset, state, spec, dry_run=dry_run)
