"""How what a layer shows differs from its zip."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from zipoverlay import system
from zipoverlay.archive import Archive, Entry
from zipoverlay.overlay.index import Directory, Layer
from zipoverlay.vfs import attributes, content, paths, rescan
from zipoverlay.vfs.stored import StoredLayer
from zipoverlay.vfs.tree import Tree


@dataclass(frozen=True, slots=True)
class EntryChange:
    """A file, a symlink, an empty directory that came or went, or a directory's new mode."""

    path: bytes
    """Inside the archive."""
    kind: Literal["added", "modified", "deleted"]
    old_mode: int
    """The zip's `st_mode`; 0 for an added entry."""
    new_mode: int
    """The `st_mode` that shows; 0 for a deleted entry."""
    size: int
    """Of the content that shows or, for a deleted entry, that did. 0 for a directory."""
    content_changed: bool
    """False for a directory, and for a file of which only the permissions differ."""

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.new_mode or self.old_mode)

    @property
    def has_content(self) -> bool:
        """Whether a file or a symlink shows at the path."""
        return stat.S_ISREG(self.new_mode) or stat.S_ISLNK(self.new_mode)


def layer_changes(tree: Tree, archive: bytes) -> list[EntryChange]:
    """Sorted by path. Where a directory took a file's place, or the reverse, the deletion is first.

    Times and owners are not compared, and a stale layer has no changes.
    """
    changes = []
    # One operation for each directory, so that other threads get the tree in between.
    for directory in tree.run(_current_directories, tree, archive):
        changes += tree.run(_changes_within, directory)
    return sorted(changes, key=lambda change: (change.path, change.kind != "deleted"))


class LayerChanges(NamedTuple):
    """A layer's changes, and the way to what it shows."""

    tree: Tree
    layer: Layer
    changes: list[EntryChange]

    def has_directory(self, inner: bytes) -> bool:
        """Follows no symlink."""
        return self.tree.run(self.tree.index.find, self.layer.root.join(inner)) is not None

    def read(self, change: EntryChange) -> Iterator[bytes]:
        """The bytes of an added or modified file, whatever its mode, or a symlink's target."""
        yield from self.tree.run(self._open, change)

    def _open(self, change: EntryChange) -> Iterable[bytes]:
        parent, _, name = self.layer.root.join(change.path).rpartition(b"/")
        directory = self.tree.index.find(parent) or paths.directory_at(self.tree, parent)
        if stat.S_ISLNK(change.new_mode):
            return [content.read_link(directory, name)]
        return system.read_chunks(directory.open_file(name))


def applied_changes(tree: Tree, archive: bytes, zip_path: str) -> LayerChanges | None:
    """None if the changes were made to other content than the zip's."""
    layer = tree.layer(archive)
    # Loading a stale layer would warn of what the caller is about to report.
    if not layer.root.live and StoredLayer(layer.folder).looks_stale(zip_path):
        return None
    changes = layer_changes(tree, archive)
    return None if layer.stale else LayerChanges(tree, layer, changes)


def current_layer(tree: Tree, archive: bytes) -> Layer:
    """An operation: the loaded layer, with whatever other programs did to its zip and folder."""
    layer = tree.layers.get(archive)
    if layer is not None and layer.root.live:
        rescan.check_archive(tree, layer)
        tree.sweep(layer)
    return tree.root(archive).layer


def same_content(directory: Directory, name: bytes, found: os.stat_result, entry: Entry) -> bool:
    """Whether an upper entry, whose `lstat` is `found`, has the type and the bytes of the zip's."""
    archive = directory.layer.zip
    mode, size, _ = archive.describe(entry)
    if stat.S_IFMT(mode) != stat.S_IFMT(found.st_mode) or size != found.st_size:
        return False
    if stat.S_ISLNK(mode):
        return directory.open().read_link(name) == archive.read_all(entry)
    with open(directory.open_file(name), "rb") as copy:
        return all(copy.read(len(chunk)) == chunk for chunk in archive.chunks(entry))


def _current_directories(tree: Tree, archive: bytes) -> list[Directory]:
    root = current_layer(tree, archive).root
    return [each for each in root.subtree() if each.stored or each.deleted]


def _changes_within(directory: Directory) -> list[EntryChange]:
    if not directory.live:
        return []
    before = directory.layer.originals(directory.inner)
    gone = [name for name in before if not directory.has(name)]
    changes: list[EntryChange] = []
    for name in gone:
        changes += _deleted(directory.layer.zip, directory.inner_of(name), before[name])
    for name in list(directory.upper):
        changes += _covered(directory, name, before.get(name))
    return changes


def _covered(directory: Directory, name: bytes, entry: Entry | None) -> Iterator[EntryChange]:
    path, found = directory.inner_of(name), attributes.lstat(directory, name)
    is_directory = stat.S_ISDIR(found.st_mode)
    size = 0 if is_directory else found.st_size
    # Some systems give a symlink permissions, which mean nothing.
    mode = stat.S_IFLNK | 0o777 if stat.S_ISLNK(found.st_mode) else found.st_mode
    if entry is not None:
        old_mode = directory.layer.zip.describe(entry)[0]
        if stat.S_ISDIR(old_mode) == is_directory:
            differs = not (is_directory or same_content(directory, name, found, entry))
            if differs or system.portable_mode(found) != old_mode:
                yield EntryChange(path, "modified", old_mode, mode, size, differs)
            return
        yield from _deleted(directory.layer.zip, path, entry)
    child = directory.children.get(name)
    if child is None or child.is_empty():
        yield EntryChange(path, "added", 0, mode, size, not is_directory)


def _deleted(archive: Archive, top: bytes, entry: Entry) -> Iterator[EntryChange]:
    stack = [(top, entry)]
    while stack:
        path, entry = stack.pop()
        if below := archive.directories.get(path):
            stack += [(path + b"/" + name, each) for name, each in below.items()]
        else:
            mode, size, _ = archive.describe(entry)
            yield EntryChange(path, "deleted", mode, 0, size, not stat.S_ISDIR(mode))
