"""An overlay's changes as typed values: what `status` prints and `OverlayFS.changes` returns."""

import os
import posixpath
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from zipoverlay import vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.edits import Edits, Replaced, read_build_record
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.notes import Conflict, unresolved
from zipoverlay.packages.workset import NoBase, Workset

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
    conflicts: tuple[Conflict, ...] = ()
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


def survey(
    workset: Workset, packages: Iterable[PackageRef], *, carried: bool = False
) -> dict[PackageRef, PackageChanges]:
    """Those of `packages` that have changes: first those that apply, then by name.

    With `carried`, it also lists the old changes that were carried to another version.
    """
    found = {}
    for package in packages:
        if not package.unplugged:
            found[package] = _of_layer(workset, package, carried)
            continue
        with suppress(ZipOverlayError, OSError):  # Without its zip nothing tells an edit.
            found[package] = describe(workset.edits(package))
    listed = [p for p, c in found.items() if c.files or c.conflicts or c.reason == "unreadable"]
    listed.sort(key=lambda each: (not found[each].applies, each.name, each.label, each.storage))
    return {package: found[package] for package in listed}


def describe(edits: Edits, changes: Iterable[vfs.EntryChange] | None = None) -> PackageChanges:
    """Some of the changes that are in effect, or else all but the build output."""
    files = _compared(edits, _not_built(edits, edits.changes) if changes is None else changes)
    return replace(_described(edits.package, files), conflicts=tuple(unresolved(edits)))


def _of_layer(workset: Workset, package: PackageRef, carried: bool) -> PackageChanges:
    why = _why_unused(workset, package)
    try:
        if not workset.is_set_aside(package):
            vfs.StoredLayer(package.storage).require_known_format()
        if why is None and workset.has_zip(package.archive):
            return describe(workset.edits(package))
    except Replaced:
        why = "replaced", _REPLACED
    except FileNotFoundError:  # An install has just taken the zip away.
        why = None
    except OSError as error:
        return _uncompared(package, "unreadable", str(error))
    reason, explanation = why or _why_missing(workset, package)
    # A base that is not at hand is read only to leave out what was carried over, or built.
    with suppress(NoBase, OSError):
        only_pending = not carried and reason != "missing" and workset.notes(package.name)
        own_zip = workset.zip_path(package.archive)
        fits = vfs.StoredLayer(package.storage).fits
        if only_pending or fits(own_zip) or read_build_record(package.storage):
            edits = workset.unapplied_edits(package)
            changes = _not_built(edits, workset.pending(edits) if only_pending else edits.changes)
            return _described(package, _compared(edits, changes), reason, explanation)
    return _uncompared(package, reason, explanation)


def _why_unused(workset: Workset, package: PackageRef) -> tuple[Reason, str] | None:
    if workset.is_set_aside(package):
        return "set-aside", f"{_REPLACED}, and newer changes took their place"
    if (graph := workset.graph) is None:
        return None
    if package.locator is not None:
        return None if workset.uses(package) else ("unplugged", _INSTEAD["unplugged"])
    if (instead := workset.successor(package.archive)) is not None:
        return instead, _INSTEAD[instead]
    with suppress(ZipOverlayError):  # A lockfile in the middle of a merge must not stop `status`.
        if package.archive not in workset.orphans:
            return "missing", "the package is in yarn.lock but not installed: run `yarn install`"
    versions = [each.version for each in graph.packages if each.name == package.name]
    if package.version in versions:
        return "replaced", "the project now uses another zip of it"
    if versions:
        return _upgraded(package, versions, "the project now uses")
    return "removed", "the project no longer uses the package"


def _why_missing(workset: Workset, package: PackageRef) -> tuple[Reason, str]:
    if workset.manifest is not None:
        return "missing", "its zip is not in Yarn's cache: run `yarn install`"
    if others := workset.namesakes(package.name):
        return _upgraded(package, [each.version for each in others], "the cache now has")
    return "missing", "its zip is not in the cache"


def _upgraded(package: PackageRef, versions: list[str | None], lead: str) -> tuple[Reason, str]:
    known = sorted({f"{package.name}@{version}" for version in versions if version})
    return "upgraded", f"{lead} {' and '.join(known) or f'another {package.name}'}"


def _not_built(edits: Edits, changes: Iterable[vfs.EntryChange]) -> list[vfs.EntryChange]:
    return [change for change in changes if change.path not in edits.build_output]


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


def _uncompared(package: PackageRef, reason: Reason, why: str) -> PackageChanges:
    layer, files = vfs.StoredLayer(package.storage), []
    try:
        present, deleted = dict(layer.files()), layer.deletions()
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
    return _described(package, files, reason, why)


def _described(
    package: PackageRef, files: list[FileChange], reason: Reason | None = None, why: str = ""
) -> PackageChanges:
    is_in_place = package.unplugged and not package.has_own_parent
    return PackageChanges(
        name=package.name,
        version=package.version,
        label=package.label,
        archive=os.fsdecode(package.archive),
        path=package.path,
        location=package.path if is_in_place else package.storage,
        files=tuple(files),
        reason=reason,
        explanation=why or None,
        unplugged=package.unplugged is not None,
    )


def _type(mode: int) -> FileType:
    return _TYPES.get(stat.S_IFMT(mode), "special")
