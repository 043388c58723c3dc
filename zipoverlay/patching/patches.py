"""A package's changes as a Yarn patch, and what that has to leave out."""

import os
import posixpath
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress

from zipoverlay.packages.edits import Blob, Edits, blob_at
from zipoverlay.patching.patchfile import Unpatchable, before_builtin, file_patch, without_crlf
from zipoverlay.vfs import EntryChange
from zipoverlay.yarn.packagejson import parse_package_json

#: Gives a package's files by their paths.
Files = Callable[[bytes], Blob | None]

_GENERATED = {
    "cache": "a cache goes in only if it is given as a PATH",
    "leftover": "what an editor or another tool left behind goes in only if it is given as a PATH",
    "build": "a build's output goes in only if it is given as a PATH",
}

# Yarn takes these from the registry or the lockfile, before it applies any patch.
_RESOLVED_FIELDS = ("dependencies", "optionalDependencies", "peerDependencies", "bin")


class Patch:
    """The patch of one package, change by change. Paths start at the package's folder."""

    def __init__(self, edits: Edits, published: Files | None, named: Sequence[bytes]) -> None:
        """`published` is the package without Yarn's built-in patch, if the edited one has that.

        Generated files are left out unless they are `named`.
        """
        self._edits, self._published, self._named = edits, published, named
        self._package, self._zip = edits.package, edits.zip
        self._deleted: set[bytes] = set()
        self.sections: dict[bytes, bytes] = {}
        #: The changes that are in the patch whole, but for their line ends.
        self.carried: list[EntryChange] = []
        #: The paths for each reason.
        self.left_out: dict[str, set[str]] = {}
        #: How many edits it cannot carry. Generated files and emptied folders do not count.
        self.refused = 0
        #: The files whose added lines end in CRLF, and in LF once Yarn has applied the patch.
        self.with_lf: list[str] = []
        #: The fields that the patch changes in the package's package.json to no effect.
        self.ignored_fields: list[str] = []

    def add(self, change: EntryChange) -> None:
        """Call it in the order of `edits.changes`."""
        if found := self._edits.generated(change, self._named):
            self._leave(found.top, _GENERATED[found.kind], folder=found.is_folder)
            return
        try:
            self._carry(change)
        except FileNotFoundError:
            self._leave(change.path, "it vanished while the patch was being made")
            self.refused += change.kind != "added"
        except Unpatchable as reason:
            self._leave(change.path, str(reason), folder=change.is_directory)
            self.refused += 1

    def finish(self) -> bytes:
        """The patch's text."""
        for folder in {posixpath.dirname(path) for path in self._deleted}:
            if not self._edits.has_directory(folder) and self._is_emptied(folder):
                self._leave(folder, "a patch cannot remove a folder, so it stays, empty", True)
        return b"".join(self.sections.values())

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
        old, new = self._edits.sides(change)
        if change.new_mode and new is None:
            raise Unpatchable("a patch cannot carry a pipe, a socket or a device")
        if old is None:
            self._require_room(change.path)
        edited = new
        new = new and without_crlf(old, new)
        has_lost_crs = new is not edited
        if self._published is not None:
            published = self._published(path)
            old, new = published, before_builtin(published, old, new)

        if section := file_patch(path, old, new):
            self.sections[path] = section
        if has_lost_crs:
            self.with_lf.append(os.fsdecode(path))
        if new is None:
            self._deleted.add(change.path)
        elif old is not None:
            if path == b"package.json":
                self.ignored_fields = _changed_fields(old, new)
            if old.mode != new.mode:
                raise Unpatchable(_about_mode(change))
        self.carried.append(change)

    def _require_room(self, path: bytes) -> None:
        """Yarn's whole install fails on a new file that has something in its way."""
        if path in self._zip.directories:
            raise Unpatchable("a patch cannot put a file in a folder's place")
        while (parent := posixpath.dirname(path)) not in self._zip.directories:
            path = parent
        if blob_at(self._zip, path) and path not in self._deleted:
            raise Unpatchable("its folder takes the place of a file that the patch does not delete")

    def _is_emptied(self, path: bytes) -> bool:
        if path not in self._zip.directories:
            return path in self._deleted
        return all(self._is_emptied(path + b"/" + name) for name in self._zip.directories[path])

    def _leave(self, path: bytes, reason: str, folder: bool = False) -> None:
        self.left_out.setdefault(reason, set()).add(self._package.relative(path) + "/" * folder)


def _about_mode(change: EntryChange) -> str:
    if not stat.S_ISDIR(change.new_mode) and (change.old_mode ^ change.new_mode) & stat.S_IXUSR:
        return "Yarn ignores a change to the executable bit"
    return "a patch cannot change permissions"


def _changed_fields(old: Blob, new: Blob) -> list[str]:
    with suppress(ValueError, AttributeError):
        before, after = parse_package_json(old.text or b""), parse_package_json(new.text or b"")
        return [name for name in _RESOLVED_FIELDS if before.get(name) != after.get(name)]
    return []
