"""`reapply`: carrying changes over to the version that is installed now.

An *origin* is where changes come from: another version's layer, or a patch file. This module
chooses the origins and their target, and `merging` does the rest.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from zipoverlay import system, vfs
from zipoverlay.commands.checkout import Checkout, open_checkout
from zipoverlay.commands.merging import Merge, Origin, report_conflicts
from zipoverlay.commands.restore import merge_state
from zipoverlay.commands.wording import Failure, Line, Notice, Report
from zipoverlay.errors import ZipOverlayError
from zipoverlay.history.restoring import awaits_reapply, candidates
from zipoverlay.history.store import open_history
from zipoverlay.packages.lookup import PackageError, PackageRef, UnknownPackage
from zipoverlay.packages.notes import Notes, clear_conflicts, read_notes, unresolved, write_notes
from zipoverlay.packages.workset import NoBase
from zipoverlay.patching.existing import PatchFile, failed_upgrade, named_patch, unused_patches

#: Puts a question, and returns the index of the answer. Each choice is a command's arguments.
Ask = Callable[[str, Sequence[Sequence[str]]], int]
AnyOrigin = TypeVar("AnyOrigin", PatchFile, Origin)


def reapply(
    overlay: str | None, spec: str | None, old: str | None, *, dry_run: bool, ask: Ask
) -> Report:
    """Reports each result once it is written. Without `spec`, it covers every package."""
    with open_checkout(overlay, read_only=dry_run, exclusive=True) as checkout:
        patches, target = unused_patches(checkout.root, checkout), None
        if spec is None:
            names = sorted({*patches, *(each.name for each in _noteworthy(checkout))})
        else:
            name, target, implied = _interpret(checkout, patches, spec)
            names, old = [name], old or implied
        for name in names:
            chosen = None
            try:
                # A write to a zip with new content would move its old changes as they are read.
                for each in () if dry_run else filter(checkout.uses, checkout.stored(name)):
                    if not (checkout.applies(each) or checkout.is_set_aside(each)):
                        write_notes(checkout.tree, each, Notes())
                choice = _Choice(checkout, name, patches.get(name, []), ask)
                if chosen := choice.choose(target, old, is_named=spec is not None):
                    yield from Merge(checkout, chosen[0], dry_run).reapply(chosen[1], choice.done)
                elif spec is not None and (advice := failed_upgrade(checkout, name)):
                    yield Failure(advice)
                elif spec is None and (advice := choice.hint()):
                    yield Notice(advice)
            except (ZipOverlayError, OSError) as error:
                is_gone = isinstance(error, PackageError) and not checkout.versions(name)
                yield Notice(str(error)) if is_gone and spec is None else Failure(str(error))
            for package in [] if chosen else [target] if target else checkout.versions(name):
                yield from report_conflicts(package.label, checkout.conflicts(package), dry_run)

        # An upgrade deletes an unplugged package's folder, so only the history has its edits.
        with open_history(checkout.root) as history:
            for state in [] if old else sorted(history.states, key=lambda each: each.time):
                packages = candidates(history, checkout, state)
                is_meant = spec is None or any(each.answers_to(spec) for each in packages)
                if is_meant and awaits_reapply(state, packages):
                    yield from merge_state(history, checkout, state, spec, dry_run=dry_run)
        if spec is None and (advice := failed_upgrade(checkout, None)):
            yield Failure(advice)


def resolve(overlay: str | None, spec: str, paths: Sequence[str], *, dry_run: bool) -> Report:
    """Accept files as they are, for the conflicts that have no markers."""
    with open_checkout(overlay, read_only=dry_run, exclusive=True) as checkout:
        edits = checkout.edits(checkout.find(spec))
        package = edits.package
        selection = [checkout.path_in(edits, each) for each in paths]
        for given, path in zip(paths, selection, strict=True):
            if not (named := unresolved(edits, [path])):
                raise ZipOverlayError(
                    f"{package.label} has no conflict in {given}: see `zipoverlay status`"
                )
            if all(each.kind == "text" for each in named):
                raise ZipOverlayError(f"{named[0].path} has conflict markers: edit them away")
        for name in clear_conflicts(checkout.tree, edits, selection):
            yield Line(f"{'Would resolve' if dry_run else 'Resolved'} {name}")


def _noteworthy(checkout: Checkout) -> list[PackageRef]:
    """The packages that may have something to carry over, or a conflict."""
    noted = (each for each in checkout.unplugged if os.path.exists(vfs.notes_path(each.storage)))
    return [*checkout.stored(), *filter(checkout.patch_files, checkout.in_use), *noted]


def _interpret(
    checkout: Checkout, patches: dict[str, list[PatchFile]], spec: str
) -> tuple[str, PackageRef | None, str | None]:
    """The package's name, and the target or the old version if `spec` tells either."""
    if checkout.versions(spec):
        return spec, None, None
    name, _, version = spec.rpartition("@")
    try:
        package = checkout.find_any(spec)
    except UnknownPackage:
        if not any(patch.version == version for patch in patches.get(name, ())):
            raise
        return name, None, spec
    if package.unplugged or checkout.uses(package):
        return package.name, package, None
    old = spec if package.answers_to(spec) else version  # After an alias.
    return package.name, None, None if spec == package.name else old


class _Choice:
    """Picks the origins and the target among all the versions of the package `name`."""

    def __init__(self, checkout: Checkout, name: str, patches: list[PatchFile], ask: Ask) -> None:
        """`patches` are the package's unused ones."""
        self._checkout, self._name, self._patches, self._ask = checkout, name, patches, ask
        self._installed, self._stored = checkout.versions(name), checkout.stored(name)
        #: The ids of the origins' changes that need no carrying.
        self.done: set[str] = set()

    def choose(
        self, target: PackageRef | None, old: str | None, *, is_named: bool
    ) -> tuple[PackageRef, list[Origin]] | None:
        """None if there is nothing to carry. `is_named` is whether the user typed the package."""
        name = self._name
        origins = self._pending() if old is None else self._named(old)
        if not origins and is_named and len(self._installed) > 1:
            self.done.clear()
            origins = self._in_use()
        if not origins:
            return None
        if not self._installed:
            raise PackageError(
                f"the project no longer uses {name}, so its changes stay as they are"
            )

        # Do not ask about a version that has only generated files.
        unedited = [each for each in origins if not self._has_edits(each)]
        origins = [each for each in origins if each not in unedited]
        target = target or (self._target(origins, old) if origins else self._installed[0])
        groups = _by_version([each for each in origins if not self._is_own(each, target)])
        if old is None and len(groups) > 1:
            question = f"several versions of {name} have changes: which are to be carried over?"
            labels = [["reapply", self._exact(target), "--from", each] for each in groups]
            origins = list(groups.values())[self._ask(question, labels)]
        origins = [each for each in (*origins, *unedited) if not self._is_own(each, target)]
        return (target, origins) if origins else None

    def hint(self) -> str | None:
        """Advice for when the top level has upgraded, and an edited version is still installed."""
        top = next((each for each in self._installed if each.label == self._name), None)
        if top is None or len(self._installed) == 1 or os.path.exists(vfs.notes_path(top.storage)):
            return None
        origins = list(filter(self._has_edits, self._in_use()))
        if not origins or any(self._is_own(each, top) for each in origins):
            return None
        return (
            f"{self._name}@{origins[0].version} has changes, and is still installed: to carry "
            f"them over too, run `zipoverlay reapply {system.quote(self._exact(top))}`"
        )

    def _has_edits(self, origin: Origin) -> bool:
        with suppress(NoBase):
            if isinstance(origin, PackageRef):
                edits = self._checkout.unapplied_edits(origin, fetch=True)
                patched = set(read_notes(origin).patched)
                changes = (each for each in edits.changes if edits.id_of(each) not in self.done)
                return any(not edits.generated(c) or edits.id_of(c) in patched for c in changes)
        return True

    def _in_use(self) -> list[Origin]:
        """The patches and the changes of the versions that are installed."""
        origins: list[Origin] = [
            replace(named_patch(Path(path)), version=package.version)
            for package in self._installed
            for path in self._checkout.patch_files(package)
        ]
        return origins + [p for p in self._stored if self._checkout.applies(p) and _has_changes(p)]

    def _pending(self) -> list[Origin]:
        """The origins with changes that are not carried over yet. Adds the others to `done`."""
        checkout, patches = self._checkout, self._patches
        origins: list[Origin] = []
        for each in self._stored:
            # A version that only a focused install has left out keeps its changes.
            if checkout.applies(each) or not (each.locator or each.archive in checkout.orphans):
                continue
            try:
                edits = checkout.unapplied_edits(each, fetch=True)
            except NoBase:
                origins += [each] * _has_changes(each)
                continue
            if pending := {edits.id_of(change) for change in checkout.pending(edits)}:
                origins.append(each)
                self.done |= set(map(edits.id_of, edits.changes)) - pending
        # A package that has a patch of its own has been dealt with, whatever files lie around.
        if all(map(checkout.patch_files, self._installed)):
            return origins
        carried = set(checkout.carried(self._name))
        for series in _by_version([p for p in patches if p.was_committed] or patches).values():
            ids = {section.id for patch in series for section in patch.sections}
            if ids - carried:
                origins += series
                self.done |= ids & carried
        return origins

    def _named(self, old: str) -> list[Origin]:
        name = self._name
        if os.path.isfile(old) and not old.endswith(".zip"):
            path = Path(os.path.realpath(old))
            return [next((each for each in self._patches if each.path == path), named_patch(path))]
        version = old.removeprefix(f"{name}@").removeprefix("npm:")
        origins: list[Origin] = [
            p for p in self._stored if p.version == version or (old != name and p.answers_to(old))
        ]
        origins += _by_version(self._patches).get(version, [])
        if not origins:
            raise PackageError(
                f"{old} is neither a version of {name} that has changes nor a patch file: "
                "see `zipoverlay status`"
            )
        return origins

    def _target(self, origins: list[Origin], old: str | None) -> PackageRef:
        # What `patch` or `yarn unplug` left behind belongs to the same version.
        installed, versions = self._installed, {each.version for each in origins}
        others = [p for p in installed if not all(self._is_own(each, p) for each in origins)]
        same = [package for package in others if {package.version} == versions]
        if len(installed) == 1 or len(same) == 1 or (old and len(others) == 1):
            return (same or others or installed)[0]
        choices = sorted(others or installed, key=self._exact)
        tail = ["--from", old] if old else []
        question = (
            f"the project uses several versions of {self._name}: which is to get the changes?"
        )
        return choices[self._ask(question, [["reapply", self._exact(p), *tail] for p in choices])]

    def _exact(self, package: PackageRef) -> str:
        """What to type for this package, given that its bare name would be asked about."""
        if package.label != package.name or len(self._installed) == 1:
            return package.label
        spec = f"{package.name}@{package.version}"
        with suppress(ZipOverlayError):
            if self._checkout.find(spec) == package:
                return spec
        return str(package.locator)

    def _is_own(self, origin: Origin, target: PackageRef) -> bool:
        if isinstance(origin, PatchFile):
            return os.path.realpath(origin.path) in self._checkout.patch_files(target)
        return origin == target and self._checkout.applies(origin)


def _has_changes(package: PackageRef) -> bool:
    with suppress(FileNotFoundError):
        return vfs.StoredLayer(package.storage).holds_changes()
    return False


def _by_version(origins: Sequence[AnyOrigin]) -> dict[str, list[AnyOrigin]]:
    """The keys are values for `--from`. A patch on a patch has no version in its name."""
    groups: dict[str, list[AnyOrigin]] = {}
    for each in origins:
        if isinstance(each, PackageRef):
            key = each.version or os.fsdecode(each.archive)
        else:
            key = each.version or next(reversed(groups), str(each.path))
        groups.setdefault(key, []).append(each)
    return groups
