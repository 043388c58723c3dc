"""What a `Folder` holds, read one directory at a time, so that no file costs a path walk."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias, cast

from zipoverlay.archive import Archive, Entry
from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.entries import Folder, Item, Link, Text
from zipoverlay.layouts.store import STORE
from zipoverlay.overlay.index import Directory
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.vfs import attributes, content, paths
from zipoverlay.vfs.tree import Tree

CHUNK_SIZE = 1 << 20


class File(NamedTuple):
    executable: bool
    size: int
    stamp: int | bytes
    """Changes when the content may have, and costs no read."""
    chunks: Callable[[], Iterable[bytes]]


class Symlink(NamedTuple):
    target: bytes
    backing: bytes | None = None
    """Its own tree path, if it lies in a zip or in the overlay."""
    disk: bytes | None = None
    """Its own path, if it lies on disk."""


class Special(NamedTuple):
    """Something that cannot be copied."""

    reason: str


Node: TypeAlias = Folder | File | Symlink | Special

# Caches, and what tools left in a layout that was once mounted.
_NOT_GENERATED = frozenset({b".cache", b".vite", b".vite-temp", b".bin", STORE.encode()})
_SPECIALS = {stat.S_IFSOCK: "a socket", stat.S_IFIFO: "a named pipe"}


class Reader:
    """Lists folders. `is_private` tells which entries of the user's own folders are not copied."""

    def __init__(
        self, tree: Tree, is_private: Callable[[bytes], bool] = lambda path: False
    ) -> None:
        self.tree = tree
        self.is_private = is_private

    def children(self, folder: Folder) -> dict[bytes, Node]:
        found: dict[bytes, Node] = {}
        if folder.backing is not None:
            found = self.tree.run(self._in_tree, folder.backing)
        elif folder.disk is not None:
            found = self._on_disk(os.fsencode(folder.disk), folder)
        for name in folder.masked:
            found.pop(name, None)
        for name, item in folder.entries.items():
            if not self._is_private_entry(folder, name, item):
                found[name] = node_of(item)
        return found

    def at(self, directory: Directory, name: bytes) -> Node:
        """An operation: the node of an entry that exists."""
        if not name or name in directory.children:
            return Folder(backing=directory.join(name) if name else directory.path)
        if name in directory.upper:
            found = attributes.lstat(directory, name)
            if not stat.S_ISLNK(found.st_mode):
                return _stored(found, partial(self._overlay_chunks, directory, name))
        else:
            archive, entry = directory.layer.zip, directory.lower[name]
            mode, size, _ = archive.describe(entry)
            if stat.S_ISREG(mode):
                chunks = partial(_whole, archive) if size <= CHUNK_SIZE else archive.chunks
                executable = bool(mode & stat.S_IXUSR)
                return File(executable, size, archive.checksum(entry), partial(chunks, entry))
        return Symlink(content.read_link(self.tree, directory, name), backing=directory.join(name))

    def _is_private_entry(self, folder: Folder, name: bytes, item: Item) -> bool:
        """A layout spells out the real folders on the way to a workspace."""
        return (
            isinstance(item, Folder)
            and item.precious
            and name != b"node_modules"
            and item.disk == f"{folder.disk}/{os.fsdecode(name)}"
            and self.is_private(os.fsencode(item.disk))
        )

    def _in_tree(self, path: bytes) -> dict[bytes, Node]:
        # A missing zip is an error, and a missing folder in it is only empty.
        self._require_zip(path.partition(b"/")[0])
        try:
            directory = paths.directory_at(self.tree, path)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        return {name: self.at(directory, name) for name in directory.names()}

    def _require_zip(self, name: bytes) -> None:
        catalog = self.tree.catalog
        zipped = None if name in self.tree.layers else catalog.locate(name)
        on_its_way = isinstance(catalog, ProjectCatalog) and catalog.promises(name)
        if zipped is not None and not on_its_way and not os.path.exists(zipped):
            raise ZipOverlayError(f"{zipped} is missing; run `yarn install`")
        self.tree.root(name)

    def _on_disk(self, path: bytes, folder: Folder) -> dict[bytes, Node]:
        names: list[bytes] = []
        with suppress(FileNotFoundError, NotADirectoryError):
            names = os.listdir(path)
        return {
            name: on_disk(path + b"/" + name, precious=folder.precious)
            for name in names
            # Before any `stat`: what is left out may be a mount, and a dead one.
            if name not in folder.masked
            and not (folder.precious and self.is_private(path + b"/" + name))
        }

    def _overlay_chunks(self, directory: Directory, name: bytes) -> Iterator[bytes]:
        opening = partial(self.tree.store.open, directory.path, name, os.O_RDONLY)
        return _chunks(self.tree.run(directory.retry_with_access, name, opening))


def node_of(item: Item) -> Node:
    if isinstance(item, Link):
        return Symlink(item.target)
    if isinstance(item, Text):
        data = item.content
        return File(bool(item.mode & stat.S_IXUSR), len(data), data, lambda: (data,))
    return item


def on_disk(path: bytes, *, precious: bool = False) -> Node:
    found = os.lstat(path)
    if stat.S_ISDIR(found.st_mode):
        return Folder(disk=os.fsdecode(path), precious=precious)
    if stat.S_ISLNK(found.st_mode):
        return Symlink(os.readlink(path), disk=path)
    return _stored(found, lambda: _chunks(os.open(path, os.O_RDONLY | os.O_NONBLOCK)))


def generated(reader: Reader, node_modules: Folder) -> dict[bytes, Node]:
    """What tools have made beside the packages of a `node_modules`, but for their caches."""
    made = reader.children(Folder(backing=node_modules.backing))
    return {
        name: node
        for name, node in made.items()
        if name not in _NOT_GENERATED and name not in node_modules.entries
    }


def holding(nodes: Mapping[bytes, Node], behind: Folder) -> Folder:
    """`behind` with more entries. Only a `Reader` can list the result."""
    return behind._replace(entries=cast("dict[bytes, Item]", {**behind.entries, **nodes}))


def _stored(found: os.stat_result, chunks: Callable[[], Iterable[bytes]]) -> Node:
    if not stat.S_ISREG(found.st_mode):
        return Special(_SPECIALS.get(stat.S_IFMT(found.st_mode), "a device"))
    return File(bool(found.st_mode & stat.S_IXUSR), found.st_size, found.st_ctime_ns, chunks)


def _whole(archive: Archive, entry: Entry) -> tuple[bytes]:
    return (archive.read_all(entry),)


def _chunks(fd: int) -> Iterator[bytes]:
    with open(fd, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK_SIZE):
            yield chunk
