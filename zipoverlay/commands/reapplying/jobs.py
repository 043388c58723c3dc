"""Choosing which changes go to which package."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from zipoverlay import vfs
from zipoverlay.commands.reapplying.patch_files import PatchFile, named_patch, unused_patches
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.edits import Edits
from zipoverlay.packages.generated import generated
from zipoverlay.packages.lookup import PackageError, PackageRef, UnknownPackage, answers_to
from zipoverlay.packages.notes import read_notes
from zipoverlay.packages.orphans import orphans
from zipoverlay.packages.unapplied import CarryLog
from zipoverlay.packages.workset import NoBase, Stored, Workset
from zipoverlay.patching.recovering import section_id

#: Puts a question, and returns the index of the answer. Each choice is a command's arguments.
Ask = Callable[[str, Sequence[Sequence[str]]], int]
Origin = Stored | PatchFile
AnyOrigin = TypeVar("AnyOrigin", PatchFile, Origin)


@dataclass
class Job:
    target: PackageRef
    origins: list[Origin]
    """In the order in which their changes were made."""
    done: set[str] = field(default_factory=set)
    """The ids of the changes that need no carrying."""


class Jobs:
    def __init__(self, root: Path, workset: Workset, ask: Ask) -> None:
        self._root, self._workset, self._ask = root, workset, ask

    def names(self) -> list[str]:
        """The packages that may have something to carry over, or a conflict."""
        workset = self._workset
        noted = (
            each.name
            for each in workset.in_use
            if self._workset.patch_files(each)
            or (each.unplugged and os.path.exists(vfs.notes_path(each.records)))
        )
        return sorted({*(each.package.name for each in workset.stored()), *self._patches, *noted})

    def installed(self, name: str) -> list[PackageRef]:
        return [package for package in self._workset.in_use if package.name == name]

    def hint(self, name: str) -> str | None:
        """Advice for when the top level has upgraded, and an edited version is still installed."""
        installed = self.installed(name)
        top = next((each for each in installed if each.label == name), None)
        if top is None or len(installed) == 1:
            return None
        if not (origins := [each for each in self._in_use(name) if self._has_edits(each, set())]):
            return None
        if any(self._is_own(each, top) for each in origins) or os.path.exists(
            vfs.notes_path(self._workset.folder(top))
        ):
            return None
        return (
            f"{name}@{_version(origins[0])} has changes, and is still installed: to carry them "
            f"over too, run `zipoverlay reapply {shlex.quote(self._exact(top))}`"
        )

    def interpret(self, spec: str) -> tuple[str, PackageRef | None, str | None]:
        """The package's name, and the target or the old version if `spec` tells either."""
        if self.installed(spec):
            return spec, None, None
        try:
            package = self._workset.find(spec)
        except UnknownPackage:
            name, _, version = spec.rpartition("@")
            if stored := self._workset.find_unapplied(spec):
                is_name = spec == stored.package.name
                old = spec if answers_to(stored.package, spec) else version  # After an alias.
                return stored.package.name, None, None if is_name else old
            if any(patch.version == version for patch in self._patches.get(name, ())):
                return name, None, spec
            raise
        return (package.name, package, None) if package.locator else (package.name, None, spec)

    def choose(
        self, name: str, target: PackageRef | None, old: str | None, *, is_named: bool
    ) -> Job | None:
        """None if there is nothing to carry. `is_named` is whether the user typed the package."""
        workset = self._workset
        installed, stored = self.installed(name), workset.stored(name)
        unapplied = [each for each in stored if not workset.applies(each)]
        patches = self._patches.get(name, [])
        done: set[str] = set()
        if old is not None:
            origins = self._named(name, old, stored, patches)
        else:
            origins = self._pending(name, self._orphaned(unapplied), patches, installed, done)
            if not origins and is_named and len(installed) > 1:
                done.clear()
                origins = self._in_use(name)
        if not origins:
            return None
        if not installed:
            raise PackageError(
                f"the project no longer uses {name}, so its changes stay as they are"
            )

        # Do not ask about a version that has only generated files.
        unedited = [each for each in origins if not self._has_edits(each, done)]
        origins = [each for each in origins if each not in unedited]
        if target is None:
            target = self._target(name, installed, origins, old) if origins else installed[0]
        groups = _by_version([each for each in origins if not self._is_own(each, target)])
        if old is None and len(groups) > 1:
            question = f"several versions of {name} have changes: which are to be carried over?"
            labels = [["reapply", self._exact(target), "--from", each] for each in groups]
            origins = list(groups.values())[self._ask(question, labels)]
        origins = [each for each in (*origins, *unedited) if not self._is_own(each, target)]
        if not origins:
            return None
        for each in origins:
            if isinstance(each, Stored):
                done.update(workset.patched(read_notes(each.folder), [target]))
        return Job(target, _in_order(origins), done)

    @cached_property
    def _patches(self) -> dict[str, list[PatchFile]]:
        return unused_patches(self._root, self._workset)

    def _has_edits(self, origin: Origin, done: set[str]) -> bool:
        if isinstance(origin, PatchFile):
            return True
        try:
            edits = self._workset.unapplied_edits(origin, fetch=True)
        except NoBase:
            return True
        patched = set(read_notes(origin.folder).patched)
        changes = (each for each in edits.changes if edits.id_of(each) not in done)
        return any(not generated(edits, each) or edits.id_of(each) in patched for each in changes)

    def _in_use(self, name: str) -> list[Origin]:
        """The patches and the changes of the versions that are installed."""
        origins: list[Origin] = [
            replace(named_patch(Path(path)), version=package.version)
            for package in self.installed(name)
            for path in self._workset.patch_files(package)
        ]
        stored = self._workset.stored(name)
        return origins + [
            each for each in stored if self._workset.applies(each) and _has_changes(each)
        ]

    def _orphaned(self, unapplied: list[Stored]) -> list[Stored]:
        """All but the versions that only a focused install has left out."""
        manifest = self._workset.manifest
        assert manifest is not None
        known = {
            *manifest.archives,
            *orphans(manifest, [each.package.archive for each in unapplied]),
        }
        return [each for each in unapplied if each.package.archive in known]

    def _pending(
        self,
        name: str,
        unapplied: list[Stored],
        patches: list[PatchFile],
        installed: list[PackageRef],
        done: set[str],
    ) -> list[Origin]:
        """The origins with changes that are not carried over yet. Adds the others to `done`."""
        log = CarryLog(self._workset, name)
        origins: list[Origin] = []
        for each in unapplied:
            try:
                edits = self._workset.unapplied_edits(each, fetch=True)
            except NoBase:
                origins += [each] * _has_changes(each)
                continue
            if pending := {edits.id_of(change) for change in log.pending(edits)}:
                origins.append(each)
                done.update(set(map(edits.id_of, edits.changes)) - pending)
        # A package that has a patch of its own has been dealt with, whatever files lie around.
        if all(map(self._workset.patch_files, installed)):
            return origins
        carried = set(log.carried())
        for series in _by_version([p for p in patches if p.was_committed] or patches).values():
            ids = {section_id(section) for patch in series for section in patch.sections}
            if ids - carried:
                origins += series
                done.update(ids & carried)
        return origins

    def _named(
        self, name: str, old: str, stored: list[Stored], patches: list[PatchFile]
    ) -> list[Origin]:
        if os.path.isfile(old) and not old.endswith(".zip"):
            path = Path(os.path.realpath(old))
            return [next((each for each in patches if each.path == path), named_patch(path))]
        version = old.removeprefix(f"{name}@").removeprefix("npm:")
        origins: list[Origin] = [
            each
            for each in stored
            if each.package.version == version or (old != name and answers_to(each.package, old))
        ]
        origins += _by_version(patches).get(version, [])
        if not origins:
            raise PackageError(
                f"{old} is neither a version of {name} that has changes nor a patch file: "
                "see `zipoverlay status`"
            )
        return origins

    def _target(
        self, name: str, installed: list[PackageRef], origins: list[Origin], old: str | None
    ) -> PackageRef:
        # What `patch` or `yarn unplug` left behind belongs to the same version.
        versions = {_version(each) for each in origins}
        others = [p for p in installed if not all(self._is_own(each, p) for each in origins)]
        same = [package for package in others if {package.version} == versions]
        if len(installed) == 1 or len(same) == 1 or (old and len(others) == 1):
            return (same or others or installed)[0]
        choices = sorted(others or installed, key=self._exact)
        tail = ["--from", old] if old else []
        question = f"the project uses several versions of {name}: which is to get the changes?"
        return choices[self._ask(question, [["reapply", self._exact(p), *tail] for p in choices])]

    def _exact(self, package: PackageRef) -> str:
        """What to type for this package, given that its bare name would be asked about."""
        namesakes = self.installed(package.name)
        if package.label != package.name or len(namesakes) == 1:
            return package.label
        spec = f"{package.name}@{package.version}"
        with suppress(ZipOverlayError):
            if self._workset.find(spec) == package:
                return spec
        return str(package.locator)

    def _is_own(self, origin: Origin, target: PackageRef) -> bool:
        if isinstance(origin, PatchFile):
            return os.path.realpath(origin.path) in self._workset.patch_files(target)
        is_same = origin.package.archive == target.archive and target.unplugged is None
        return is_same and self._workset.applies(origin)


def is_source_of(edits: Edits, patch: PatchFile) -> bool:
    """Whether `patch` was made of these edits. They are the better origin: they have their base."""
    notes = read_notes(edits.folder)
    ids = map(edits.id_of, edits.changes)
    return notes.patch_digest == patch.digest and set(notes.patched).issubset(ids)


def _has_changes(stored: Stored) -> bool:
    with suppress(FileNotFoundError):
        return vfs.holds_changes(stored.folder)
    return False


def _version(origin: Origin) -> str | None:
    return origin.package.version if isinstance(origin, Stored) else origin.version


def _by_version(origins: Sequence[AnyOrigin]) -> dict[str, list[AnyOrigin]]:
    """The keys are values for `--from`. A patch on a patch has no version in its name."""
    groups: dict[str, list[AnyOrigin]] = {}
    for each in origins:
        if isinstance(each, Stored):
            key = each.package.version or os.fsdecode(each.package.archive)
        else:
            key = each.version or next(reversed(groups), str(each.path))
        groups.setdefault(key, []).append(each)
    return groups


def _in_order(origins: list[Origin]) -> list[Origin]:
    """Patches come first, since the overlay's changes were made on top of them."""

    def age(stored: Stored) -> int:
        with suppress(OSError):
            return os.stat(f"{os.path.dirname(vfs.base_path(stored.folder))}/format").st_mtime_ns
        return 0

    patches = [each for each in origins if isinstance(each, PatchFile)]
    return [*patches, *sorted((each for each in origins if isinstance(each, Stored)), key=age)]
