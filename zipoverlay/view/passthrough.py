"""The nodes for real files and folders: the unplugged packages and workspaces of a `node_modules`.

Editors and compilers change these behind the view's back, and the next `require` must see it. So
they are not cacheable, and a file whose content has changed gets a new node, which a back end can
have no pages of. Changes through the view go to the real folder, not to the overlay.
"""

from __future__ import annotations

import errno
import os
import posixpath
import stat
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from zipoverlay import system, vfs
from zipoverlay.errors import os_error
from zipoverlay.vfs import Attributes
from zipoverlay.view.node import Caller, Node, Place, PlacedNode, Table, Times

_MAX_SYMLINKS = 40
_SPARE_DESCRIPTORS = 128


class Disk:
    """What a view's passthrough nodes share: the paths to keep out of, and spare descriptors."""

    def __init__(self, own_mounts: Collection[str], private: Callable[[bytes], bool] | None):
        self.own_mounts = {system.encode_path(path) for path in own_mounts}
        self.private = private
        self._with_spare: dict[RealFile, None] = {}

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

    def leads_back(self, path: bytes) -> bool:
        """Whether `path` is one of our mounts, or a nested workspace's link to its own tree."""
        return path in self.own_mounts or (
            path.endswith(b"/node_modules") and not self.resolve(path)
        )

    def note_spare(self, file: RealFile) -> None:
        """A file's spare descriptor was opened, used or closed. Only the latest ones stay open."""
        self._with_spare.pop(file, None)
        if file.spare is not None:
            self._with_spare[file] = None
        if len(self._with_spare) > _SPARE_DESCRIPTORS:
            next(iter(self._with_spare)).close_spare()


class RealNode(PlacedNode):
    """What real files and folders have in common."""

    __slots__ = ("above", "deletable", "disk", "fd", "name", "older", "version")
    cacheable = False

    def __init__(
        self, table: Table, parent: PlacedNode | None, place: Place, disk: Disk, name: bytes
    ) -> None:
        super().__init__(table, parent, place)
        self.disk = disk
        #: The real folder that it is an entry of; None for the top of a passthrough.
        self.above: RealFolder | None = None
        #: Its name there; for the top, its whole path.
        self.name = name
        #: False for the user's own sources, which deleting a dependency must not delete.
        self.deletable = False
        #: The inode number, and for a file what tells one content from the next.
        self.version: tuple[int, ...] = ()
        #: Nodes for the same file with its earlier content, which programs may still have open.
        self.older: list[RealNode] = []
        #: Open only once a file has lost its name.
        self.fd: int | None = None

    @property
    def real_path(self) -> bytes:
        steps, node = [], self
        while node.above is not None:
            steps.append(node.above.stored_name(node.name))
            node = node.above
        return b"/".join((node.name, *reversed(steps)))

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

    def set_attributes(self, mode: int | None, owner: Caller, times: Times | None) -> None:
        old, file = self.status(), self.real_path if self.fd is None else self.fd
        vfs.content.set_on_disk(file, old, mode, owner, times)
        self.version = self.version_of(self.status())

    def pin_open(self) -> None:
        """Hear that it is about to lose its name."""

    def leave_folder(self) -> None:
        if self.above is not None and self.above.known.get(self.name) is self:
            del self.above.known[self.name]

    def on_forgotten(self) -> None:
        # The kernel forgets a new node at once if it met it while checking the old one.
        if not (self.has_children() or any(each.holds for each in self.older)):
            self.leave_folder()


class RealFile(RealNode):
    """Anything but a folder."""

    #: Open while the file is among the latest that were used, and whether for writing too.
    spare: int | None = None
    _spare_writes = False

    def status(self) -> os.stat_result:
        if self.fd is None:
            try:
                return super().status()
            except OSError as error:
                if error.errno != errno.ESTALE or self.spare is None:
                    raise
            self.fd, self.spare = self.spare, None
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
                    each.fd, each.spare = each._descriptor(writing=True), None
                    self.disk.note_spare(each)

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

    def close_spare(self) -> None:
        if self.spare is not None:
            os.close(self.spare)
            self.spare = None
        self.disk.note_spare(self)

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
        if self.spare is None or (writing and not self._spare_writes):
            fd = self._open(os.O_RDWR if writing else os.O_RDONLY)
            self.close_spare()
            self.spare, self._spare_writes = fd, writing
        self.disk.note_spare(self)
        return self.spare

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
        node = old = self.known.get(name)
        if node is None or node.version != self.version_of(found):
            node = self.known[name] = self.new_child(name, found)
            node.above, node.version = self, self.version_of(found)
            node.deletable = self.deletable or (old is not None and old.deletable)
            if old is not None and old.version[0] == found.st_ino:
                node.older = [each for each in (old, *old.older) if each.holds]
        return node.hold(node.describe(found))

    def names(self) -> list[bytes]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return sorted(
                name for name in system.list_folder(self.real_path) if not self.hides(name)
            )
        return []

    def mknod(
        self, name: bytes, mode: int, device: int = 0, caller: Caller = None
    ) -> tuple[Node, Attributes]:
        system.create_node(self.to_change(name), mode, device)
        return self._made(name, caller)

    def mkdir(self, name: bytes, mode: int, caller: Caller = None) -> tuple[Node, Attributes]:
        system.create_folder(self.to_change(name), mode)
        return self._made(name, caller)

    def symlink(self, name: bytes, target: bytes, caller: Caller = None) -> tuple[Node, Attributes]:
        system.create_link(self.to_change(name), target)
        return self._made(name, caller)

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
        moved.leave_folder()
        for each in (moved, *moved.older):
            each.parent, each.above, each.name = folder, folder, new_name
        folder.known[new_name] = moved
        moved.version = moved.version_of(moved.status())

    def store(self, name: bytes, data: vfs.Content, mode: int, mtime_ns: int | None = None) -> None:
        with system.atomic_replace(os.fsdecode(self.to_change(name)), mode) as file:
            file.writelines([data] if isinstance(data, bytes) else data())
            if mtime_ns is not None:
                file.flush()
                system.set_times(file.fileno(), (mtime_ns, mtime_ns))

    def hides(self, name: bytes) -> bool:
        """Asked before any `stat`: what is hidden may be a mount, and a dead one."""
        path, private = self.path_of(name), self.disk.private
        return self.disk.leads_back(path) or bool(private and not self.deletable and private(path))

    def to_change(self, name: bytes) -> bytes:
        """The path at which to change the entry `name`."""
        if self.hides(name):
            raise os_error(errno.EROFS)
        return self.path_of(name)

    def path_of(self, name: bytes) -> bytes:
        return self.real_path + b"/" + self.stored_name(name)

    def stored_name(self, name: bytes) -> bytes:
        """An entry's name on disk."""
        return name

    def new_child(self, name: bytes, found: os.stat_result) -> RealNode:
        return real_node(self.table, self, self.disk, name, found)

    def _made(self, name: bytes, caller: Caller) -> tuple[Node, Attributes]:
        if caller and caller[0] and self.table.tree.uid == 0:
            system.set_owner(self.path_of(name), caller)
        found = self.lookup(name)
        if found is None:
            raise os_error(errno.ENOENT)
        self.known[name].deletable = True
        return found

    def _remove(self, name: bytes, remove: Callable[[bytes], None]) -> None:
        path, child = self.to_change(name), self.known.get(name)
        if not (child or self).deletable:
            # Under npm `rm -rf node_modules/*` meets a symlink here, and spares the sources.
            raise os_error(errno.EROFS)
        if child is not None:
            child.pin_open()
        remove(path)
        self.known.pop(name, None)


def real_node(
    table: Table, parent: PlacedNode, disk: Disk, name: bytes, found: os.stat_result
) -> RealNode:
    kind = RealFolder if stat.S_ISDIR(found.st_mode) else RealFile
    node = kind(table, parent, parent.place, disk, name)
    node.version = node.version_of(found)
    return node
