"""Merging changes into one installed package, and reporting what became of each."""

import os
import posixpath
import stat
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from zipoverlay import system, vfs
from zipoverlay.archive import Archive
from zipoverlay.commands import listing
from zipoverlay.commands.wording import Failure, Line, Notice, Report, counted, near
from zipoverlay.errors import ZipOverlayError
from zipoverlay.library.filesystem import OverlayFS
from zipoverlay.library.path import PackagePath
from zipoverlay.packages.edits import Blob, Edits, Replaced, blob_at, digest
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.notes import Conflict, Notes, read_notes, state_of, unresolved, write_notes
from zipoverlay.packages.workset import Workset
from zipoverlay.patching.existing import PatchFile
from zipoverlay.patching.rebase import Change, ChangeSet, MergePlan, Outcome, Step, Target
from zipoverlay.patching.recovering import Series

_LEFT = {"cache": "generated", "build": "generated", "leftover": "an editor's or a tool's leftover"}
_COLOURS = {"merged": "yellow", "added": "green", "deleted": "red", "conflict": "red"}
_MOST_PLAIN_LINES = 40
# Always the same name, so that the next attempt replaces what a kill has left.
_TEMPORARY = ".zipoverlay-new.tmp"
_CHUNK = 1 << 20

Origin = PackageRef | PatchFile
_Path = Path | PackagePath


class Merge:
    """A merge into one package. A rerun recovers from any kill, as an origin takes three steps:

    1. Note the conflicts, and the state that each file is going to have.
    2. Replace the files, one by one. A later attempt skips those that have their noted state.
    3. Note the changes as carried.
    """

    def __init__(self, workset: Workset, package: PackageRef, dry_run: bool) -> None:
        self._workset, self._dry_run = workset, dry_run
        try:
            self.edits, self._notes = workset.edits(package), read_notes(package)
            self._notes.conflicts = unresolved(self.edits)
        except Replaced:  # The first write sets the old changes aside.
            archive = workset.open_zip(path := workset.zip_path(package.archive))
            has_directory = archive.directories.__contains__
            self.edits = Edits(package, archive, path, [], lambda _: (), has_directory)
            self._notes = Notes()
        self.target = Target(self.edits, self._notes.conflicts, self._notes.writing)
        self._done = set(self._notes.carried)
        #: All that has been reported so far.
        self.outcomes: list[Outcome] = []

    def reapply(self, origins: list[Origin], done: set[str]) -> Report:
        """`done` has the ids of the changes that need no carrying."""
        package = self.edits.package
        patches = [each for each in origins if isinstance(each, PatchFile)]
        stored = sorted((each for each in origins if isinstance(each, PackageRef)), key=_age)
        layers = list(map(self._open_layer, stored))
        self._done.update(done, *(self._workset.patched(read_notes(p), [package]) for p in stored))
        # Patches come first, since the overlay's changes were made on top of them.
        series = Series(package.folder, self._original(patches, layers))
        for patch in patches:
            changes = series.changes(patch.sections, self.target)
            if layer := next((each for each in layers if _is_source(each, patch)), None):
                layers.remove(layer)
                yield from self._carry_layer(layer, [section.id for section in patch.sections])
            else:
                label = f"{package.name}@{patch.version}" if patch.version else "patch"
                source = ChangeSet(patch.path.name, label, changes, series.known)
                yield from self.carry(source, self.heading(near(patch.path)), str(patch.path))
        for layer in layers:
            yield from self._carry_layer(layer, [])
        yield from self.conflicts()
        unused = " and ".join(near(patch.path) for patch in patches if patch.is_unused)
        if unused and not (self._dry_run or self._notes.conflicts):
            yield Notice(
                f"once you have saved a new patch, delete {unused}, "
                "and any resolution in package.json that names an old patch"
            )

    def carry(
        self,
        source: ChangeSet,
        heading: str,
        kept_in: str,
        left: Iterable[Outcome] = (),
        settled: Iterable[str] = (),
    ) -> Report:
        """`kept_in` has the origin's own version of each file. `left` is only reported.

        `settled` has further ids to note as carried.
        """
        source = source._replace(changes=[c for c in source.changes if c.id not in self._done])
        plan, conflicts = self.target.merge(source), self.target.conflicts
        self._notes.conflicts = list(conflicts.values())
        waiting = {change.id for change in source.changes} - plan.results.keys()
        if not self._dry_run:
            self._write(plan, {*plan.results, *settled} - waiting)

        outcomes, plain = [*plan.outcomes, *left], 0
        self.outcomes += outcomes
        yield from [Line(heading)] if outcomes else ()
        for action, path, note in outcomes:
            plain += not note
            if note or plain <= _MOST_PLAIN_LINES:
                name = self.edits.package.relative(path)
                yield listing.row(action, name, note, _COLOURS.get(action))
        if plain > _MOST_PLAIN_LINES:
            yield Line(f"  and {counted(plain - _MOST_PLAIN_LINES, 'more file')}")
        if any(o.action == "conflict" and conflicts[o.path].kind != "text" for o in outcomes):
            yield Line(f"  Your side is in {near(kept_in)}")

    def heading(self, origin: str, *, is_restored: bool = False) -> str:
        package = self.edits.package
        is_bare = package.label == package.name and package.version
        target = f"{package.name}@{package.version}" if is_bare else package.label
        if self._dry_run:
            return f"Would carry the changes of {origin} over to {target}:"
        if is_restored and origin == target:
            return f"Restored the changes of {origin}:"
        return f"Carried the changes of {origin} over to {target}:"

    def conflicts(self) -> Report:
        package = self.edits.package
        shown = {package.relative(o.path) for o in self.outcomes if o.action == "conflict"}
        return report_conflicts(package.label, self._notes.conflicts, self._dry_run, shown)

    def _open_layer(self, package: PackageRef) -> Edits:
        edits = self._workset.unapplied_edits(package, fetch=True)
        if not self._dry_run and edits.zip_path != vfs.base_path(package.storage):
            vfs.StoredLayer(package.storage).keep_base(edits.zip_path)
        return edits

    def _original(self, patches: list[PatchFile], layers: list[Edits]) -> Archive | None:
        """The zip that the first patch was made for, if a cache or the remote has it."""
        if not patches or (slug := patches[0].slug) is None:
            return None
        workset = self._workset
        kept = (e.zip_path for e in layers if e.package.archive.startswith(os.fsencode(slug)))
        with suppress(OSError):
            if path := next(chain(kept, workset.cached_zips(slug)), None) or workset.download(slug):
                return workset.open_zip(path)
        return None

    def _carry_layer(self, edits: Edits, also: list[str]) -> Report:
        package, notes = edits.package, read_notes(edits.package)
        conflicts = unresolved(edits)
        marked = {package.inner(each.path) for each in conflicts}
        wanted, changes, left = set(notes.patched), [], {}
        for change in edits.changes:
            key = edits.id_of(change)
            found = None if key in wanted else edits.generated(change)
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
                changes.append(Change(key, change.path, *edits.sides(change)))
        label = f"{package.name}@{package.version}" if package.version else package.name
        name = os.fsdecode(package.archive)
        source = ChangeSet(name, label, changes, partial(blob_at, edits.zip), edits.has_directory)
        # What that version took from patches and earlier versions is dealt with here too.
        inherited = set(notes.carried) - {each.change for each in conflicts}
        settled = [*also, *inherited, *map(edits.id_of, edits.changes)]
        outcomes = [Outcome("left", path, why) for path, why in left.items()]
        kept_in = str(package.on_disk(package.folder))
        yield from self.carry(source, self.heading(label), kept_in, outcomes, settled)

    def _write(self, plan: MergePlan, carried: set[str]) -> None:
        tree, package, notes = self._workset.tree, self.edits.package, self._notes
        if plan.steps:
            notes.writing = plan.results
            write_notes(tree, package, notes)
            carry_out(self.edits, tree.overlay, plan.steps)
            now = self._workset.edits(package)
            made = (each for each in now.changes if each.path in plan.origins)
            notes.origins |= {now.id_of(each): plan.origins[each.path] for each in made}
        notes.writing, notes.carried_at = {}, time.time_ns()
        notes.carried = sorted({*notes.carried, *carried})
        write_notes(tree, package, notes)


def report_conflicts(
    label: str, conflicts: list[Conflict], dry_run: bool, shown: Collection[str] = ()
) -> Report:
    """Fails if a package has conflicts, and lists those whose paths are not `shown` yet."""
    if earlier := [each for each in conflicts if each.path not in shown]:
        yield Line(f"Unresolved in {label}:")
        yield from listing.conflict_lines(earlier)
    if conflicts:
        verb, count = "would have" if dry_run else "has", counted(len(conflicts), "conflict")
        advice = [] if dry_run else list(listing.how_to_resolve(label, conflicts))
        yield Failure(f"{label} {verb} {count}", advice)


def _is_source(edits: Edits, patch: PatchFile) -> bool:
    """Whether `patch` was made of these edits. They are the better origin: they have their base."""
    notes, ids = read_notes(edits.package), map(edits.id_of, edits.changes)
    is_unchanged = notes.patch_digest == digest([patch.path.read_bytes()])
    return is_unchanged and set(notes.patched).issubset(ids)


def _age(package: PackageRef) -> int:
    return system.mtime_ns(f"{os.path.dirname(vfs.base_path(package.storage))}/format")


def carry_out(edits: Edits, overlay: str, steps: Iterable[Step]) -> None:
    """Stops at a file that has changed since the step was planned, rather than write over it."""
    package = edits.package
    if package.unplugged is not None:
        for step in steps:
            _take(step, package.on_disk(step.path))
        return
    with OverlayFS(os.path.dirname(edits.zip_path), overlay) as fs:
        for step in steps:
            _take(step, PackagePath(os.fsdecode(package.archive + b"/" + step.path), fs=fs))


def _take(step: Step, path: _Path) -> None:
    only_a_tombstone = step.blob is None and isinstance(path, PackagePath)
    if not (only_a_tombstone or system.can_hold(step.path)):
        raise ZipOverlayError(f"this system cannot have the name {path}: use another for this")
    if _state(path) != step.expected:
        raise ZipOverlayError(f"{path} has just been changed: run the command again")
    if step.blob is not None:
        write(path, step.blob)
    elif path.is_dir() and not path.is_symlink():
        with suppress(OSError):  # Something has been put there since.
            path.rmdir()
    else:
        path.unlink(missing_ok=True)


def revert(edits: Edits, changes: Sequence[vfs.EntryChange]) -> None:
    """Undo changes to an unplugged package."""
    locate = edits.package.on_disk
    for change in (each for each in changes if each.kind == "added"):
        path = locate(change.path)
        path.rmdir() if stat.S_ISDIR(change.new_mode) else path.unlink(missing_ok=True)
        folder = change.path
        while (folder := posixpath.dirname(folder)) not in edits.zip.directories:
            with suppress(OSError):  # It holds more.
                locate(folder).rmdir()
    for change in changes:
        if blob := edits.sides(change)[0]:
            write(locate(change.path), blob)


def write(path: _Path, blob: Blob) -> None:
    if stat.S_ISDIR(blob.st_mode):
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(stat.S_IMODE(blob.st_mode))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(_TEMPORARY)
    temporary.unlink(missing_ok=True)
    try:
        if blob.is_link:
            temporary.symlink_to(os.fsdecode(b"".join(blob.chunks())))
        else:
            with temporary.open("xb") as file:
                file.writelines(blob.chunks())
                file.flush()
                os.fsync(file.fileno())
            temporary.chmod(stat.S_IMODE(blob.st_mode))
        temporary.replace(str(path))
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def _state(path: _Path) -> str:
    if path.is_symlink():
        target = os.readlink(path) if isinstance(path, Path) else path.fs.readlink(str(path))
        return digest([os.fsencode(target)])
    if not path.is_file():
        return state_of(None)
    with path.open("rb") as file:
        return digest(iter(partial(file.read, _CHUNK), b""))
