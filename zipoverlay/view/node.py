"""The operations that every node has, and the state that the nodes of one view share."""

from __future__ import annotations

import errno
import stat
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from zipoverlay import vfs
from zipoverlay.errors import os_error
from zipoverlay.layouts.entries import Item
from zipoverlay.vfs import Attributes, Owner, Times

#: The id of the view's top folder.
ROOT = 1

_KINDS = {
    stat.S_IFREG: "a file",
    stat.S_IFDIR: "a folder",
    stat.S_IFLNK: "a link",
    stat.S_IFSOCK: "a socket",
    stat.S_IFIFO: "a named pipe",
}
_SALT_MASK = (1 << 62) - 1


class Listener:
    """Tells a back end of changes that it did not make. Called with the tree's lock held."""

    def entry_changed(self, folder: int, name: bytes, *, is_folder: bool = False) -> None:
        """A name in a held folder appeared, vanished or leads elsewhere.

        `is_folder` says that a folder has the name now, which may well be the same as before.
        """

    def attributes_changed(self, node: int) -> None:
        """A held folder's attributes may have changed."""

    def content_changed(self, node: int) -> None:
        """A held node's bytes, listing or attributes may have changed."""

    def file_changed(self, folder: int, name: bytes) -> None:
        """What is behind a name in a held folder may have changed. `.` stands for any name."""

    def node_leaving(self, node: int) -> None:
        """A held node is losing a name, which may be its last."""


class Entry(NamedTuple):
    """A node as a walk finds it: with its attributes at that moment, and without a hold."""

    node: Node
    attributes: Attributes

    @property
    def kind(self) -> str:
        """What it is, for a message."""
        return _KINDS.get(stat.S_IFMT(self.attributes.mode), "a device")

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.attributes.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.attributes.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.attributes.mode)

    @property
    def is_executable(self) -> bool:
        return bool(self.attributes.mode & stat.S_IXUSR)


class Node:
    """A file, link or folder. Each kind overrides the operations that it supports.

    Like those of a kernel filesystem, they check no permissions. The ones that make an entry
    return it with a hold, as `lookup` does.
    """

    __slots__ = ()

    id: int
    #: Whether the listener hears of every change to it. If not, a back end must cache nothing.
    cacheable = True
    #: What a generated node was made from.
    spec: Item | None = None

    @property
    def tree_path(self) -> bytes | None:
        """The entry of a zip or of the overlay that it shows, if any."""
        return None

    @property
    def real_path(self) -> bytes | None:
        """The file or folder on disk that it passes through to, if any."""
        return None

    @property
    def file_type(self) -> int:
        """Of a package node, even a removed one; 0 for any other."""
        return 0

    @property
    def is_removed(self) -> bool:
        """Whether it is a package node that has lost its last name."""
        return False

    def places(self) -> Sequence[tuple[Node, bytes]]:
        """Each folder that it shows in, with its name there. A file names only held folders."""
        return ()

    def attributes(self) -> Attributes:
        raise NotImplementedError

    def hold_again(self) -> Attributes:
        """Take another hold on a held package node. A removed one's attributes may be made up."""
        raise NotImplementedError

    def forget(self, holds: int = 1) -> bool:
        """Give holds back. Returns whether they were the last, after which the id is free."""
        raise NotImplementedError

    def set_attributes(self, mode: int | None, owner: Owner, times: Times | None) -> None:
        """None keeps one."""
        raise os_error(errno.EROFS)

    def sync(self) -> None:
        """Make it durable, with the names that lead to it."""

    # Files and links.

    def prepare_open(self) -> None:
        """Hear that a program may be about to open it."""

    def readlink(self) -> bytes:
        raise os_error(errno.EINVAL)

    def read(self, offset: int, size: int) -> bytes:
        raise os_error(errno.EISDIR)

    def write(self, data: bytes | memoryview, offset: int) -> int:
        raise os_error(errno.EROFS)

    def append(self, data: bytes | memoryview) -> tuple[int, int]:
        """Write at the end, wherever others have put it. Returns the count and the new end."""
        raise os_error(errno.EROFS)

    def truncate(self, size: int) -> None:
        raise os_error(errno.EROFS)

    def allocate(self, offset: int, length: int) -> None:
        raise os_error(errno.EROFS)

    # For walks. These three take the lock themselves, and need no hold.

    def chunks(self) -> Iterable[bytes]:
        """A file's whole content."""
        raise os_error(errno.EISDIR)

    def stamp(self) -> int:
        """Of a package's or a real file: changes when its content may have, and costs no read."""
        raise os_error(errno.EISDIR)

    def link_text(self) -> bytes:
        """A link's target as it is stored, where `readlink` makes it valid inside the view."""
        return self.readlink()

    # Folders.

    def lookup(self, name: bytes) -> tuple[Node, Attributes] | None:
        """Take a hold on an entry; None if there is none."""
        raise os_error(errno.ENOTDIR)

    def names(self) -> list[bytes]:
        """Every name that `lookup` finds, in order."""
        raise os_error(errno.ENOTDIR)

    def listed_names(self) -> list[bytes]:
        """The names that a program's listing shows."""
        return self.names()

    def known_names(self) -> Iterable[bytes]:
        """The names that earlier lookups may have found. Unlike `names`, it looks for nothing."""
        return ()

    def has_folder(self, name: bytes) -> bool:
        """Whether the directory that it shares with its aliases has such a subdirectory."""
        return False

    def held_folder(self, name: bytes) -> int | None:
        """The id of the entry `name`, if that is a folder and is held. It looks for nothing."""
        return None

    def dot_numbers(self) -> tuple[int, int]:
        """The inode numbers of `.` and `..`."""
        raise os_error(errno.ENOTDIR)

    def fast_lookup(self) -> vfs.FastLookup | None:
        """For one listing: a faster `lookup`, which answers for some of its files."""
        return None

    def reports_new(self, name: bytes) -> bool:
        """Whether the listener will hear at once when this missing name appears."""
        return self.cacheable

    def aliases(self) -> Sequence[Node]:
        """The held folders that show the same directory, this one included."""
        return ()

    def renew_waiting(self, name: bytes) -> list[tuple[int, bytes]]:
        """After `name` was made here: replace the held folders that lacked it as their backing.

        Returns the folder and the name of each.
        """
        return []

    def mknod(
        self, name: bytes, mode: int, device: int = 0, owner: Owner = None
    ) -> tuple[Node, Attributes]:
        """Make an empty file, or a special one."""
        raise os_error(errno.ENOTDIR)

    def mkdir(self, name: bytes, mode: int, owner: Owner = None) -> tuple[Node, Attributes]:
        raise os_error(errno.ENOTDIR)

    def symlink(self, name: bytes, target: bytes, owner: Owner = None) -> tuple[Node, Attributes]:
        raise os_error(errno.ENOTDIR)

    def link(self, name: bytes, file: Node) -> tuple[Node, Attributes]:
        raise os_error(errno.ENOTDIR)

    def unlink(self, name: bytes) -> None:
        raise os_error(errno.ENOTDIR)

    def rmdir(self, name: bytes) -> None:
        raise os_error(errno.ENOTDIR)

    def rename(self, name: bytes, folder: Node, new_name: bytes, *, replace: bool = True) -> None:
        raise os_error(errno.ENOTDIR)

    def store(self, name: bytes, data: vfs.Content, mode: int, mtime_ns: int | None = None) -> None:
        """Make a file with its content in one step, in place of any entry but a folder."""
        raise os_error(errno.ENOTDIR)

    def entry(self, name: bytes) -> Entry | None:
        """A `lookup` that keeps no hold."""
        found = self.lookup(name)
        if found is None:
            return None
        found[0].forget()
        return Entry(*found)

    def entries(self) -> dict[bytes, Entry]:
        return {name: entry for name in self.names() if (entry := self.entry(name))}


class Table:
    """What the nodes of one view share."""

    def __init__(self, tree: vfs.Tree) -> None:
        self.tree = tree
        self.listener = Listener()
        #: The held nodes by id, but for packages' files.
        self.nodes: dict[int, Node] = {}
        #: Those are too many to keep a node for each, so only their inodes are here.
        self.files: dict[int, vfs.Inode] = {}
        #: The held folders that show each directory.
        self.showing: dict[vfs.Directory, list[PlacedNode]] = {}
        #: The held folders whose backing was found missing, by its path.
        self.waiting: dict[bytes, set[PlacedNode]] = {}
        #: The held folders that have a backing, by its archive.
        self.backed: dict[bytes, set[PlacedNode]] = {}

    def renew_waiting(self, path: bytes) -> list[tuple[int, bytes]]:
        waiting = self.waiting.pop(path, ())
        for node in waiting:
            node.renew()
        return [(node.parent.id, node.place.name) for node in waiting if node.parent]


class Place:
    """The nearest generated entry at or above a node, from which inode numbers derive."""

    __slots__ = ("name", "number", "salt")

    def __init__(self, above: Place | None, name: bytes, *, alias: bool = False) -> None:
        self.name = name
        self.number: int = vfs.path_number(b"%d/%b" % (above.number if above else 0, name))
        #: Keeps the inode numbers of an alias's directories apart from the originals'.
        self.salt = self.number & _SALT_MASK if alias else 0


class PlacedNode(Node):
    """A node that shows in one place only, and counts its own holds: any but a package's file."""

    __slots__ = ("holds", "id", "number", "parent", "place", "table")

    def __init__(self, table: Table, parent: PlacedNode | None, place: Place) -> None:
        self.id = id(self)
        self.table = table
        self.parent = parent
        self.place = place
        self.holds = 0
        #: The inode number that the last lookup gave.
        self.number = place.number

    @property
    def is_at_top(self) -> bool:
        return self.parent is None or self.parent.id == ROOT

    def places(self) -> Sequence[tuple[Node, bytes]]:
        return [(self.parent, self.place.name)] if self.parent else []

    def hold(self, shown: Attributes | None = None) -> tuple[Node, Attributes]:
        shown = shown or self.attributes()
        self.number = shown.number
        self.holds += 1
        if self.holds == 1:
            self.table.nodes[self.id] = self
            self.on_held()
        return self, shown

    def forget(self, holds: int = 1) -> bool:
        self.holds -= holds
        if self.holds > 0 or self.parent is None:
            return False
        del self.table.nodes[self.id]
        if not self.has_children():
            self.parent.drop_child(self)
        self.on_forgotten()
        return True

    def has_children(self) -> bool:
        """Whether it keeps nodes for its entries. If so, its parent keeps it once it is forgotten.

        An inotify watch holds a folder but not those above it, and lookups must find that node.
        """
        return False

    def dot_numbers(self) -> tuple[int, int]:
        return self.number, (self.parent or self).number

    def renew(self) -> None:
        """Have the next lookup make a new node for this place, which sheds whatever is cached."""
        if self.parent is not None and self.parent.drop_child(self):
            self.table.listener.entry_changed(self.parent.id, self.place.name)

    def drop_child(self, child: PlacedNode) -> bool:
        """Stop answering for a generated entry with this node. Returns whether it did so far."""
        return False

    def on_held(self) -> None:
        """The first hold was taken."""

    def on_forgotten(self) -> None:
        """The last hold was given back."""


class NamelessNode(PlacedNode):
    """An empty file or folder that is in no folder's entries."""

    def __init__(self, root: PlacedNode, file_type: int) -> None:
        super().__init__(root.table, root, Place(root.place, b""))
        self._mode = file_type | stat.S_IRWXU

    def attributes(self) -> Attributes:
        return vfs.attributes.describe_generated(self.number, self._mode, 0)
