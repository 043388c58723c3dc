"""A package's changes as a Yarn patch, and what that has to leave out."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from zipoverlay import system
from zipoverlay.archive import Archive
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.edits import Edits
from zipoverlay.patching.compat import before_builtin
from zipoverlay.patching.diffs import versions, zipped_blob
from zipoverlay.patching.gitdiff import Blob
from zipoverlay.patching.patchfile import Unpatchable, file_patch
from zipoverlay.vfs import EntryChange
from zipoverlay.yarn.locator import Locator

_CACHE = b".cache"

# Yarn takes these from the registry or the lockfile, before it applies any patch.
_RESOLVED_FIELDS = ("dependencies", "optionalDependencies", "peerDependencies", "bin")


@dataclass
class Patch:
    """Paths start at the package's folder."""

    sections: dict[bytes, bytes] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The paths for each reason."""
    ignored_fields: list[str] = field(default_factory=list)
    """Those that the patch changes in the package's package.json to no effect."""

    @property
    def text(self) -> bytes:
        return b"".join(self.sections.values())


def make_patch(
    edits: Edits,
    base: Locator,
    published: Archive | None,
    changes: Iterable[EntryChange],
    *,
    caches: Sequence[bytes],
) -> Patch:
    """The patch for `base`, which is the package without Yarn's built-in patch.

    `published` is the zip of `base`, if that is not the edited one. `changes` are some of
    `edits.changes`, in order. A `.cache` folder is left out unless one of the paths in
    `caches` is that folder or lies in it.
    """
    maker = _Maker(edits, base, published, caches)
    for change in changes:
        maker.add(change)
    return maker.finish()


class _Maker:
    def __init__(
        self, edits: Edits, base: Locator, published: Archive | None, caches: Sequence[bytes]
    ) -> None:
        self._edits, self._base, self._published, self._caches = edits, base, published, caches
        self._package, self._zip = edits.package, edits.zip
        self._patch = Patch()
        self._deleted: set[bytes] = set()
        self._left_out: dict[tuple[str, str], None] = {}

    def add(self, change: EntryChange) -> None:
        if cache := self._unwanted_cache(change):
            self._leave(cache, "a cache goes in only if it is given as a PATH", folder=True)
            return
        try:
            self._carry(change)
        except Unpatchable as reason:
            folder = stat.S_ISDIR(change.new_mode or change.old_mode)
            self._leave(change.path, str(reason), folder=folder)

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
        if stat.S_ISDIR(change.new_mode or change.old_mode):
            raise Unpatchable("a patch cannot add or remove an empty folder")
        old, new = versions(self._edits, change)
        if change.new_mode and new is None:
            raise Unpatchable("a patch cannot carry a pipe, a socket or a device")
        if old is None:
            self._require_room(change.path)
        if self._published is not None:
            inner = b"node_modules/%b/%b" % (os.fsencode(self._base.name), path)
            published = _blob_at(self._published, inner)
            old, new = published, before_builtin(published, old, new)

        if section := file_patch(path, old, new):
            self._patch.sections[path] = section
        if new is None:
            self._deleted.add(change.path)
        elif old is not None:
            if old.mode != new.mode:
                self._leave(change.path, _about_mode(change))
            if path == b"package.json":
                self._patch.ignored_fields = _changed_fields(old, new)

    def _require_room(self, path: bytes) -> None:
        """Yarn's whole install fails on a new file that has something in its way."""
        if path in self._zip.directories:
            raise Unpatchable("a patch cannot put a file in a folder's place")
        while (parent := os.path.dirname(path)) not in self._zip.directories:
            path = parent
        if _blob_at(self._zip, path) and path not in self._deleted:
            raise Unpatchable("its folder takes the place of a file that the patch does not delete")

    def _unwanted_cache(self, change: EntryChange) -> bytes | None:
        """What the zip itself ships in a `.cache` folder is no cache."""
        folders = change.path.split(b"/")[: None if stat.S_ISDIR(change.new_mode) else -1]
        if change.kind != "added" or _CACHE not in folders:
            return None
        cache = b"/".join(folders[: folders.index(_CACHE) + 1])
        asked = any((each + b"/").startswith(cache + b"/") for each in self._caches)
        return None if asked else cache

    def _emptied_folders(self) -> list[bytes]:
        def is_emptied(folder: bytes) -> bool:
            below = (folder + b"/" + name for name in self._zip.directories[folder])
            return all(
                is_emptied(path) if path in self._zip.directories else path in self._deleted
                for path in below
            )

        folders = {os.path.dirname(path) for path in self._deleted}
        gone = (folder for folder in folders if not self._edits.has_directory(folder))
        return sorted(filter(is_emptied, gone))

    def _leave(self, path: bytes, reason: str, *, folder: bool = False) -> None:
        self._left_out[reason, self._package.relative(path) + "/" * folder] = None


def replace_file(path: Path, data: bytes) -> None:
    """Write atomically, through a symlink, and keep the file's permissions."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                found = target.stat()
                with suppress(PermissionError):
                    system.set_owner(file.fileno(), (found.st_uid, found.st_gid))
                system.set_mode(file.fileno(), found.st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise ZipOverlayError(
            f"cannot write {path} ({error.strerror}); correct that and run the command again"
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _about_mode(change: EntryChange) -> str:
    if not stat.S_ISDIR(change.new_mode) and (change.old_mode ^ change.new_mode) & stat.S_IXUSR:
        return "Yarn ignores a change to the executable bit"
    return "a patch cannot change permissions"


def _blob_at(archive: Archive, path: bytes) -> Blob | None:
    parent, _, name = path.rpartition(b"/")
    entry = archive.directories.get(parent, {}).get(name)
    return None if entry is None else zipped_blob(archive, entry)


def _changed_fields(old: Blob, new: Blob) -> list[str]:
    with suppress(ValueError, AttributeError):
        before, after = json.loads(old.text or b""), json.loads(new.text or b"")
        return [name for name in _RESOLVED_FIELDS if before.get(name) != after.get(name)]
    return []
