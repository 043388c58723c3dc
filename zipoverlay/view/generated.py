"""The nodes that specs describe: links, fixed files, and folders with entries of their own."""

import errno
import os
import stat
from collections.abc import Iterable

from zipoverlay import system, vfs
from zipoverlay.errors import os_error
from zipoverlay.layouts.entries import Folder, Item, Link, Text
from zipoverlay.vfs import Attributes, Directory
from zipoverlay.view.node import Node, Place, PlacedNode, Table
from zipoverlay.view.packages import PackageFolder
from zipoverlay.view.passthrough import Disk, RealFolder


class GeneratedLink(PlacedNode):
    spec: Link

    def attributes(self) -> Attributes:
        mode, size = stat.S_IFLNK | 0o777, len(self.spec.target)
        return vfs.attributes.describe_generated(self.place.number, mode, size)

    def readlink(self) -> bytes:
        return self.spec.target


class GeneratedFile(PlacedNode):
    spec: Text

    def attributes(self) -> Attributes:
        mode, size = stat.S_IFREG | self.spec.mode, len(self.spec.content)
        return vfs.attributes.describe_generated(self.place.number, mode, size)

    def read(self, offset: int, size: int) -> bytes:
        return self.spec.content[offset : offset + size]

    def chunks(self) -> Iterable[bytes]:
        return (self.spec.content,)


class GeneratedFolder(PlacedNode):
    """A spec's entries, in front of those of the class that follows this one in a subclass."""

    spec: Folder
    disk: Disk
    #: The nodes of the spec's entries that are held.
    generated: dict[bytes, PlacedNode]

    def lookup(self, name: bytes) -> tuple[Node, Attributes] | None:
        item = self.spec.entries.get(name)
        if item is None:
            return super().lookup(name)
        node = self.generated.get(name) or generate(self.table, self, self.disk, name, item)
        found = node.hold()
        self.generated[name] = node
        return found

    def names(self) -> list[bytes]:
        return sorted({*super().names(), *self.spec.entries})

    def listed_names(self) -> list[bytes]:
        return [name for name in self.names() if name not in self.spec.unlisted]

    def known_names(self) -> Iterable[bytes]:
        return (*super().known_names(), *self.spec.entries)

    def held_folder(self, name: bytes) -> int | None:
        if name not in self.spec.entries:
            return super().held_folder(name)
        child = self.generated.get(name)
        return child.id if isinstance(child, GeneratedFolder) and child.holds else None

    def has_children(self) -> bool:
        return bool(self.generated) or super().has_children()

    def fast_lookup(self) -> None:
        return None

    def drop_child(self, child: PlacedNode) -> bool:
        if current := self.generated.get(child.place.name) is child:
            del self.generated[child.place.name]
        return current

    def follow(self, new: Folder) -> None:
        """Take up a new spec, here and in the held folders below. What is unchanged stays."""
        old, self.spec = self.spec, new
        changed = old.entries.keys() ^ new.entries.keys()
        for name, child in list(self.generated.items()):
            item = new.entries.get(name)
            if isinstance(child, GeneratedFolder) and isinstance(item, Folder):
                if (item.backing, item.disk) == (child.spec.backing, child.spec.disk):
                    child.follow(item)
                    continue
            elif type(item) is type(child.spec) and item == child.spec:
                continue
            del self.generated[name]
            changed.add(name)
        for name in changed if self.holds else ():
            # A new name may cover a folder of the backing, which someone may be in.
            self.table.listener.entry_changed(self.id, name, is_folder=name not in old.entries)

    def placeholder_attributes(self) -> Attributes:
        """The attributes of a folder that has nothing behind its entries."""
        return vfs.attributes.describe_generated(self.place.number, stat.S_IFDIR | 0o755)


class BackedFolder(GeneratedFolder, PackageFolder):
    """A generated folder that shows whatever directory is at its backing's path, if any."""

    @property
    def tree_path(self) -> bytes | None:
        return self.spec.backing

    def attributes(self) -> Attributes:
        directory = self.directory
        if directory is None or not (directory.parent is None or directory.live):
            return self.placeholder_attributes()
        shown = super().attributes()
        if self.spec.entries or directory.parent is not None:
            # The same number as before its backing was looked for.
            return shown._replace(number=self.place.number, links=1)
        # Only a plain mount's zips count their links. The count changes when the zip is opened,
        # which would cost a project an invalidation and a request for each package that it loads.
        return shown if self.is_at_top else shown._replace(links=1)

    def to_read(self) -> Directory | None:
        directory, path = self.directory, self.spec.backing
        if directory is not None and directory.parent is None:
            return super().to_read()
        if path is None:
            return None
        if directory is None or not directory.live or directory.path != path:
            self._show(None)
            self._show(vfs.find_directory(self.table.tree, path))
            if self.holds and self.directory is None:
                self.table.waiting.setdefault(path, set()).add(self)
            elif self.holds:
                self.table.listener.attributes_changed(self.id)
        return self.directory

    def to_change(self, name: bytes) -> Directory:
        if self.spec.backing is None or name in self.spec.entries:
            raise os_error(errno.EROFS)
        while (directory := self.to_read()) is None:
            vfs.make_directories(self.table.tree, self.spec.backing)
        return directory

    def on_held(self) -> None:
        super().on_held()
        if self.spec.backing is not None:
            self.table.backed.setdefault(self.spec.backing.partition(b"/")[0], set()).add(self)

    def on_forgotten(self) -> None:
        super().on_forgotten()
        if self.spec.backing is not None:
            self.table.backed[self.spec.backing.partition(b"/")[0]].discard(self)
        if self.spec.backing in self.table.waiting:
            self.table.waiting[self.spec.backing].discard(self)

    def _show(self, directory: Directory | None) -> None:
        if self.holds:
            super().on_forgotten()
        self.directory = directory
        if self.holds:
            self.on_held()


class PassthroughFolder(GeneratedFolder, RealFolder):
    """A generated folder that shows whatever real folder is at its path: a passthrough's top."""

    def status(self) -> os.stat_result:
        try:
            return os.stat(self.name)
        except (FileNotFoundError, NotADirectoryError):
            raise os_error(errno.ESTALE) from None

    def attributes(self) -> Attributes:
        return super().attributes() if os.path.isdir(self.name) else self.placeholder_attributes()

    def names(self) -> list[bytes]:
        return [name for name in super().names() if not self._is_private_entry(name)]

    def hides(self, name: bytes) -> bool:
        return name in self.spec.masked or super().hides(name)

    def to_change(self, name: bytes) -> bytes:
        if name in self.spec.entries:
            raise os_error(errno.EROFS)
        path = super().to_change(name)
        os.makedirs(self.name, 0o755, exist_ok=True)
        return path

    def _is_private_entry(self, name: bytes) -> bool:
        """A layout spells out the real folders on the way to a workspace as entries."""
        item, private = self.spec.entries.get(name), self.disk.private
        return (
            private is not None
            and isinstance(item, Folder)
            and item.is_user_source
            and name != b"node_modules"
            and item.disk == f"{self.spec.disk}/{os.fsdecode(name)}"
            and private(system.encode_path(item.disk))
        )


def generate(
    table: Table,
    parent: PlacedNode | None,
    disk: Disk,
    name: bytes,
    item: Item,
    kinds: tuple[type[BackedFolder], type[PassthroughFolder]] = (BackedFolder, PassthroughFolder),
    place: Place | None = None,
) -> PlacedNode:
    """The node for a spec, not yet held. A folder is of one of the `kinds`."""
    above = parent.place if parent else None
    if isinstance(item, Link):
        link = GeneratedLink(table, parent, Place(above, name))
        link.spec = item
        return link
    if isinstance(item, Text):
        file = GeneratedFile(table, parent, Place(above, name))
        file.spec = item
        return file
    folder: GeneratedFolder
    if item.disk and (path := disk.resolve(system.encode_path(item.disk))):
        folder = kinds[1](table, parent, place or Place(above, name, alias=True), disk, path)
        folder.deletable = not item.is_user_source
    else:
        is_layer = item.backing and b"/" not in item.backing
        root = table.tree.layer(item.backing).root if item.backing and is_layer else None
        folder = kinds[0](table, parent, place or Place(above, name, alias=item.alias), root)
    folder.spec, folder.disk, folder.generated = item, disk, {}
    return folder
