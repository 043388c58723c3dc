"""One map from the hash of a directory's tree path to that directory's record.

A directory has a record exactly as long as it is live. So one lookup of a path's directory part
tells overlay, zip or absent, and a deleted tree needs no marks below it: its records are gone.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar, cast

from xxhash import xxh3_128_digest

from zipoverlay import system
from zipoverlay.archive import Archive, Entry
from zipoverlay.overlay.layer import LayerFolder
from zipoverlay.overlay.metadata import base_path, copy_base, link_base
from zipoverlay.overlay.store import RESERVED, Store
from zipoverlay.overlay.tombstones import NO_NAMES
from zipoverlay.system import OpenFolder

T = TypeVar("T")

key_of = xxh3_128_digest

NO_ENTRIES: Mapping[bytes, Entry] = {}
_NO_CHILDREN: dict[bytes, Directory] = {}
# Keeping a record sorted doubles its size, which only repeated listings of a large one are worth.
_SORTED_FROM = 256


@dataclass(slots=True, eq=False, repr=False)
class Directory:
    """The record of one directory. It keeps its identity when the directory is renamed."""

    layer: Layer
    parent: Directory | None
    path: bytes
    #: False once the directory is deleted, and for a layer's root while it is not loaded.
    live: bool = False
    #: The zip's own entry for this directory; None if it has none or a tombstone hides it.
    entry: Entry | None = None
    lower: Mapping[bytes, Entry] = field(default_factory=lambda: NO_ENTRIES)
    #: The archive that `lower` is of. A reader without the lock checks it before and after.
    archive: Archive | None = None
    deleted: Set[bytes] = NO_NAMES
    #: Whether the overlay has a folder for this directory.
    stored: bool = False
    #: Whether the names in that folder are known to be durable.
    synced: bool = False
    #: The file type (`S_IFMT` bits) of each entry in that folder.
    upper: dict[bytes, int] = field(default_factory=dict)
    #: Most directories have none, and share one empty map. Change it through `adopt`.
    children: dict[bytes, Directory] = field(default_factory=lambda: _NO_CHILDREN)
    #: An inode number to keep, when it no longer follows from the path; otherwise 0.
    number: int = 0
    #: The folder's ctime when it was last scanned; 0 if that says nothing.
    stamp: int = 0
    #: Finished `stat` results of zip entries, for the library.
    stats: dict[bytes, os.stat_result] | None = None

    @property
    def name(self) -> bytes:
        return self.path.rpartition(b"/")[2]

    @property
    def inner(self) -> bytes:
        """The path inside the archive."""
        return self.path.partition(b"/")[2]

    def join(self, name: bytes) -> bytes:
        return self.path + b"/" + name

    def inner_of(self, name: bytes) -> bytes:
        return self.join(name).partition(b"/")[2]

    def open(self) -> OpenFolder:
        """Its folder in the overlay."""
        return self.layer.store.directory(self.path)

    def open_file(self, name: bytes, flags: int = os.O_RDONLY) -> int:
        """A descriptor of an upper entry, whatever its mode."""
        return self.in_folder(lambda folder: folder.open(name, flags), name)

    def in_folder(self, step: Callable[[OpenFolder], T], name: bytes = b"") -> T:
        """Run a step on its folder, whatever the modes of that and of the entry `name`."""
        try:
            return step(self.open())
        except PermissionError:
            with self.layer.holding(), self.layer.mode_log.widening():
                self.layer.mode_log.widen(self.join(name) if name else self.path)
                return step(self.open())

    def adopt(self, name: bytes, child: Directory) -> None:
        if self.children is _NO_CHILDREN:
            self.children = {}
        self.children[name] = child

    def zipped(self, name: bytes) -> Entry | None:
        """The zip's entry for `name` unless a tombstone hides it. An upper entry may cover it."""
        return None if name in self.deleted else self.lower.get(name)

    def has(self, name: bytes) -> bool:
        return name in self.upper or (name in self.lower and name not in self.deleted)

    def is_empty(self) -> bool:
        return not self.upper and self.lower.keys() <= self.deleted

    def is_untouched(self) -> bool:
        """Whether it has entries, and all of them are the zip's as they came."""
        return bool(self.lower) and not self.upper and not self.deleted

    def names(self) -> list[bytes]:
        """Every live name, in order."""
        if self.is_untouched():
            return sorted(self.lower)
        zipped = [name for name in self.lower if name not in self.deleted]
        if len(self.upper) >= _SORTED_FROM and type(self.upper) is dict:
            from sortedcontainers import SortedDict

            self.upper = cast("dict[bytes, int]", SortedDict(self.upper))
        return sorted([*self.upper, *(name for name in zipped if name not in self.upper)])

    def subtree(self) -> Iterator[Directory]:
        """This record and all below it, parents first."""
        stack = [self]
        while stack:
            directory = stack.pop()
            yield directory
            stack.extend(directory.children.values())

    def show_zip(self, entry: Entry | None, lower: Mapping[bytes, Entry]) -> None:
        self.archive = None
        self.entry, self.lower, self.stats = entry, lower, None
        self.deleted = self.layer.tombstones.within(self.inner) if lower else NO_NAMES
        self.archive = self.layer.archive

    def hide_zip(self) -> None:
        """Stop showing the zip's entries here and below."""
        for directory in self.subtree():
            directory.show_zip(None, NO_ENTRIES)


class Layer(LayerFolder):
    """One archive, its folder in the overlay, and the records of the directories that they show."""

    def __init__(self, store: Store, name: bytes) -> None:
        super().__init__(store, name)
        self.root = Directory(self, None, name)
        #: Where the archive was opened.
        self.path: str | None = None
        #: Whether `keep_base` has yet to be called for the present folder.
        self.wants_base = True

    def originals(self, inner: bytes) -> Mapping[bytes, Entry]:
        """What the zip has in the directory `inner`, whether or not tombstones hide it."""
        entries = self.archive.directories.get(inner, NO_ENTRIES) if self.archive else NO_ENTRIES
        if not inner and RESERVED in entries:
            return {name: entry for name, entry in entries.items() if name != RESERVED}
        return entries

    def has_original(self, inner: bytes) -> bool:
        parent, _, name = inner.rpartition(b"/")
        return name in self.originals(parent)

    def adopt(self) -> None:
        self.root.synced = False
        super().adopt()
        self.wants_base = True
        with suppress(OSError):  # One that is there already may be of another zip.
            system.remove_file(base_path(self.folder))

    def keep_base(self) -> Callable[[], None] | None:
        """Link the zip into the folder's metadata, or else return the call that copies it there."""
        self.wants_base = False
        if self.path is None or link_base(self.folder, self.path):
            return None
        return partial(copy_base, self.folder, self.path)

    def sync(self, directory: Directory, *, deep: bool = False) -> None:
        """Make the names durable that lead to a directory's entries; if `deep`, those below too."""
        wanted = list(directory.subtree()) if deep else [directory]
        while directory.parent is not None:
            wanted.append(directory := directory.parent)
        for each in wanted:
            if each.stored and not each.synced:
                each.in_folder(lambda folder: folder.sync())
                each.synced = True
        self.sync_name()


class Index:
    def __init__(self) -> None:
        self.records: dict[bytes, Directory] = {}

    def find(self, path: bytes) -> Directory | None:
        return self.records.get(key_of(path))

    def add(self, directory: Directory) -> None:
        directory.live = True
        self.records[key_of(directory.path)] = directory
        if directory.parent is not None:
            directory.parent.adopt(directory.name, directory)

    def remove(self, top: Directory) -> None:
        for directory in top.subtree():
            directory.live = False
            self.records.pop(key_of(directory.path), None)
        if top.parent is not None:
            del top.parent.children[top.name]

    def move(self, top: Directory, parent: Directory, name: bytes) -> None:
        self.remove(top)
        old, new = len(top.path), parent.join(name)
        top.parent = parent
        for directory in list(top.subtree()):
            directory.path = new + directory.path[old:]
            directory.layer = parent.layer
            self.add(directory)
