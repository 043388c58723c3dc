"""The table of what the kernel knows, and keeping the kernel's caches true to it.

A node's number is its object's `id`. A file's node is its `vfs` inode, whose holds count lookups.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable

from zipoverlay.errors import os_error
from zipoverlay.fuse import protocol
from zipoverlay.fuse.mirror import MirrorNode, Mirrors
from zipoverlay.fuse.notifier import Notifier
from zipoverlay.fuse.places import DirectoryNode, LeafNode, Place
from zipoverlay.fuse.protocol import ROOT
from zipoverlay.layouts.entries import Folder, Item, Link
from zipoverlay.overlay.index import Directory
from zipoverlay.vfs import attributes, paths
from zipoverlay.vfs.attributes import Attributes
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.state import Observer
from zipoverlay.vfs.tree import Tree

Node = Inode | DirectoryNode | LeafNode


class Nodes(Observer):
    def __init__(
        self, tree: Tree, notifier: Notifier, describe: Callable[[], Folder], mirrors: Mirrors
    ) -> None:
        """`describe` gives the made-up folders as they are now. It is first called on need."""
        self._tree = tree
        self._notifier = notifier
        self._describe = describe
        self._root = DirectoryNode(None, Place(None, b""))
        self._root.folder = self._blank = Folder()
        self.table: dict[int, Node] = {ROOT: self._root}
        self.aliases: dict[Directory, list[DirectoryNode]] = {}
        self.mirrors = mirrors
        #: The made-up folders whose backing was found missing, by its path.
        self._waiting: dict[bytes, set[DirectoryNode]] = {}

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
        if directory is not None and (node.folder is None or directory.parent is None):
            self._tree.enter(directory)
            return directory
        path = node.folder.backing if node.folder else None
        if path is None or (directory is not None and directory.live and directory.path == path):
            return directory
        self._show(node, None)
        try:
            self._show(node, paths.directory_at(self._tree, path))
        except (FileNotFoundError, NotADirectoryError):
            if not self._tree.layer(path.partition(b"/")[0]).root.live:
                raise  # The zip is missing, which the kernel must not remember.
            self._waiting.setdefault(path, set()).add(node)
            return None
        self._notifier.attributes(node.id)
        return node.directory

    def appeared(self, directory: Directory, name: bytes) -> list[tuple[int, bytes]]:
        """Renew the folders that were waiting for this entry. Returns their own entries."""
        waiting = self._waiting.pop(directory.join(name), ()) if self._waiting else ()
        for node in waiting:
            self._renew(node)
        return [(node.parent.id, node.place.name) for node in waiting if node.parent]

    def look_up(self, parent: DirectoryNode, name: bytes) -> tuple[int, Attributes] | None:
        """Count a lookup of an entry, if it exists. Returns its node and its attributes."""
        if parent.folder is not None and (item := parent.folder.entries.get(name)) is not None:
            return self._count(parent.made_up.get(name) or self._make_up(parent, name, item))
        directory = self.backing(parent)
        if directory is None:
            found = self.mirrors.child(parent, name) if isinstance(parent, MirrorNode) else None
            return self._count(found) if found else None
        child = directory.children.get(name)
        if child is not None:
            return self._count(self.alias(parent, child) or self._make_alias(parent, child))
        if not directory.has(name):
            return None
        inode, shown = self._tree.inodes.hold(directory, name)
        self.table[id(inode)] = inode
        return id(inode), shown

    def pack_entry(
        self, parent: DirectoryNode, name: bytes, number: int, shown: Attributes
    ) -> bytes:
        timeout = 0 if isinstance(self.table[number], MirrorNode) else protocol.FOREVER
        return protocol.pack_entry(number, shown, timeout if parent.may_cache(name) else 0, timeout)

    def alias(self, parent: DirectoryNode, directory: Directory) -> DirectoryNode | None:
        """The node that shows `directory` as an entry of `parent`."""
        for node in self.aliases.get(directory, ()):
            if node.parent is parent and node.folder is None and not node.retired:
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
                if isinstance(node, MirrorNode):
                    self.mirrors.forget(node)
                elif isinstance(node, DirectoryNode):
                    self._show(node, None)
                    if node.folder is not None and node.folder.backing in self._waiting:
                        self._waiting[node.folder.backing].discard(node)

    def attributes(self, node: Node) -> Attributes:
        tree = self._tree
        if isinstance(node, Inode):
            return tree.inodes.describe(node)
        if isinstance(node, LeafNode):
            item, number = node.item, node.place.number
            if isinstance(item, Link):
                return attributes.generated(
                    tree.store, number, stat.S_IFLNK | 0o777, len(item.target)
                )
            return attributes.generated(
                tree.store, number, stat.S_IFREG | item.mode, len(item.content)
            )
        if isinstance(node, MirrorNode) and (node.folder is None or os.path.isdir(node.name)):
            return node.attributes()
        if node.directory is None or (
            node.folder and node.directory.parent and not node.directory.live
        ):
            return attributes.generated(tree.store, node.place.number, stat.S_IFDIR | 0o755)
        shown = attributes.of_directory(node.directory)
        if node.folder is not None and (node.folder.entries or node.directory.parent):
            # The same number as before its backing was looked for.
            return shown._replace(number=node.place.number, links=1)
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
                    if same := (item.backing, item.disk) == (
                        child.folder.backing,
                        child.folder.disk,
                    ):
                        stack.append((child, item))
                else:
                    same = False
                if not same:
                    del node.made_up[name]
                    changed.add(name)
            for name in changed:
                self._notifier.entry(node.id, name, gently=name not in old.entries)

    def entry_changed(self, directory: Directory, name: bytes) -> None:
        for node in self.aliases.get(directory, ()):
            self._notifier.entry(node.id, name, gently=name in directory.children)
        self.appeared(directory, name)

    def directory_changed(self, directory: Directory) -> None:
        for node in self.aliases.get(directory, ()):
            self._notifier.attributes(node.id)

    def directory_left(self, directory: Directory) -> None:
        for node in self.aliases.get(directory, ()):
            self._renew(node)

    def inode_changed(self, inode: Inode) -> None:
        if id(inode) in self.table:
            self._notifier.content(id(inode))

    def archives_changed(self) -> None:
        self.refresh()

    def _renew(self, node: DirectoryNode) -> None:
        """A made-up folder stands for a path. A new node for it sheds what the kernel cached."""
        if node.parent is not None and node.parent.made_up.get(node.place.name) is node:
            del node.parent.made_up[node.place.name]
            self._notifier.entry(node.parent.id, node.place.name)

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
        if isinstance(item, Folder) and item.disk and (real := self.mirrors.resolve(item.disk)):
            node = MirrorNode(
                parent, Place(parent.place, name, alias=True), real, not item.precious
            )
            node.folder = item
        elif isinstance(item, Folder):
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
