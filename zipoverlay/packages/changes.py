"""An overlay's changes as typed values: what `status` prints and `OverlayFS.changes` returns."""

from __future__ import annotations

import os
import posixpath
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from zipoverlay import vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.edits import Edits
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.notes import FileConflict, unresolved
from zipoverlay.packages.orphans import orphans, successor
from zipoverlay.packages.records import read_build_record
from zipoverlay.packages.unapplied import CarryLog
from zipoverlay.packages.workset import NoBase, Stored, Workset

Reason = Literal[
    "upgraded", "patched", "unplugged", "removed", "replaced", "set-aside", "missing", "unreadable"
]
FileType = Literal["file", "symlink", "directory", "special"]

_TYPES: dict[int, FileType] = {
    stat.S_IFREG: "file",
    stat.S_IFLNK: "symlink",
    stat.S_IFDIR: "directory",
}
_REPLACED = "its zip was replaced by one with other content"
_INSTEAD = {
    "unplugged": "the package is unplugged now, so its zip is not used",
    "patched": "the project now uses another zip of it, made with a Yarn patch",
}


@dataclass(frozen=True, slots=True)
class FileChange:
    """A file, a symlink, an empty directory that came or went, or a directory's new mode."""

    path: str
    """From the package's folder."""
    kind: Literal["added", "modified", "deleted", "written"]
    """`written` is added or modified: the zip that would tell which is not there."""
    type: FileType | None
    """None for a deletion from a zip that is not there. That can stand for a whole tree."""
    size: int
    """Of the new content or, for a deletion, the old."""
    old_mode: int
    """The zip's `st_mode`; 0 if it has no such entry, or is not there."""
    new_mode: int
    """The overlay's `st_mode`; 0 for a deletion."""
    content_changed: bool
    """False for a directory, and for a file of which only the permissions differ."""
    tree: str | None = None
    """The outermost directory that was added or deleted along with it."""


@dataclass(frozen=True, slots=True)
class PackageChanges:
    """The changes to one zip."""

    name: str
    version: str | None
    label: str
    """What to type for it on the command line."""
    archive: str
    """The zip's file name."""
    path: str
    """The package's folder as `OverlayFS` takes it."""
    location: str
    """The folder on disk that holds the changes."""
    files: tuple[FileChange, ...]
    """Sorted by path."""
    reason: Reason | None = None
    """Why the changes do not apply; None while they do."""
    explanation: str | None = None
    """The reason, in words."""
    conflicts: tuple[FileConflict, ...] = ()
    """Those of `reapply` that are not resolved."""
    unplugged: bool = False
    """Whether the changes are in Yarn's own folder of the package, which `path` then is."""

    @property
    def applies(self) -> bool:
        return self.reason is None

    @property
    def size(self) -> int:
        """The bytes in the files that were added or modified."""
        return sum(file.size for file in self.files if file.kind != "deleted")


def list_changes(tree: vfs.Tree) -> list[PackageChanges]:
    """Each package that has changes in the overlay: first those that apply, then by name."""
    with Workset(tree) as workset:
        return Survey(workset).of(vfs.stored_archives(tree))


class Survey:
    """Lists a project's changes by package. It remembers the project as it first saw it."""

    def __init__(self, workset: Workset, *, carried: bool = False) -> None:
        """With `carried`, it also lists the old changes that were carried to another version."""
        self._workset, self._carried = workset, carried
        self._tree, self._manifest = workset.tree, workset.manifest
        self.packages = workset.packages

    def of(
        self,
        archives: Collection[bytes],
        progress: Callable[[Collection[bytes]], Iterable[bytes]] = iter,
        *,
        unplugged: bool = False,
    ) -> list[PackageChanges]:
        """The changes in these archives' folders, and all that were set aside."""
        found = [self.of_layer(archive) for archive in progress(archives)]
        for folder in vfs.set_aside_folders(self._tree.overlay):
            why = f"{_REPLACED}, and newer changes took their place"
            found.append(self._of_unapplied(self._workset.stored_at(folder), "set-aside", why))
        for package in self.packages.unplugged if unplugged else ():
            # Without its zip nothing tells an edit from the rest.
            with suppress(ZipOverlayError, OSError):
                if edits := self._workset.edits(package):
                    found.append(describe(edits, _not_built(edits, edits.changes)))
        found = [
            each for each in found if each.files or each.conflicts or each.reason == "unreadable"
        ]
        return sorted(
            self._with_short_labels(found),
            key=lambda each: (not each.applies, each.name, each.label, each.location),
        )

    def of_layer(self, archive: bytes) -> PackageChanges:
        tree, package = self._tree, self.packages.of_archive(archive)
        folder = vfs.layer_folder(tree, archive)
        reason, why = self._why_unused(package) or (None, None)
        try:
            vfs.require_known_format(tree, archive)
            if reason is None and not self._workset.has_zip(archive):
                reason, why = self._why_missing(package)
            if reason is None and (edits := self._workset.edits(package)):
                return describe(edits, _not_built(edits, edits.changes))
        except FileNotFoundError:  # An install has just taken the zip away.
            reason, why = self._why_missing(package)
        except OSError as error:
            return _uncompared(package, folder, "unreadable", str(error))
        return self._of_unapplied(Stored(package, folder), reason or "replaced", why or _REPLACED)

    def _of_unapplied(self, stored: Stored, reason: Reason, why: str) -> PackageChanges:
        """The base is read only to leave out what has been carried over."""
        with suppress(NoBase, OSError):
            log = CarryLog(self._workset, stored.package.name)
            filters = not (self._carried or reason == "missing" or log.is_blank)
            if filters or self._has_own_zip(stored) or read_build_record(stored.folder):
                edits = self._workset.unapplied_edits(stored)
                changes = log.pending(edits) if filters else edits.changes
                files = _compared(edits, _not_built(edits, changes))
                return _described(*stored, files, reason, why)
        return _uncompared(*stored, reason, why)

    def _has_own_zip(self, stored: Stored) -> bool:
        return vfs.fits(stored.folder, self._tree.catalog.locate(stored.package.archive) or "")

    @cached_property
    def _orphans(self) -> Collection[bytes]:
        assert self._manifest is not None
        names = vfs.stored_archives(self._tree)
        try:
            return orphans(self._manifest, names)
        except ZipOverlayError:  # A lockfile in the middle of a merge must not stop `status`.
            return names

    def _why_unused(self, package: PackageRef) -> tuple[Reason, str] | None:
        graph = self.packages.graph
        if self._manifest is None or graph is None:
            return None
        if package.archive in self._manifest.archives:
            instances = (each.locator for each in self.packages.unplugged)
            return ("unplugged", _INSTEAD["unplugged"]) if package.locator in instances else None
        if (instead := successor(graph, package.archive)) is not None:
            return instead, _INSTEAD[instead]
        if package.archive not in self._orphans:
            return "missing", "the package is in yarn.lock but not installed: run `yarn install`"
        namesakes = [each for each in graph.packages.values() if each.name == package.name]
        if any(each.version == package.version for each in namesakes):
            return "replaced", "the project now uses another zip of it"
        if namesakes:
            return _upgraded(package, [each.version for each in namesakes], "the project now uses")
        return "removed", "the project no longer uses the package"

    def _why_missing(self, package: PackageRef) -> tuple[Reason, str]:
        if self._manifest is not None:
            return "missing", "its zip is not in Yarn's cache: run `yarn install`"
        if others := self.packages.namesakes(package.name):
            return _upgraded(package, [each.version for each in others], "the cache now has")
        return "missing", "its zip is not in the cache"

    def _with_short_labels(self, found: list[PackageChanges]) -> list[PackageChanges]:
        """A package that is gone has its zip's name for a label, which is more than most need."""
        owners: defaultdict[tuple[str, str | None], set[str]] = defaultdict(set)
        for package in self.packages.installed.values():
            owners[package.name, package.version].add(os.fsdecode(package.archive))
        for each in found:
            owners[each.name, each.version].add(each.archive)
        return [
            replace(each, label=f"{each.name}@{each.version}")
            if self._manifest is not None
            and each.label == each.archive
            and each.version
            and len(owners[each.name, each.version]) == 1
            else each
            for each in found
        ]


def _not_built(edits: Edits, changes: Iterable[vfs.EntryChange]) -> list[vfs.EntryChange]:
    return [change for change in changes if change.path not in edits.build_output]


def _upgraded(package: PackageRef, versions: list[str | None], lead: str) -> tuple[Reason, str]:
    known = sorted({f"{package.name}@{version}" for version in versions if version})
    return "upgraded", f"{lead} {' and '.join(known) or f'another {package.name}'}"


def describe(edits: Edits, changes: Iterable[vfs.EntryChange]) -> PackageChanges:
    """Some of the changes that are in effect."""
    package = edits.package
    folder = package.path if package.unplugged and not package.has_own_parent else edits.folder
    return replace(
        _described(package, folder, _compared(edits, changes), None, None),
        conflicts=tuple(each.summary for each in unresolved(edits)),
        unplugged=edits.package.unplugged is not None,
    )


def _compared(edits: Edits, changes: Iterable[vfs.EntryChange]) -> list[FileChange]:
    package = edits.package

    return [
        FileChange(
            path=package.relative(change.path),
            kind=change.kind,
            type=_type(change.new_mode or change.old_mode),
            size=change.size,
            old_mode=change.old_mode,
            new_mode=change.new_mode,
            content_changed=change.content_changed,
            tree=package.relative(top) if (top := edits.whole_tree(change.path)) else None,
        )
        for change in changes
    ]


def _uncompared(package: PackageRef, folder: str, reason: Reason, why: str) -> PackageChanges:
    files = []
    try:
        present, deleted = dict(vfs.stored_files(folder)), vfs.stored_deletions(folder)
    except FileNotFoundError:  # Another command has just dropped it.
        present, deleted = {}, set()
    except OSError as error:
        present, deleted, reason, why = {}, set(), "unreadable", str(error)
    for path, found in present.items():
        mode, relative = found.st_mode, package.relative(path)
        files.append(FileChange(relative, "written", _type(mode), found.st_size, 0, mode, True))
    for path in deleted - present.keys():
        # Removing a tree logs everything in it, and then its directory.
        if posixpath.dirname(path) not in deleted:
            files.append(FileChange(package.relative(path), "deleted", None, 0, 0, 0, True))
    files.sort(key=lambda file: os.fsencode(file.path))
    return _described(package, folder, files, reason, why)


def _described(
    package: PackageRef,
    folder: str,
    files: list[FileChange],
    reason: Reason | None,
    why: str | None,
) -> PackageChanges:
    return PackageChanges(
        name=package.name,
        version=package.version,
        label=package.label,
        archive=os.fsdecode(package.archive),
        path=package.path,
        location=folder,
        files=tuple(files),
        reason=reason,
        explanation=why,
    )


def _type(mode: int) -> FileType:
    return _TYPES.get(stat.S_IFMT(mode), "special")
