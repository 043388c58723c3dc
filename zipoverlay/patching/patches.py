"""A package's changes as a Yarn patch, and what that has to leave out."""

from __future__ import annotations

import os
import posixpath
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from zipoverlay.archive import Archive
from zipoverlay.packages.edits import Edits
from zipoverlay.packages.generated import generated
from zipoverlay.patching.compat import before_builtin
from zipoverlay.patching.diffs import blob_at, versions
from zipoverlay.patching.gitdiff import Blob
from zipoverlay.patching.patchfile import Unpatchable, file_patch, without_crlf
from zipoverlay.vfs import EntryChange
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.packagejson import parse_package_json

_GENERATED = {
    "cache": "a cache goes in only if it is given as a PATH",
    "leftover": "what an editor or another tool left behind goes in only if it is given as a PATH",
    "build": "a build's output goes in only if it is given as a PATH",
}

# Yarn takes these from the registry or the lockfile, before it applies any patch.
_RESOLVED_FIELDS = ("dependencies", "optionalDependencies", "peerDependencies", "bin")


@dataclass
class Patch:
    """Paths start at the package's folder."""

    sections: dict[bytes, bytes] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The paths for each reason."""
    refused: int = 0
    """How many edits it cannot carry. Generated files and emptied folders do not count."""
    ignored_fields: list[str] = field(default_factory=list)
    """Those that the patch changes in the package's package.json to no effect."""
    with_lf: list[str] = field(default_factory=list)
    """The files whose added lines end in CRLF, and in LF once Yarn has applied the patch."""
    carried: list[EntryChange] = field(default_factory=list)
    """The changes that are in the patch whole, but for those line ends."""

    @property
    def text(self) -> bytes:
        return b"".join(self.sections.values())


def make_patch(
    edits: Edits,
    base: Locator,
    published: Archive | None,
    changes: Iterable[EntryChange],
    *,
    named: Sequence[bytes],
) -> Patch:
    """The patch for `base`, which is the package without Yarn's built-in patch.

    `published` is the zip of `base`, if that is not the edited one. `changes` are some of
    `edits.changes`, in order. Generated files are left out unless they are `named`.
    """
    maker = _Maker(edits, base, published, named)
    for change in changes:
        maker.add(change)
    return maker.finish()


class _Maker:
    def __init__(
        self, edits: Edits, base: Locator, published: Archive | None, named: Sequence[bytes]
    ) -> None:
        self._edits, self._base, self._published, self._named = edits, base, published, named
        self._package, self._zip = edits.package, edits.zip
        self._patch = Patch()
        self._deleted: set[bytes] = set()
        self._left_out: dict[tuple[str, str], None] = {}

    def add(self, change: EntryChange) -> None:
        if found := generated(self._edits, change, self._named):
            self._leave(found.top, _GENERATED[found.kind], folder=found.is_folder)
            return
        try:
            self._carry(change)
        except FileNotFoundError:
            self._leave(change.path, "it vanished while the patch was being made")
            self._patch.refused += change.kind != "added"
        except Unpatchable as reason:
            self._leave(change.path, str(reason), folder=change.is_directory)
            self._patch.refused += 1

    def finish(self) -> Patch:
        for folder in self._emptied_folders():
            self._leave(folder, "a patch cannot remove a folder, so it stays, empty", folder=True)
        for reason, path in self._left_out:
            self._patch.left_out.setdefault(reason, []).append(path)
        return self._patch

    def _carry(self, change: EntryChange) -> None:
        if not change.path.startswith(self._package.folder + b"/"):
            if change.path == self._package.folder and change.kind == "modified":
                raise Unpatchable("a patch cannot change permissions")
            raise Unpatchable("a patch cannot reach outside the package's folder")
        path = change.path[len(self._package.folder) + 1 :]
        if change.kind == "modified" and not change.content_changed:
            raise Unpatchable(_about_mode(change))
        if change.is_directory:
            raise Unpatchable("a patch cannot add or remove an empty folder")
        old, new = versions(self._edits, change)
        if change.new_mode and new is None:
            raise Unpatchable("a patch cannot carry a pipe, a socket or a device")
        if old is None:
            self._require_room(change.path)
        edited = new
        new = new and without_crlf(old, new)
        has_lost_crs = new is not edited
        if self._published is not None:
            inner = b"node_modules/%b/%b" % (os.fsencode(self._base.name), path)
            published = blob_at(self._published, inner)
            old, new = published, before_builtin(published, old, new)

        if section := file_patch(path, old, new):
            self._patch.sections[path] = section
        if has_lost_crs:
            self._patch.with_lf.append(os.fsdecode(path))
        if new is None:
            self._deleted.add(change.path)
        elif old is not None:
            if path == b"package.json":
                self._patch.ignored_fields = _changed_fields(old, new)
            if old.mode != new.mode:
                raise Unpatchable(_about_mode(change))
        self._patch.carried.append(change)

    def _require_room(self, path: bytes) -> None:
        """Yarn's whole install fails on a new file that has something in its way."""
        if path in self._zip.directories:
            raise Unpatchable("a patch cannot put a file in a folder's place")
        while (parent := posixpath.dirname(path)) not in self._zip.directories:
            path = parent
        if blob_at(self._zip, path) and path not in self._deleted:
            raise Unpatchable("its folder takes the place of a file that the patch does not delete")

    def _emptied_folders(self) -> list[bytes]:
        def is_emptied(folder: bytes) -> bool:
            below = (folder + b"/" + name for name in self._zip.directories[folder])
            return all(
                is_emptied(path) if path in self._zip.directories else path in self._deleted
                for path in below
            )

        folders = {posixpath.dirname(path) for path in self._deleted}
        gone = (folder for folder in folders if not self._edits.has_directory(folder))
        return sorted(filter(is_emptied, gone))

    def _leave(self, path: bytes, reason: str, *, folder: bool = False) -> None:
        self._left_out[reason, self._package.relative(path) + "/" * folder] = None


def _about_mode(change: EntryChange) -> str:
    if not stat.S_ISDIR(change.new_mode) and (change.old_mode ^ change.new_mode) & stat.S_IXUSR:
        return "Yarn ignores a change to the executable bit"
    return "a patch cannot change permissions"


def _changed_fields(old: Blob, new: Blob) -> list[str]:
    with suppress(ValueError, AttributeError):
        before, after = parse_package_json(old.text or b""), parse_package_json(new.text or b"")
        return [name for name in _RESOLVED_FIELDS if before.get(name) != after.get(name)]
    return []
