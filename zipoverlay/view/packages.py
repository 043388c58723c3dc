"""The nodes for what lies in the zips and in the overlay. Each hands its operations to `vfs`."""

from __future__ import annotations

import errno
import stat
from collections.abc import Callable, Iterable, Sequence

from zipoverlay import vfs
from zipoverlay.errors import os_error
from zipoverlay.vfs import Attributes, Directory, Inode, Owner, Times
from zipoverlay.view.node import Node, Place, PlacedNode, Table


class PackageFile(Node):
    """Anything but a directory. It only wraps the inode, which has the identity and the holds."""

    __slots__ = ("id", "inode", "table")

    def __init__(self, table: Table, inode: Inode) -> None:
        self.id = id(inode)
        self.table = table
        self.inode = inode

    @property
    def tree_path(self) -> bytes | None:
        return self.inode.directory.join(self.inode.name) if self.inode.directory else None

    @property
    def file_type(self) -> int:
        return self.inode.kind

    @property
    def is_removed(self) -> bool:
        return self.inode.directory is None

    def places(self) -> Sequence[tuple[Node, bytes]]:
        names, showing = self.table.tree.inodes.names(self.inode), self.table.showing
        return [(node, name) for directory, name in names for node in showing.get(directory, ())]

    def attributes(self) -> Attributes:
        return self.table.tree.inodes.describe(self.inode)

    def hold_again(self) -> Attributes:
        shown = _last_attributes(self)
        self.inode.holds += 1
        return shown

    def forget(self, holds: int = 1) -> bool:
        self.table.tree.inodes.release(self.inode, holds)
        if last := self.inode.holds <= 0:
            del self.table.files[self.id]
        return last

    def set_attributes(self, mode: int | None, owner: Owner, times: Times | None) -> None:
        vfs.content.set_attributes(self.table.tree, self.inode, mode, owner, times)

    def sync(self) -> None:
        vfs.content.sync(self.table.tree, self.inode)

    def readlink(self) -> bytes:
        return vfs.content.read_link(*self.inode.place)

    def read(self, offset: int, size: int) -> bytes:
        return vfs.content.read(self.table.tree, self.inode, offset, size)

    def write(self, data: bytes | memoryview, offset: int) -> int:
        return vfs.content.write(self.table.tree, self.inode, data, offset)

    def append(self, data: bytes | memoryview) -> tuple[int, int]:
        return vfs.content.append(self.table.tree, self.inode, data)

    def truncate(self, size: int) -> None:
        vfs.content.truncate(self.table.tree, self.inode, size)

    def allocate(self, offset: int, length: int) -> None:
        vfs.content.allocate(self.table.tree, self.inode, offset, length)

    def chunks(self) -> Iterable[bytes]:
        return self.table.tree.run(lambda: vfs.content.chunks(*self.inode.place))

    def stamp(self) -> int:
        return self.table.tree.run(lambda: vfs.content.stamp(*self.inode.place))

    def link_text(self) -> bytes:
        return self.table.tree.run(self.readlink)


class PackageFolder(PlacedNode):
    """One place that shows a directory."""

    __slots__ = ("directory", "retired")

    def __init__(
        self, table: Table, parent: PlacedNode | None, place: Place, directory: Directory | None
    ) -> None:
        super().__init__(table, parent, place)
        #: None only in a generated folder, which may have no backing.
        self.directory = directory
        #: Whether a rename has put another node in its place.
        self.retired = False

    @property
    def tree_path(self) -> bytes | None:
        return self.directory.path if self.directory else None

    @property
    def file_type(self) -> int:
        return stat.S_IFDIR

    @property
    def is_removed(self) -> bool:
        """Never a generated folder, which stands for a path."""
        return self.spec is None and self.directory is not None and not self.directory.live

    def places(self) -> Sequence[tuple[Node, bytes]]:
        if self.spec is not None or self.parent is None or self.directory is None:
            return super().places()
        return [(self.parent, self.directory.name)]

    def hold_again(self) -> Attributes:
        return self.hold(_last_attributes(self))[1]

    def attributes(self) -> Attributes:
        assert self.directory is not None
        shown = vfs.attributes.describe_directory(self.directory)
        return shown._replace(number=shown.number ^ self.place.salt) if self.place.salt else shown

    def set_attributes(self, mode: int | None, owner: Owner, times: Times | None) -> None:
        vfs.content.set_attributes(self.table.tree, self.to_change(b""), mode, owner, times)

    def sync(self) -> None:
        if self.directory is not None:
            vfs.content.sync(self.table.tree, self.directory)

    def lookup(self, name: bytes) -> tuple[Node, Attributes] | None:
        table, directory = self.table, self.to_read()
        if directory is None:
            return None
        if (child := directory.children.get(name)) is not None:
            return (self._child(child) or PackageFolder(table, self, self.place, child)).hold()
        return self._file(*table.tree.inodes.hold(directory, name)) if directory.has(name) else None

    def names(self) -> list[bytes]:
        directory = self.to_read()
        return directory.names() if directory else []

    def known_names(self) -> Iterable[bytes]:
        return self.directory.names() if self.directory else ()

    def has_folder(self, name: bytes) -> bool:
        return self.directory is not None and name in self.directory.children

    def held_folder(self, name: bytes) -> int | None:
        directory = self.directory and self.directory.children.get(name)
        child = directory and self._child(directory)
        return child.id if child else None

    def fast_lookup(self) -> vfs.FastLookup | None:
        directory = self.to_read()
        return vfs.hold_zipped(self.table.tree, directory, self.table.files) if directory else None

    def aliases(self) -> Sequence[Node]:
        return tuple(self.table.showing.get(self.directory, ())) if self.directory else ()

    def renew_waiting(self, name: bytes) -> list[tuple[int, bytes]]:
        if not self.table.waiting or self.directory is None:
            return []
        return self.table.renew_waiting(self.directory.join(name))

    def mknod(
        self, name: bytes, mode: int, device: int = 0, owner: Owner = None
    ) -> tuple[Node, Attributes]:
        tree, directory = self.table.tree, self.to_change(name)
        if stat.S_ISREG(mode):
            return self._file(*vfs.names.create(tree, directory, name, mode, owner))
        vfs.names.mknod(tree, directory, name, mode, device, owner)
        return self._made(name)

    def mkdir(self, name: bytes, mode: int, owner: Owner = None) -> tuple[Node, Attributes]:
        vfs.names.mkdir(self.table.tree, self.to_change(name), name, mode, owner)
        return self._made(name)

    def symlink(self, name: bytes, target: bytes, owner: Owner = None) -> tuple[Node, Attributes]:
        vfs.names.symlink(self.table.tree, self.to_change(name), name, target, owner)
        return self._made(name)

    def link(self, name: bytes, file: Node) -> tuple[Node, Attributes]:
        directory = self.to_change(name)
        if not isinstance(file, PackageFile):
            raise os_error(errno.EXDEV if file.real_path else errno.EROFS)
        vfs.names.link(self.table.tree, file.inode, directory, name)
        return self._made(name)

    def unlink(self, name: bytes) -> None:
        vfs.names.unlink(self.table.tree, self.to_change(name), name)

    def rmdir(self, name: bytes) -> None:
        vfs.names.rmdir(self.table.tree, self.to_change(name), name)

    def rename(self, name: bytes, folder: Node, new_name: bytes, *, replace: bool = True) -> None:
        source = self.to_change(name)
        if not isinstance(folder, PackageFolder):
            raise os_error(errno.EXDEV)
        target, moved = folder.to_change(new_name), source.children.get(name)
        vfs.names.rename(self.table.tree, source, name, target, new_name, replace=replace)
        if moved is not None and (child := self._child(moved)):
            # Through another alias, the directory may be known at its new place already.
            if folder is not self and (displaced := folder._child(moved)):
                displaced.retired = True
            child.parent = folder
            self.table.listener.content_changed(child.id)  # Its listing has a new `..`.

    def store(self, name: bytes, data: vfs.Content, mode: int, mtime_ns: int | None = None) -> None:
        vfs.names.store_file(self.table.tree, self.to_change(name), name, data, mode, mtime_ns)

    def to_read(self) -> Directory | None:
        """The directory that it shows, with its archive loaded."""
        assert self.directory is not None
        self.table.tree.enter(self.directory)
        return self.directory

    def to_change(self, name: bytes) -> Directory:
        """The directory in which to change the entry `name`."""
        directory = self.to_read()
        assert directory is not None
        return directory

    def on_held(self) -> None:
        if self.directory is not None:
            self.table.showing.setdefault(self.directory, []).append(self)

    def on_forgotten(self) -> None:
        if self.directory is not None:
            showing = self.table.showing
            showing[self.directory].remove(self)
            if not showing[self.directory]:
                del showing[self.directory]

    def _child(self, directory: Directory) -> PackageFolder | None:
        """The held node that shows `directory` as an entry of this one."""
        for node in self.table.showing.get(directory, ()):
            if type(node) is not PackageFolder or node.retired:
                continue
            # An inotify watch keeps a folder in the kernel, but not the folders above it.
            if node.parent is not self and self._succeeds(node.parent):
                node.parent = self
            if node.parent is self:
                return node
        return None

    def _succeeds(self, other: PlacedNode | None) -> bool:
        """Whether `other` is a forgotten node for the very place that this one shows."""
        return (
            isinstance(other, PackageFolder)
            and other.holds <= 0 < self.holds
            and other.directory is self.directory
            and other.place.number == self.place.number
        )

    def _file(self, inode: Inode, shown: Attributes) -> tuple[Node, Attributes]:
        self.table.files[id(inode)] = inode
        return PackageFile(self.table, inode), shown

    def _made(self, name: bytes) -> tuple[Node, Attributes]:
        found = self.lookup(name)
        assert found is not None
        return found


class PackageObserver(vfs.Observer):
    """Turns what `vfs` reports of directories and inodes into news of nodes, for the listener."""

    def __init__(self, table: Table, refresh_top: Callable[[], None]) -> None:
        self._table = table
        self._refresh_top = refresh_top

    def archives_changed(self) -> None:
        self._refresh_top()

    def entry_changed(self, directory: Directory, name: bytes) -> None:
        table, path = self._table, directory.join(name)
        is_folder = name in directory.children
        for node in table.showing.get(directory, ()):
            table.listener.entry_changed(node.id, name, is_folder=is_folder)
        table.renew_waiting(path)

    def directory_changed(self, directory: Directory) -> None:
        for node in self._table.showing.get(directory, ()):
            self._table.listener.attributes_changed(node.id)

    def layer_loaded(self, root: Directory) -> None:
        for node in self._table.showing.get(root, ()):
            if node.is_at_top:
                self._table.listener.attributes_changed(node.id)

    def directory_left(self, directory: Directory) -> None:
        name = directory.name
        for node in self._table.showing.get(directory, ()):
            if node.spec is not None:
                node.renew()  # It stands for a path, so it must not follow the directory.
            elif node.parent is not None:
                # `entry_changed` may have come while the directory was still there.
                self._table.listener.entry_changed(node.parent.id, name)
                self._table.listener.node_leaving(node.id)

    def inode_changed(self, inode: Inode) -> None:
        if id(inode) in self._table.files:
            self._table.listener.content_changed(id(inode))
        for directory, name in self._table.tree.inodes.names(inode):
            self.file_changed(directory, name)

    def file_changed(self, directory: Directory, name: bytes) -> None:
        for node in self._table.showing.get(directory, ()):
            self._table.listener.file_changed(node.id, name)

    def path_changed(self, path: bytes) -> None:
        """A folder that nobody has looked into shows no directory yet, but it may be watched."""
        listener, (above, _, name) = self._table.listener, path.rpartition(b"/")
        for node in self._table.backed.get(path.partition(b"/")[0], ()):
            assert isinstance(node, PackageFolder) and node.tree_path is not None
            if node.directory is not None and node.directory.live:
                continue
            if node.tree_path == above:
                listener.file_changed(node.id, name)
            elif (node.tree_path + b"/").startswith(path + b"/"):
                listener.file_changed(node.id, b".")

    def inode_leaving(self, inode: Inode) -> None:
        if id(inode) in self._table.files:
            self._table.listener.node_leaving(id(inode))


def _last_attributes(node: Node) -> Attributes:
    try:
        return node.attributes()
    except OSError:
        if not node.is_removed:
            raise
        return vfs.attributes.describe_generated(node.id, node.file_type, 0)
