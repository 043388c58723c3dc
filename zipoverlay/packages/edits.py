"""How one package differs from its zip, with the content of both sides."""

from __future__ import annotations

import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from zipoverlay import system, vfs
from zipoverlay.archive import Archive
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.records import read_build_record


@dataclass(frozen=True)
class Edits:
    """What `status`, `diff`, `patch` and `reapply` work from. Paths are those of the archive."""

    package: PackageRef
    folder: str
    """Where its notes are: the layer's folder, or an unplugged package's `records`."""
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

    def with_build_record(self, record: dict[bytes, str]) -> Edits:
        """A built file that has changed since is an edit."""
        recorded = (change for change in self.changes if change.path in record)
        built = frozenset(each.path for each in recorded if record[each.path] == self.id_of(each))
        return replace(self, build_output=built)

    def whole_tree(self, path: bytes) -> bytes | None:
        """The outermost directory that was added or deleted along with a path."""
        outermost, folder = None, posixpath.dirname(path)
        while folder and not (folder in self.zip.directories and self.has_directory(folder)):
            outermost, folder = folder, posixpath.dirname(folder)
        return outermost


def digest(chunks: Iterable[bytes]) -> str:
    from xxhash import xxh3_128

    state = xxh3_128()
    for chunk in chunks:
        state.update(chunk)
    return state.hexdigest()


def overlay_edits(tree: vfs.Tree, package: PackageRef) -> Edits | None:
    """None if the overlay's changes were made to other content than the zip now has."""
    archive = package.archive
    zip_path = tree.catalog.locate(archive) or ""
    changes = vfs.applied_changes(tree, archive, zip_path)
    if changes is None:
        return None
    edits = Edits(
        package,
        vfs.layer_folder(tree, archive),
        vfs.layer_zip(tree, archive),
        zip_path,
        changes,
        partial(vfs.changed_content, tree, archive),
        lambda path: vfs.shows_directory(tree, archive + b"/" + path),
    )
    return edits.with_build_record(read_build_record(edits.folder) or {})


def is_selected(path: bytes, selection: Sequence[bytes]) -> bool:
    """Whether a path is one of `selection`, or below one. An empty one selects everything."""
    return not selection or any(
        not top or path == top or path.startswith(top + b"/") for top in selection
    )


def read_entry(path: bytes, mode: int) -> Iterator[bytes]:
    """The content of a file on disk, or the target of a symlink."""
    yield from [system.link_target(path)] if stat.S_ISLNK(mode) else vfs.read_chunks(path)
