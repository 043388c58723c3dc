"""The table of what the kernel knows, and keeping the kernel's caches true to it.

A node's number is its object's `id`. A file's node is its `vfs` inode, whose holds count lookups.
"""

from __future__ import annotations

import errno
import stat
from collections.abc import Callable

from zipoverlay.errors import os_error
from zipoverlay.fuse.listing import Listing
from zipoverlay.fuse.notifier import Notifier
from zipoverlay.fuse.protocol import ROOT
from zipoverlay.overlay.index import Directory
from zipoverlay.vfs import attributes, paths
from zipoverlay.vfs.attributes import Attributes
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.tree import Observer, Tree
from zipoverlay.yarn.view import Folder, Item, Link, Text

_SALT_MASK = (1 << 62) - 1


class DirectoryNode:
    """One place that shows a directory: a made-up `folder`, a record of `vfs`, or both."""

    __slots__ = (
        "directory",
        "folder",
        "id",
        "listing",
        "lookups",
        "made_up",
        "number",
        "parent",
        "place",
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


Node = Inode | DirectoryNode | LeafNode


class Nodes(Observer):
    def __init__(self, tree: Tree, notifier: Notifier, describe: Callable[[], Folder]) -> None:
        """`describe` gives the made-up folders as they are now. It is first called on need."""
        self._tree = tree
        self._notifier = notifier
        self._describe = describe
        self._root = DirectoryNode(None, Place(None, b""))
        self._root.folder = self._blank = Folder()
        self.table: dict[int, Node] = {ROOT: self._root}
        self.aliases: dict[Directory, list[DirectoryNode]] = {}

    def directory_node(self, number: int) -> DirectoryNode:
        node = self.table[number]
        if not isinstance(node, DirectoryNode):
            raise os_error(errno.ENOTDIR)
        if node.folder is self._blank:
            node.folder = self._describe()
        return node

    def backing(self, node: DirectoryNode) -> Directory | None:
        """The live record that a node shows, its archive loaded. None if it shows none."""
        directory = node.directory
        if directory is not None and directory.live:
            return directory
        if directory is not None and (directory.parent is None or node.folder is None):
            self._tree.enter(directory)
            return directory
        if node.folder is None or node.folder.backing is None:
            return None
        try:
            self._show(node, paths.directory_at(self._tree, node.folder.backing))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return node.directory

    def look_up(self, parent: DirectoryNode, name: bytes) -> tuple[int, Attributes] | None:
        """Count a lookup of an entry, if it exists. Returns its node and its attributes."""
        if parent.folder is not None and (item := parent.folder.entries.get(name)) is not None:
            return self._count(parent.made_up.get(name) or self._make_up(parent, name, item))
        directory = self.backing(parent)
        if directory is None:
            return None
        child = directory.children.get(name)
        if child is not None:
            return self._count(self.alias(parent, child) or self._make_alias(parent, child))
        if not directory.has(name):
            return None
        inode, shown = self._tree.inodes.hold(directory, name)
        self.table[id(inode)] = inode
        return id(inode), shown

    def alias(self, parent: DirectoryNode, directory: Directory) -> DirectoryNode | None:
        """The node that shows `directory` as an entry of `parent`."""
        for node in self.aliases.get(directory, ()):
            if node.parent is parent and node.folder is None:
                return node
        return None

    def forget(self, number: int, lookups: int) -> None:
        node = self.table.get(number)
        if isinstance(node, Inode):
            if node.holds <= lookups:
                del self.table[number]
            self._tree.inodes.release(node, lookups)
        elif node is not None and node.parent is not None:
            node.lookups -= lookups
            if node.lookups <= 0:
                del self.table[number]
                if node.parent.made_up.get(node.place.name) is node:
                    del node.parent.made_up[node.place.name]
                if isinstance(node, DirectoryNode):
                    self._show(node, None)

    def attributes(self, node: Node) -> Attributes:
        tree = self._tree
        if isinstance(node, Inode):
            return tree.inodes.describe(node)
        if isinstance(node, LeafNode):
            item, number = node.item, node.place.number
            if isinstance(item, Link):
                return attributes.made_up(tree, number, stat.S_IFLNK | 0o777, len(item.target))
            return attributes.made_up(tree, number, stat.S_IFREG | item.mode, len(item.content))
        if node.directory is None or (node.folder and node.folder.entries):
            return attributes.made_up(tree, node.place.number, stat.S_IFDIR | 0o755)
        shown = attributes.of_directory(tree, node.directory)
        return shown._replace(number=shown.number ^ node.place.salt) if node.place.salt else shown

    def refresh(self) -> None:
        """Take up the made-up folders as they are now."""
        if self._root.folder is self._blank:
            return
        stack = [(self._root, self._describe())]
        while stack:
            node, new = stack.pop()
            assert node.folder is not None
            old, node.folder = node.folder, new
            changed = old.entries.keys() ^ new.entries.keys()
            for name, child in list(node.made_up.items()):
                item = new.entries.get(name)
                if isinstance(child, LeafNode):
                    same = type(item) is type(child.item) and item == child.item
                elif isinstance(item, Folder) and child.folder is not None:
                    if same := item.backing == child.folder.backing:
                        stack.append((child, item))
                else:
                    same = False
                if not same:
                    del node.made_up[name]
                    changed.add(name)
            for name in changed:
                self._notifier.entry(node.id, name)

    def entry_changed(self, directory: Directory, name: bytes) -> None:
        for node in self.aliases.get(directory, ()):
            self._notifier.entry(node.id, name)

    def directory_changed(self, directory: Directory) -> None:
        for node in self.aliases.get(directory, ()):
            self._notifier.attributes(node.id)

    def directory_left(self, directory: Directory) -> None:
        # A made-up folder stands for a path. A new node for it sheds all that the kernel cached.
        for node in self.aliases.get(directory, ()):
            if node.parent is not None and node.parent.made_up.get(node.place.name) is node:
                del node.parent.made_up[node.place.name]
                self._notifier.entry(node.parent.id, node.place.name)

    def inode_changed(self, inode: Inode) -> None:
        if id(inode) in self.table:
            self._notifier.content(id(inode))

    def archives_changed(self) -> None:
        self.refresh()

    def _count(self, node: DirectoryNode | LeafNode) -> tuple[int, Attributes]:
        shown = self.attributes(node)
        if isinstance(node, DirectoryNode):
            node.number = shown.number
        node.lookups += 1
        self.table[node.id] = node
        return node.id, shown

    def _make_alias(self, parent: DirectoryNode, directory: Directory) -> DirectoryNode:
        node = DirectoryNode(parent, parent.place)
        self._show(node, directory)
        return node

    def _make_up(self, parent: DirectoryNode, name: bytes, item: Item) -> DirectoryNode | LeafNode:
        node: DirectoryNode | LeafNode
        if isinstance(item, Folder):
            node = DirectoryNode(parent, Place(parent.place, name, alias=item.alias))
            node.folder = item
            if item.backing is not None and b"/" not in item.backing:
                self._show(node, self._tree.layer(item.backing).root)
        else:
            node = LeafNode(parent, Place(parent.place, name), item)
        parent.made_up[name] = node
        return node

    def _show(self, node: DirectoryNode, directory: Directory | None) -> None:
        if node.directory is not None:
            self.aliases[node.directory].remove(node)
            if not self.aliases[node.directory]:
                del self.aliases[node.directory]
        node.directory = directory
        if directory is not None:
            self.aliases.setdefault(directory, []).append(node)
