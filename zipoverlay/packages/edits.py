"""How one package differs from its zip, and which of those changes are the user's edits."""

import fnmatch
import hashlib
import json
import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple, Self

from xxhash import xxh3_128

from zipoverlay import system, vfs
from zipoverlay.archive import Archive
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.lookup import PackageRef

#: A larger file counts as binary, so that no file of any size is loaded whole.
TEXT_LIMIT = 64 * 1024 * 1024
# Git's own rule: a file is binary if there is a NUL this near its start.
_SNIFFED = 8000

_CACHES = """
.cache .vite .vite-temp .prisma .turbo .parcel-cache .nyc_output .tmp .temp __pycache__
"""
# Vitest 4 has TypeScript write one into Vitest's own `dist`.
_CACHE_FILE = b".tsbuildinfo"
_EDITORS = """
*~ .*.sw[a-p] *.swp *.swo 4913 .netrwhist .#* #*# *.save *.save.[0-9]* *.kate-swp *.crswap
*___jb_tmp___ *___jb_old___ .goutputstream-* .~lock.* ~$* *.sublime-workspace *.bak
.idea .vscode .vs .history
"""
_FILE_MANAGERS = """
.DS_Store ._* __MACOSX .AppleDouble Thumbs.db ehthumbs.db desktop.ini *:Zone.Identifier
.directory .Trash-* .fuse_hidden* .nfs[0-9a-f]*
"""
_MERGE_TOOLS = """
*.orig *.rej *_BACKUP_[0-9]* *_BASE_[0-9]* *_LOCAL_[0-9]* *_REMOTE_[0-9]* .git
.zipoverlay-*.tmp
"""


def _any_of(patterns: str) -> re.Pattern[bytes]:
    return re.compile("|".join(map(fnmatch.translate, patterns.split())).encode(), re.IGNORECASE)


_CACHE = _any_of(_CACHES)
_LEFTOVER = _any_of(_EDITORS + _FILE_MANAGERS + _MERGE_TOOLS)


class Replaced(ZipOverlayError):
    """The overlay's changes were made to other content than the zip now has."""


class Generated(NamedTuple):
    kind: Literal["cache", "leftover", "build"]
    top: bytes
    """The path to name in order to have it after all: its own, or that of a folder above it."""
    is_folder: bool


@dataclass(frozen=True)
class Blob:
    """One version of a file, a symlink or a directory. It is read only as far as needed."""

    st_mode: int
    size: int
    chunks: Callable[[], Iterable[bytes]]

    @classmethod
    def of(cls, data: bytes, st_mode: int = stat.S_IFREG | 0o644) -> Self:
        return cls(st_mode, len(data), lambda: (data,))

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.st_mode)

    @property
    def mode(self) -> int:
        """One of the three modes that git tells apart."""
        if self.is_link:
            return stat.S_IFLNK
        return stat.S_IFREG | (0o755 if self.st_mode & stat.S_IXUSR else 0o644)

    @cached_property
    def text(self) -> bytes | None:
        """None for a binary file."""
        if self.size > TEXT_LIMIT:
            return None
        data = bytearray()
        for chunk in self.chunks():
            data += chunk
            if data.find(0, 0, _SNIFFED) >= 0:
                return None
        return bytes(data)

    @cached_property
    def id(self) -> bytes:
        """Git's id for the content."""
        size = self.size if self.text is None else len(self.text)  # It may have grown since.
        sha1 = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
        for chunk in self.chunks() if self.text is None else (self.text,):
            sha1.update(chunk)
        return sha1.hexdigest().encode()


def blob_at(archive: Archive, path: bytes) -> Blob | None:
    """None unless the zip has a file or a symlink there."""
    if (entry := archive.find(path)) is None or path in archive.directories:
        return None
    mode, size, _ = archive.describe(entry)
    return Blob(mode, size, partial(archive.chunks, entry))


def is_folder(blob: Blob | None) -> bool:
    return blob is not None and stat.S_ISDIR(blob.st_mode)


@dataclass(frozen=True)
class Edits:
    """What `status`, `diff`, `patch` and `reapply` work from. Paths are those of the archive."""

    package: PackageRef
    zip: Archive
    zip_path: str
    changes: list[vfs.EntryChange]
    read: Callable[[vfs.EntryChange], Iterable[bytes]]
    """The new content of a file, or target of a symlink."""
    has_directory: Callable[[bytes], bool]
    """Whether the edited package has a directory at this path."""
    build_output: frozenset[bytes] = frozenset()
    """The paths of the changes that an install's builds made."""
    _ids: dict[bytes, str] = field(default_factory=dict)

    def sides(self, change: vfs.EntryChange) -> tuple[Blob | None, Blob | None]:
        """The zip's version and the edited one. A pipe, a socket or a device counts as absent."""
        if change.is_directory:
            old, new = (Blob.of(b"", m) if m else None for m in (change.old_mode, change.new_mode))
            return old, new
        old = blob_at(self.zip, change.path) if change.old_mode else None
        new = Blob(change.new_mode, change.size, partial(self.read, change))
        return old, new if change.has_content else None

    def id_of(self, change: vfs.EntryChange) -> str:
        """Names a change in notes. It differs once the file has another mode or content."""
        key = b"%o %b" % (change.new_mode, change.path)
        if key not in self._ids:
            try:
                content = digest(self.read(change) if change.has_content else ())
            except FileNotFoundError:
                content = "gone"
            self._ids[key] = digest([self.package.archive, b"\0", key, b"\0", content.encode()])
        return self._ids[key]

    def with_build_record(self, record: dict[bytes, str]) -> Self:
        """A built file that has changed since is an edit."""
        recorded = (change for change in self.changes if change.path in record)
        built = frozenset(each.path for each in recorded if record[each.path] == self.id_of(each))
        return replace(self, build_output=built)

    def has_path(self, path: bytes) -> bool:
        """Whether the zip or the edited package has it."""
        return os.path.lexists(self.package.on_disk(path)) or self.zip.find(path) is not None

    def whole_tree(self, path: bytes) -> bytes | None:
        """The outermost directory that was added or deleted along with a path."""
        outermost, folder = None, posixpath.dirname(path)
        while folder and not (folder in self.zip.directories and self.has_directory(folder)):
            outermost, folder = folder, posixpath.dirname(folder)
        return outermost

    def generated(self, change: vfs.EntryChange, named: Sequence[bytes] = ()) -> Generated | None:
        """None for an edit, and if one of the `named` paths is its `top` or lies below that."""
        found = self.generated_by_name(change)
        if found is None and change.path in self.build_output:
            tree = self.whole_tree(change.path)
            found = Generated("build", tree or change.path, change.is_directory or tree is not None)
        return None if found and any(is_selected(path, [found.top]) for path in named) else found

    def generated_by_name(self, change: vfs.EntryChange) -> Generated | None:
        """What the zip itself ships is part of the package."""
        names = change.path.split(b"/") if change.kind == "added" else []
        for depth, name in enumerate(names, 1):
            top = b"/".join(names[:depth])
            if is_selected(self.package.folder, [top]):
                continue
            is_folder = change.is_directory or top != change.path
            if (is_folder and is_cache_name(name)) or name.endswith(_CACHE_FILE):
                return Generated("cache", top, is_folder)
            if _LEFTOVER.match(name) and top not in self.zip.directories:
                return Generated("leftover", top, is_folder)
        return None


def digest(chunks: Iterable[bytes]) -> str:
    state = xxh3_128()
    for chunk in chunks:
        state.update(chunk)
    return state.hexdigest()


def overlay_edits(tree: vfs.Tree, package: PackageRef) -> Edits:
    archive = package.archive
    zip_path = tree.catalog.locate(archive) or ""
    if (diff := vfs.applied_changes(tree, archive, zip_path)) is None:
        raise Replaced(f"the changes to {package.label} no longer apply: see `zipoverlay status`")
    edits = Edits(package, diff.layer.zip, zip_path, diff.changes, diff.read, diff.has_directory)
    return edits.with_build_record(read_build_record(package.storage) or {})


def build_record_path(folder: str) -> str:
    """Beside the notes of the changes in `folder`, so that it goes when they do."""
    return f"{os.path.dirname(vfs.notes_path(folder))}/built"


def read_build_record(folder: str) -> dict[bytes, str] | None:
    """The `Edits.id_of` each change that a build made, by path. None if no install recorded any."""
    with suppress(OSError, ValueError, AttributeError):
        record = json.loads(Path(build_record_path(folder)).read_bytes())
        return {os.fsencode(path): change for path, change in record.items()}
    return None


def write_build_record(folder: str, record: dict[bytes, str]) -> None:
    os.makedirs(os.path.dirname(path := build_record_path(folder)), exist_ok=True)
    with system.atomic_replace(path) as file:
        file.write(json.dumps({os.fsdecode(each): record[each] for each in record}).encode())


def is_cache_name(name: bytes) -> bool:
    return _CACHE.match(name) is not None


def is_selected(path: bytes, selection: Sequence[bytes]) -> bool:
    """Whether a path is one of `selection`, or below one. An empty one selects everything."""
    return not selection or any(
        not top or path == top or path.startswith(top + b"/") for top in selection
    )


def read_entry(path: bytes, mode: int) -> Iterator[bytes]:
    """The content of a file on disk, or the target of a symlink."""
    yield from [system.link_target(path)] if stat.S_ISLNK(mode) else system.read_chunks(path)
