"""The nodes of a `node_modules` that is mounted on itself.

The real folder under the mount has all that Yarn lays out: links, `.bin`, the packages with install
scripts, tools' own folders, and an empty *placeholder* for every other package. Each placeholder
shows its package, and everything else passes through. Only the mount can reach those real files,
so a back end may cache them.

A package whose folder is emptied turns into its placeholder. So a program can delete or replace a
package as on any disk, and that is no edit.
"""

import errno
import os
import stat
from collections.abc import Mapping
from typing import cast
from weakref import WeakSet

from zipoverlay import system
from zipoverlay.errors import os_error
from zipoverlay.layouts.entries import Folder
from zipoverlay.vfs import Attributes, FastLookup, Owner, Times
from zipoverlay.view.generated import BackedFolder, GeneratedFolder, PassthroughFolder, generate
from zipoverlay.view.node import Node, Place, PlacedNode, Table
from zipoverlay.view.passthrough import Disk, RealFile, RealFolder, RealNode
from zipoverlay.yarn.tree import MOUNTED_SUFFIX

_NESTED = b"node_modules"


class _Covered(RealNode):
    """A real file or folder under the mount. It keeps its node for as long as its inode."""

    __slots__ = ()
    cacheable = True

    def version_of(self, found: os.stat_result) -> tuple[int, ...]:
        return found.st_ino, stat.S_IFMT(found.st_mode)


class CoveredFile(_Covered, RealFile):
    """Each hard link has a node of its own, so a change through one is reported for the others."""

    _links: WeakSet[Node] | None = None

    def describe(self, found: os.stat_result) -> Attributes:
        if found.st_nlink > 1 and self._links is None:
            self._links = self.disk.hard_links.setdefault(system.identity(found), WeakSet())
            self._links.add(self)
        return super().describe(found)

    def set_attributes(self, mode: int | None, owner: Owner, times: Times | None) -> None:
        super().set_attributes(mode, owner, times)
        self._report_to_links()

    def readlink(self) -> bytes:
        return self.link_text()

    def prepare_open(self) -> None:
        """No editor replaces it behind the mount's back."""

    def after_writing(self, fd: int) -> None:
        """It stays open for the next write. Programs are run through the mount, not from here."""
        self._report_to_links()

    def _report_to_links(self) -> None:
        for other in self._links or ():
            if other is not self and other.id in self.table.nodes:
                self.table.listener.content_changed(other.id)


class CoveredFolder(_Covered, RealFolder):
    def __init__(
        self, table: Table, parent: PlacedNode | None, place: Place, disk: Disk, name: bytes
    ) -> None:
        super().__init__(table, parent, place, disk, name)
        self.deletable = True
        #: The packages to show, by the real path of their placeholder. The whole mount shares it.
        self.packages: dict[bytes, Folder] = (
            parent.packages if isinstance(parent, CoveredFolder) else {}
        )
        #: The held nodes of the packages directly in this folder.
        self.shown: dict[bytes, PackageTop] = {}

    def lookup(self, name: bytes) -> tuple[Node, Attributes] | None:
        node = self.shown.get(name) or self._package(name)
        if node is None:
            return super().lookup(name)
        self.shown[name] = node
        return node.hold()

    def fast_lookup(self) -> FastLookup:
        return self._held_file

    def held_folder(self, name: bytes) -> int | None:
        node = self.shown.get(name) or self.known.get(name)
        return node.id if isinstance(node, PackageTop | RealFolder) and node.holds else None

    def has_children(self) -> bool:
        return bool(self.shown or self.known)

    @staticmethod
    def class_for(found: os.stat_result) -> type[RealNode]:
        return CoveredFolder if stat.S_ISDIR(found.st_mode) else CoveredFile

    def hides(self, name: bytes) -> bool:
        return False

    def mkdir(self, name: bytes, mode: int, owner: Owner = None) -> tuple[Node, Attributes]:
        """A new folder is empty, also where a package's placeholder has been deleted."""
        self.packages.pop(self.path_of(name), None)
        return super().mkdir(name, mode, owner)

    def link(self, name: bytes, file: Node) -> tuple[Node, Attributes]:
        made = super().link(name, file)
        file.attributes()  # From which it learns that it has another link.
        return made

    def rmdir(self, name: bytes) -> None:
        if name in self.shown:
            raise os_error(errno.ENOTEMPTY)
        super().rmdir(name)

    def rename(self, name: bytes, folder: Node, new_name: bytes, *, replace: bool = True) -> None:
        """A folder with a package in it moves as to another disk: `mv` copies and deletes it."""
        target = folder.placeholder if isinstance(folder, PackageTop) else folder
        if target is not folder and not is_nested(folder, new_name):
            raise os_error(errno.EXDEV)
        if isinstance(target, CoveredFolder) and new_name in target.shown:
            raise os_error(errno.ENOTEMPTY)
        if self.held_folder(name) is not None:
            inside = self.path_of(name) + b"/"
            if any((path + b"/").startswith(inside) for path in self.packages):
                raise os_error(errno.EXDEV)
        super().rename(name, target, new_name, replace=replace)

    def drop_child(self, child: PlacedNode) -> bool:
        if current := self.shown.get(child.place.name) is child:
            del self.shown[child.place.name]
        return current

    def _held_file(self, name: bytes) -> tuple[int, int, int, int, int] | None:
        """Its holder has its attributes already, so listing it again needs no `stat`."""
        file = self.known.get(name)
        return (0, file.number, file.version[1], 0, 0) if type(file) is CoveredFile else None

    def _package(self, name: bytes) -> "PackageTop | None":
        """A folder with a package.json is no placeholder: stock Yarn has filled it."""
        path = self.path_of(name)
        spec = self.packages.get(path)
        if spec is None or os.path.islink(path) or os.path.exists(path + b"/package.json"):
            return None
        if not os.path.isdir(path):
            return None
        placeholder = self.new_child(name, os.lstat(path))
        assert isinstance(placeholder, CoveredFolder)
        place = Place(Place(None, path), name, alias=True)
        node = generate(self.table, self, self.disk, name, spec, (_ZippedTop, _RealTop), place)
        assert isinstance(node, PackageTop)
        node.placeholder = placeholder
        return node


class MountTop(CoveredFolder):
    """The folder that the mount covers.

    Its *seal* is the file by which programs take the packages for installed. Under the mount that
    has another name, so that it goes when the mount does.
    """

    def __init__(self, table: Table, disk: Disk, covered: int, seal: bytes | None) -> None:
        """`covered` is a descriptor of the folder, from before the mount."""
        # The final dot: the name before it is a link.
        super().__init__(table, None, Place(None, b""), disk, b"/proc/self/fd/%d/." % covered)
        self.seal = seal
        self.version = self.version_of(os.fstat(covered))
        self.hold()

    def show(self, packages: Mapping[bytes, Folder]) -> None:
        """An operation: show these from now on. They are by their path in the mount."""
        old = dict(self.packages)
        self.packages.clear()
        self.packages.update({self.path_of(path): spec for path, spec in packages.items()})
        for path in old.keys() | self.packages.keys():
            if old.get(path) != self.packages.get(path):
                self._renew(path[len(self.name) + 1 :])

    def remove_covered(self) -> None:
        """Delete all that is under the mount, the seal first. The packages' edits stay."""
        paths = [self.name + b"/" + name for name in system.list_folder(self.name)]
        seal = self.path_of(self.seal or b"")
        for path in sorted(paths, key=lambda path: path != seal):
            is_folder = stat.S_ISDIR(os.lstat(path).st_mode)
            system.remove_tree(os.fsdecode(path)) if is_folder else system.remove_file(path)

    def names(self) -> list[bytes]:
        """The seal comes first, so a recursive delete tells of itself before it meets a package."""
        names = super().names()
        return [self.seal, *names] if self.seal and self.entry(self.seal) else names

    def hides(self, name: bytes) -> bool:
        return self.seal is not None and name == self.seal + MOUNTED_SUFFIX.encode()

    def path_of(self, name: bytes) -> bytes:
        return super().path_of(name + MOUNTED_SUFFIX.encode() if name == self.seal else name)

    def _renew(self, path: bytes) -> None:
        """Have the next lookup of `path` make a new node, if the folder above it is held."""
        folder: CoveredFolder = self
        *steps, name = path.split(b"/")
        for step in steps:
            below = (
                folder.shown[step].placeholder if step in folder.shown else folder.known.get(step)
            )
            if not isinstance(below, CoveredFolder):
                return
            folder = below
        folder.shown.pop(name, None)
        folder.known.pop(name, None)
        self.table.listener.entry_changed(folder.id, name)


class PackageTop(GeneratedFolder):
    """A package's own folder. If its spec masks `node_modules`, that entry is the placeholder's."""

    placeholder: CoveredFolder

    def lookup(self, name: bytes) -> tuple[Node, Attributes] | None:
        return self._folder_for(name).lookup(name)

    def names(self) -> list[bytes]:
        nested = [_NESTED] if is_nested(self, _NESTED) and self.placeholder.entry(_NESTED) else []
        if nested and self.is_empty():  # A recursive delete must find the packages inside.
            self.become_placeholder()
            return nested
        return sorted([*self.own_names(), *nested])

    def own_names(self) -> list[bytes]:
        """What is the package's, and not the placeholder's."""
        return [name for name in super().names() if not is_nested(self, name)]

    def is_empty(self) -> bool:
        """Also if its zip has been deleted."""
        try:
            return not (self.entry(b"package.json") or self.own_names())
        except FileNotFoundError:
            return True

    def held_folder(self, name: bytes) -> int | None:
        return self._folder_for(name).held_folder(name)

    def has_children(self) -> bool:
        return super().has_children() or self.placeholder.has_children()

    def mknod(
        self, name: bytes, mode: int, device: int = 0, owner: Owner = None
    ) -> tuple[Node, Attributes]:
        return self._folder_for_new(name).mknod(name, mode, device, owner)

    def mkdir(self, name: bytes, mode: int, owner: Owner = None) -> tuple[Node, Attributes]:
        return self._folder_for_new(name).mkdir(name, mode, owner)

    def symlink(self, name: bytes, target: bytes, owner: Owner = None) -> tuple[Node, Attributes]:
        return self._folder_for_new(name).symlink(name, target, owner)

    def link(self, name: bytes, file: Node) -> tuple[Node, Attributes]:
        return self._folder_for_new(name).link(name, file)

    def unlink(self, name: bytes) -> None:
        self._folder_for(name).unlink(name)

    def rmdir(self, name: bytes) -> None:
        self._folder_for(name).rmdir(name)

    def rename(self, name: bytes, folder: Node, new_name: bytes, *, replace: bool = True) -> None:
        if is_nested(folder, new_name) and not is_nested(self, name):
            raise os_error(errno.EXDEV)
        self._folder_for(name).rename(name, folder, new_name, replace=replace)

    def _folder_for(self, name: bytes) -> Node:
        return self.placeholder if is_nested(self, name) else cast(Node, super())

    def _folder_for_new(self, name: bytes) -> Node:
        """Stock Yarn deletes the old zip, finds the folder empty, and writes the new version."""
        if not self.is_empty():
            return self._folder_for(name)
        self.become_placeholder()
        return self.placeholder

    def become_placeholder(self) -> None:
        """Stop showing the package. The placeholder takes over this node's id and its holds."""
        real, above = self.placeholder, self.placeholder.above
        assert isinstance(above, CoveredFolder)
        if above.drop_child(self):
            above.packages.pop(real.real_path, None)
            above.known[real.name] = real
        self.on_forgotten()
        # A node's id is its address, which must stay taken.
        real.id, real.holds, vars(real)["replaces"] = self.id, self.holds, self
        self.table.nodes[self.id] = real


class _ZippedTop(PackageTop, BackedFolder):
    def placeholder_attributes(self) -> Attributes:
        return self.placeholder.attributes()._replace(number=self.place.number)


class _RealTop(PackageTop, PassthroughFolder):
    pass


def is_nested(folder: Node, name: bytes) -> bool:
    """Whether the entry is a package's `node_modules` that an installer has laid out."""
    if name != _NESTED or not isinstance(folder, PackageTop):
        return False
    return name in folder.spec.masked and name not in folder.spec.entries


def package_around(folder: Node, name: bytes) -> PackageTop | None:
    """The package that an entry belongs to. None for one that is real."""
    node: Node | None = None if is_nested(folder, name) else folder
    while isinstance(node, PlacedNode) and not isinstance(node, PackageTop | CoveredFolder):
        node = node.parent
    return node if isinstance(node, PackageTop) else None
