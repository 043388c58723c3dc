"""Carrying out one job."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from zipoverlay import vfs
from zipoverlay.archive import Archive
from zipoverlay.commands.reapplying.jobs import Job, is_source_of
from zipoverlay.commands.reapplying.patch_files import PatchFile
from zipoverlay.commands.reapplying.writing import carry_out, package_files
from zipoverlay.commands.wording import Notice, near
from zipoverlay.packages.edits import Edits, overlay_edits
from zipoverlay.packages.generated import generated
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.notes import FileConflict, Notes, read_notes, unresolved, write_notes
from zipoverlay.packages.workset import Stored, Workset
from zipoverlay.patching.rebase import (
    Action,
    Change,
    ChangeSet,
    MergePlan,
    Outcome,
    Target,
    blobs_of,
)
from zipoverlay.patching.recovering import Series, section_id

_LEFT = {"cache": "generated", "build": "generated", "leftover": "an editor's or a tool's leftover"}


class Line(NamedTuple):
    action: Action
    path: str
    """From the package's folder."""
    note: str


@dataclass(frozen=True)
class Carried:
    """What became of the changes of one origin."""

    origin: str
    target: str
    lines: list[Line]
    conflicts: list[FileConflict]
    kept_in: str
    """Where the origin's own version of each file stays: a package's folder, or a patch file."""
    is_restored: bool = False
    """Whether the origin is a state of the history."""


class Conflicts(NamedTuple):
    """All the conflicts that a package has afterwards."""

    label: str
    conflicts: list[FileConflict]


class Failure(NamedTuple):
    """Why one package was left as it is."""

    text: str


class Run:
    """One job. Each origin is written in three steps, so that a rerun recovers from any kill:

    1. Note the conflicts, and the state that each file is going to have.
    2. Replace the files, one by one. A later attempt skips those that have their noted state.
    3. Note the changes as carried.
    """

    def __init__(self, workset: Workset, job: Job, dry_run: bool) -> None:
        self._workset, self._job, self._dry_run = workset, job, dry_run
        self.edits, self._notes = self._open_target()
        self._notes.conflicts = unresolved(self.edits)
        self._target = Target(self.edits, self._notes.conflicts, self._notes.writing)
        self._done = job.done | set(self._notes.carried)

    def results(self) -> Iterator[Carried | Conflicts | Notice]:
        origins = self._job.origins
        patches = [each for each in origins if isinstance(each, PatchFile)]
        layers = [self._layer(each) for each in origins if isinstance(each, Stored)]
        series = Series(self.edits.package.folder, self._original(patches, layers))
        for patch in patches:
            changes = series.changes(patch.sections, self._target)
            ids = list(map(section_id, patch.sections))
            if layer := next((each for each in layers if is_source_of(each, patch)), None):
                layers.remove(layer)
                yield from self._carry_layer(layer, ids)
            else:
                label = f"{self.edits.package.name}@{patch.version}" if patch.version else "patch"
                source = ChangeSet(patch.path.name, label, changes, series)
                yield from self.carry(source, near(patch.path), str(patch.path), [], [])
        for layer in layers:
            yield from self._carry_layer(layer, [])
        if self._notes.conflicts:
            yield from self.conflicts()
        elif not self._dry_run and (unused := [near(p.path) for p in patches if p.is_unused]):
            yield Notice(
                f"once you have saved a new patch, delete {' and '.join(unused)}, "
                "and any resolution in package.json that names an old patch"
            )

    def conflicts(self) -> Iterator[Conflicts]:
        if conflicts := [c.summary for c in self._notes.conflicts]:
            yield Conflicts(self.edits.package.label, conflicts)

    def _open_target(self) -> tuple[Edits, Notes]:
        workset, package = self._workset, self._job.target
        if edits := workset.edits(package):
            return edits, read_notes(edits.folder)
        # The zip has new content under its old name, and its folder holds the changes to the old.
        tree, path = workset.tree, workset.tree.catalog.locate(package.archive) or ""
        folder = vfs.layer_folder(tree, package.archive)
        if self._dry_run:
            archive = workset.open_zip(path)
            has_directory = archive.directories.__contains__
            return Edits(package, folder, archive, path, [], lambda _: (), has_directory), Notes()
        before = set(vfs.set_aside_folders(tree.overlay))
        vfs.write_notes(tree, package.archive, b"{}")
        for moved in set(vfs.set_aside_folders(tree.overlay)) - before:
            self._job.origins = [
                each._replace(folder=moved)
                if isinstance(each, Stored) and each.folder == folder
                else each
                for each in self._job.origins
            ]
        edits = overlay_edits(tree, package)
        assert edits is not None
        return edits, Notes()

    def _layer(self, stored: Stored) -> Edits:
        edits = self._workset.unapplied_edits(stored, fetch=True)
        if not self._dry_run and edits.zip_path != vfs.base_path(stored.folder):
            vfs.keep_base(stored.folder, edits.zip_path)
        return edits

    def _original(self, patches: list[PatchFile], layers: list[Edits]) -> Archive | None:
        """The zip that the first patch was made for, if a cache or the remote has it."""
        if not patches or (slug := patches[0].slug) is None:
            return None
        caches = self._workset.caches
        kept = (e.zip_path for e in layers if e.package.archive.startswith(os.fsencode(slug)))
        with suppress(OSError):
            if path := next(kept, None) or next(caches.zips(slug), None) or caches.fetch(slug):
                return self._workset.open_zip(path)
        return None

    def _carry_layer(self, edits: Edits, also: list[str]) -> Iterator[Carried]:
        package, notes = edits.package, read_notes(edits.folder)
        conflicts = unresolved(edits)
        marked = {package.inner(each.path) for each in conflicts}
        wanted, changes, left = set(notes.patched), [], {}
        for change in edits.changes:
            key = edits.id_of(change)
            found = None if key in wanted else generated(edits, change)
            if key in self._done:
                continue
            if found is not None:
                left[found.top + b"/" * found.is_folder] = _LEFT[found.kind]
            elif not change.path.startswith(package.folder + b"/"):
                left[edits.whole_tree(change.path) or change.path] = "outside the package"
            elif change.path in marked:
                left[change.path] = "its conflict in that version was never resolved"
            elif change.new_mode and not (change.has_content or change.is_directory):
                left[change.path] = "a pipe, a socket or a device"
            else:
                changes.append(Change(key, change.path, *blobs_of(edits, change)))
        label = f"{package.name}@{package.version}" if package.version else package.name
        directories = edits.zip.directories
        files = {folder + b"/" + name for folder, names in directories.items() for name in names}
        gone = {f for c in changes if c.edited is None for f in vfs.ancestors(c.path)}
        gone = {each for each in gone if not edits.has_directory(each)}
        source = ChangeSet(os.fsdecode(package.archive), label, changes, files, gone)
        # What that version took from patches and earlier versions is dealt with here too.
        inherited = set(notes.carried) - {each.change for each in conflicts}
        settled = [*also, *inherited, *map(edits.id_of, edits.changes)]
        outcomes = [Outcome("left", path, why) for path, why in left.items()]
        folder = os.path.join(edits.folder, os.fsdecode(package.folder))
        yield from self.carry(source, label, folder, outcomes, settled)

    def carry(
        self, source: ChangeSet, title: str, kept_in: str, left: list[Outcome], settled: list[str]
    ) -> Iterator[Carried]:
        """`left` is only reported. `settled` has further ids to note as carried."""
        source = replace(source, changes=[c for c in source.changes if c.id not in self._done])
        plan, notes, package = self._target.merge(source), self._notes, self.edits.package
        paths = {each.path for each in plan.conflicts}
        notes.conflicts = [c for c in notes.conflicts if c.path not in paths] + plan.conflicts
        waiting = {change.id for change in source.changes} - plan.results.keys()
        if not self._dry_run:
            self._write(plan, {*plan.results, *settled} - waiting)
        lines = [
            Line(action, package.relative(path), note)
            for action, path, note in (*plan.outcomes, *left)
        ]
        if lines:
            now = {line.path for line in lines if line.action == "conflict"}
            found = [c.summary for c in notes.conflicts if c.path in now]
            yield Carried(title, _title(package), lines, found, kept_in)

    def _write(self, plan: MergePlan, carried: set[str]) -> None:
        tree, edits, notes = self._workset.tree, self.edits, self._notes
        if plan.steps:
            notes.writing = plan.results
            write_notes(tree, edits, notes)
            with package_files(edits, tree.overlay) as locate:
                carry_out(locate, plan.steps)
            if now := self._workset.edits(edits.package):
                made = (each for each in now.changes if each.path in plan.origins)
                notes.origins |= {now.id_of(each): plan.origins[each.path] for each in made}
        notes.writing, notes.carried_at = {}, time.time_ns()
        notes.carried = sorted({*notes.carried, *carried})
        write_notes(tree, edits, notes)


def _title(package: PackageRef) -> str:
    is_bare = package.label == package.name and package.version
    return f"{package.name}@{package.version}" if is_bare else package.label
