"""The nodes for real files and folders: the unplugged packages and workspaces of a `node_modules`.

Editors and compilers change these behind the view's back, and the next `require` must see it. So
they are not cacheable, and a file whose content has changed gets a new node, which a back end can
have no pages of. Changes through the view go to the real folder, not to the overlay.
"""

import errno
import os
import posixpath
import stat
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from weakref import WeakSet, WeakValueDictionary

from zipoverlay import system, vfs
from zipoverlay.errors import os_error
from zipoverlay.vfs import Attributes, Owner, Times
from zipoverlay.view.node import Node, Place, PlacedNode, Table

_MAX_SYMLINKS = 40
_SPARE_DESCRIPTORS = 128


class Disk:
    """What a view's passthrough nodes share: the paths to keep out of, and spare descriptors."""

    def __init__(self, own_mounts: Collection[str], private: Callable[[bytes], bool] | None):
        self.own_mounts = {system.encode_path(path) for path in own_mounts}
        self.private = private
        #: Open files' descriptors, and whether each can write. The least recently used come first.
        self.spares: dict[RealFile, tuple[int, bool]] = {}
        #: The cached nodes of each file that has several names, by its identity.
        self.hard_links = WeakValueDictionary[tuple[int, int], WeakSet[Node]]()

    def resolve(self, folder: bytes) -> bytes | None:
        """A folder's real path; None if the way there is through our own mounts."""
        if not self.own_mounts:
            return folder
        steps, real, links = folder.split(b"/")[::-1], b"/", 0
        while steps:
            candidate = posixpath.normpath(posixpath.join(real, steps.pop()))
            if candidate in self.own_mounts or links > _MAX_SYMLINKS:
                return None
            if os.path.islink(candidate):
                target, links = os.readlink(candidate), links + 1
                steps += target.split(b"/")[::-1]
                real = b"/" if target.startswith(b"/") else real
            else:
                real = candidate
        return real


class RealNode(PlacedNode):
    """What real files and folders have in common."""

    __slots__ = ("above", "deletable", "disk", "fd", "name", "older", "real_path", "version")
    cacheable = False
    real_path: bytes

    def __init__(
        self, table: Table, parent: PlacedNode | None, place: Place, disk: Disk, name: bytes
    ) -> None:
        super().__init__(table, parent, place)
        self.disk = disk
        #: The real folder that it is an entry of; None for the top of a passthrough.
        self.above: RealFolder | None = None
        #: Its name there; for the top, its whole path.
        self.name = self.real_path = name
        #: False for the user's own sources, which deleting a dependency must not delete.
        self.deletable = False
        #: The inode number, and for a file what tells one content from the next.
        self.version: tuple[int, ...] = ()
        #: Nodes for the same file with its earlier content, which programs may still have open.
        self.older: list[RealNode] = []
        #: Open only once a file has lost its name.
        self.fd: int | None = None

    def status(self) -> os.stat_result:
        with suppress(FileNotFoundError, NotADirectoryError):
            found = system.status(self.real_path)
            if found.st_ino == self.version[0]:
                return found
        raise os_error(errno.ESTALE)

    def places(self) -> Sequence[tuple[Node, bytes]]:
        return [(self.above, self.name)] if self.above else super().places()

    def version_of(self, found: os.stat_result) -> tuple[int, ...]:
        if stat.S_ISDIR(found.st_mode):
            return (found.st_ino,)
        return found.st_ino, found.st_ctime_ns, found.st_size, stat.S_IFMT(found.st_mode)

    def attributes(self) -> Attributes:
        return self.describe(self.status())

    def describe(self, found: os.stat_result) -> Attributes:
        return vfs.attributes_of(found, found.st_ino ^ self.place.salt)

    def set_attributes(self, mode: int | None, owner: Owner, times: Times | None) -> None:
        old, file = self.status(), self.real_path if self.fd is None else self.fd
        vfs.content.set_on_disk(file, old, mode, owner, times)
        self.version = self.version_of(self.status())

    def pin_open(self) -> None:
        """Hear that it is about to lose its name."""

    def on_forgotten(self) -> None:
        # The kernel forgets a new node at once if it met it while checking the old one.
        is_needed = self.has_children() or (self.older and any(each.holds for each in self.older))
        if not is_needed and self.above is not None and self.above.known.get(self.name) is self:
            del self.above.known[self.name]


class RealFile(RealNode):
    """Anything but a folder."""

    def status(self) -> os.stat_result:
        if self.fd is None:
            try:
                return super().status()
            except OSError as error:
                if error.errno != errno.ESTALE or self not in self.disk.spares:
                    raise
            self.fd, _ = self.disk.spares.pop(self)
        return system.file_status(self.fd)

    def describe(self, found: os.stat_result) -> Attributes:
        shown = super().describe(found)
        # Older kernels cut a cached link's target off at the link's size.
        return shown._replace(size=len(self.readlink())) if stat.S_ISLNK(shown.mode) else shown

    def prepare_open(self) -> None:
        """An open file must stay readable when an editor replaces it."""
        if self.version[-1] == stat.S_IFREG:
            with suppress(OSError):
                self._descriptor(writing=False)

    def pin_open(self) -> None:
        """Keep it open until it is forgotten, in case someone is using it."""
        for each in (self, *self.older):
            assert isinstance(each, RealFile)
            if each.holds and each.version[-1] == stat.S_IFREG:
                with suppress(OSError):
                    each.fd = each._descriptor(writing=True)
                    self.disk.spares.pop(each, None)

    def sync(self) -> None:
        system.sync_files([self._descriptor(writing=False)])

    def readlink(self) -> bytes:
        """A target that climbs out of the passthrough means a real place, not one in the view."""
        text, steps, top = self.link_text(), [], self.above
        while top is not None and top.above is not None:
            steps.append(top.name)
            top = top.above
        from_top = posixpath.normpath(posixpath.join(*reversed(steps), text))
        if top is not None and from_top.partition(b"/")[0] == b"..":
            return posixpath.normpath(posixpath.join(top.name, from_top))
        return text

    def read(self, offset: int, size: int) -> bytes:
        return system.read_at(self._descriptor(writing=False), size, offset)

    def write(self, data: bytes | memoryview, offset: int) -> int:
        count = system.write_at(fd := self._descriptor(writing=True), data, offset)
        self.after_writing(fd)
        return count

    def append(self, data: bytes | memoryview) -> tuple[int, int]:
        count = system.append(fd := self._descriptor(writing=True), data)
        end = system.file_status(fd).st_size
        self.after_writing(fd)
        return count, end

    def truncate(self, size: int) -> None:
        os.ftruncate(fd := self._descriptor(writing=True), size)
        self.after_writing(fd)

    def allocate(self, offset: int, length: int) -> None:
        system.allocate(fd := self._descriptor(writing=True), offset, length)
        self.after_writing(fd)

    def after_writing(self, fd: int) -> None:
        """Its own change does not make a node old. An open writer keeps a program from running."""
        self.version = self.version_of(system.file_status(fd))
        self.close_spare()

    def chunks(self) -> Iterable[bytes]:
        return system.read_chunks(self.real_path)

    def stamp(self) -> int:
        return self.version[1]

    def link_text(self) -> bytes:
        return system.link_target(self.real_path)

    def keep_spare(self, fd: int, *, writing: bool) -> None:
        """Take over a descriptor of the file. Only those of the latest files stay open."""
        self.close_spare()
        spares = self.disk.spares
        if len(spares) >= _SPARE_DESCRIPTORS:
            next(iter(spares)).close_spare()
        spares[self] = fd, writing

    def close_spare(self) -> None:
        if spare := self.disk.spares.pop(self, None):
            os.close(spare[0])

    def on_forgotten(self) -> None:
        super().on_forgotten()
        self.close_spare()
        if self.fd is not None:
            os.close(self.fd)
            self.fd = None

    def _descriptor(self, *, writing: bool) -> int:
        """One that stays open until the next operation."""
        if self.fd is not None:
            return self.fd
        spares = self.disk.spares
        if self in spares and (spares[self][1] or not writing):
            spares[self] = spares.pop(self)
        else:
            self.keep_spare(self._open(os.O_RDWR if writing else os.O_RDONLY), writing=writing)
        return spares[self][0]

    def _open(self, flags: int) -> int:
        path = self.real_path
        try:
            fd = system.open_file(path, flags)
        except (FileNotFoundError, NotADirectoryError):
            raise os_error(errno.ESTALE) from None
        except PermissionError:
            # The kernel let the caller open it, so it did that under another mode, as git does.
            system.set_mode(path, (mode := stat.S_IMODE(self.status().st_mode)) | 0o600)
            try:
                fd = system.open_file(path, flags)
            finally:
                system.set_mode(path, mode)
        if not self.cacheable and system.file_status(fd).st_ino != self.version[0]:
            os.close(fd)
            raise os_error(errno.ESTALE)
        return fd


class RealFolder(RealNode):
    __slots__ = ("known",)

    def __init__(
        self, table: Table, parent: PlacedNode | None, place: Place, disk: Disk, name: bytes
    ) -> None:
        super().__init__(table, parent, place, disk, name)
        #: The latest node for each held entry.
        self.known: dict[bytes, RealNode] = {}

    def has_children(self) -> bool:
        return bool(self.known)

    def describe(self, found: os.stat_result) -> Attributes:
        # The count of subdirectories would leave out the generated ones, and take in the hidden.
        return super().describe(found)._replace(links=1)

    def sync(self) -> None:
        system.sync_folder(self.real_path)

    def lookup(self, name: bytes) -> tuple[Node, Attributes] | None:
        if self.hides(name):
            return None
        try:
            found = system.status(self.path_of(name))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return self._hold(name, found)

    def names(self) -> list[bytes]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return sorted(
                name for name in system.list_folder(self.real_path) if not self.hides(name)
            )
        return []

    def mknod(
        self, name: bytes, mode: int, device: int = 0, owner: Owner = None
    ) -> tuple[Node, Attributes]:
        if owner or not (self.cacheable and stat.S_ISREG(mode)):
            system.create_node(self.to_change(name), mode, device)
            return self._made(name, owner)
        # It stays open for its first write, which saves two walks of its path.
        try:
            fd = system.open_file(self.to_change(name), os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        except FileExistsError:  # With a file name, it would be taken for the overlay's error.
            raise os_error(errno.EEXIST) from None
        file, shown = self._hold(name, system.file_status(fd))
        assert isinstance(file, RealFile)
        file.keep_spare(fd, writing=True)
        return file, shown

    def mkdir(self, name: bytes, mode: int, owner: Owner = None) -> tuple[Node, Attributes]:
        system.create_folder(self.to_change(name), mode)
        return self._made(name, owner)

    def symlink(self, name: bytes, target: bytes, owner: Owner = None) -> tuple[Node, Attributes]:
        system.create_link(self.to_change(name), target)
        return self._made(name, owner)

    def link(self, name: bytes, file: Node) -> tuple[Node, Attributes]:
        if file.real_path is None:
            raise os_error(errno.EXDEV)
        os.link(file.real_path, self.to_change(name), follow_symlinks=False)
        return self._made(name, None)

    def unlink(self, name: bytes) -> None:
        self._remove(name, system.remove_file)

    def rmdir(self, name: bytes) -> None:
        self._remove(name, system.remove_folder)

    def rename(self, name: bytes, folder: Node, new_name: bytes, *, replace: bool = True) -> None:
        """The entry must be held."""
        if not isinstance(folder, RealFolder):
            raise os_error(errno.EXDEV)
        source, target = self.to_change(name), folder.to_change(new_name)
        if not replace and os.path.lexists(target):
            raise os_error(errno.EEXIST)
        moved = self.known.get(name)
        if moved is None or (folder.deletable and not moved.deletable):
            raise os_error(errno.EROFS)
        if replaced := folder.known.get(new_name):
            replaced.pin_open()
            moved.deletable = moved.deletable and replaced.deletable
        system.move(source, target)
        folder.known[new_name] = self.known.pop(name)
        folder._adopt(new_name, moved)
        moved.version = moved.version_of(moved.status())

    def store(self, name: bytes, data: vfs.Content, mode: int, mtime_ns: int | None = None) -> None:
        with system.atomic_replace(os.fsdecode(self.to_change(name)), mode) as file:
            file.writelines([data] if isinstance(data, bytes) else data())
            if mtime_ns is not None:
                file.flush()
                system.set_times(file.fileno(), (mtime_ns, mtime_ns))

    def hides(self, name: bytes) -> bool:
        """Asked before any `stat`: what is hidden may be a mount, and a dead one."""
        path, disk = self.path_of(name), self.disk
        # A nested workspace's `node_modules` may be a link to its own tree.
        if path in disk.own_mounts or (name == b"node_modules" and not disk.resolve(path)):
            return True
        return bool(disk.private and not self.deletable and disk.private(path))

    def to_change(self, name: bytes) -> bytes:
        """The path at which to change the entry `name`."""
        if self.hides(name):
            raise os_error(errno.EROFS)
        return self.path_of(name)

    def path_of(self, name: bytes) -> bytes:
        return self.real_path + b"/" + name

    @staticmethod
    def class_for(found: os.stat_result) -> type[RealNode]:
        return RealFolder if stat.S_ISDIR(found.st_mode) else RealFile

    def new_child(self, name: bytes, found: os.stat_result) -> RealNode:
        node = self.class_for(found)(self.table, self, self.place, self.disk, name)
        node.above, node.real_path, node.version = self, self.path_of(name), self.version_of(found)
        return node

    def _adopt(self, name: bytes, moved: RealNode) -> None:
        """After a rename into this folder: give a node its new place, and each node below it."""
        stack = [(self, name, moved)]
        while stack:
            folder, name, node = stack.pop()
            for each in (node, *node.older):
                each.parent = each.above = folder
                each.name, each.real_path = name, folder.path_of(name)
            if isinstance(node, RealFolder):
                stack += [(node, *entry) for entry in node.known.items()]

    def _hold(self, name: bytes, found: os.stat_result) -> tuple[Node, Attributes]:
        node = old = self.known.get(name)
        if node is None or node.version != self.version_of(found):
            node = self.known[name] = self.new_child(name, found)
            node.deletable = self.deletable or (old is not None and old.deletable)
            if old is not None and old.version[0] == found.st_ino:
                node.older = [each for each in (old, *old.older) if each.holds]
        return node.hold(node.describe(found))

    def _made(self, name: bytes, owner: Owner) -> tuple[Node, Attributes]:
        if owner and owner[0]:
            system.set_owner(self.path_of(name), owner)
        made = self._hold(name, system.status(self.path_of(name)))
        self.known[name].deletable = True
        return made

    def _remove(self, name: bytes, remove: Callable[[bytes], None]) -> None:
        path, child = self.to_change(name), self.known.get(name)
        if not (child or self).deletable:
            # Under npm `rm -rf node_modules/*` meets a symlink here, and spares the sources.
            raise os_error(errno.EROFS)
        if child is not None:
            child.pin_open()
        remove(path)
        self.known.pop(name, None)
