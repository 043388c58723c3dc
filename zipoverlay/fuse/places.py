"""The nodes that stand for a place in the view, rather than for a file of `vfs`."""

from __future__ import annotations

from zipoverlay.fuse.listing import Listing
from zipoverlay.fuse.protocol import ROOT
from zipoverlay.layouts.entries import Folder, Link, Text
from zipoverlay.overlay.index import Directory
from zipoverlay.vfs import attributes

_MOST_MISSES = 4096
_SALT_MASK = (1 << 62) - 1


class DirectoryNode:
    """One place that shows a directory: a made-up `folder`, a record of `vfs`, or both."""

    __slots__ = (
        "cached",
        "directory",
        "folder",
        "id",
        "listing",
        "lookups",
        "made_up",
        "misses",
        "number",
        "parent",
        "place",
        "retired",
    )

    def __init__(self, parent: DirectoryNode | None, place: Place) -> None:
        self.id = id(self) if parent else ROOT
        self.parent = parent
        self.place = place
        self.lookups = 0
        #: The inode number that the kernel was last given.
        self.number = place.number
        self.folder: Folder | None = None
        self.directory: Directory | None = None
        #: The nodes of the folder's own entries.
        self.made_up: dict[bytes, DirectoryNode | LeafNode] = {}
        self.listing: Listing | None = None
        #: The names that the kernel was told are missing.
        self.misses: set[bytes] | None = None
        #: Once another alias may change the directory: the only names that the kernel may cache.
        self.cached: set[bytes] | None = None
        #: Whether a rename has put another node in its place.
        self.retired = False

    def may_cache(self, name: bytes) -> bool:
        return self.cached is None or name in self.cached

    def note_miss(self, name: bytes) -> bool:
        """Returns whether the kernel may remember that `name` is missing."""
        if self.cached is not None:
            return name in self.cached
        if self.misses is None:
            self.misses = set()
        if len(self.misses) < _MOST_MISSES:
            self.misses.add(name)
        return name in self.misses


class LeafNode:
    """A made-up link or file."""

    __slots__ = ("id", "item", "lookups", "parent", "place")

    def __init__(self, parent: DirectoryNode, place: Place, item: Link | Text) -> None:
        self.id = id(self)
        self.parent = parent
        self.place = place
        self.lookups = 0
        self.item = item


class Place:
    """The nearest made-up entry at or above a node."""

    __slots__ = ("name", "number", "salt")

    def __init__(self, above: Place | None, name: bytes, *, alias: bool = False) -> None:
        self.name = name
        self.number: int = attributes.path_number(b"%d/%b" % (above.number if above else 0, name))
        #: Keeps the inode numbers of an alias's directories apart from the originals'.
        self.salt = self.number & _SALT_MASK if alias else 0
