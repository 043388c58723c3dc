"""Real folders shown inside the view: the unplugged packages and workspaces of a `node_modules`.

Editors and compilers change these behind our back, and the next `require` must see it. So here the
kernel keeps no entry and no attribute, and a file whose content has changed gets a new node, which
has no pages cached. A cached listing it drops by itself, when the folder's mtime moves.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from zipoverlay.errors import os_error
from zipoverlay.fuse.places import DirectoryNode, Place
from zipoverlay.vfs import attributes
from zipoverlay.vfs.attributes import Attributes

_MAX_SYMLINKS = 40
_SPARE_DESCRIPTORS = 128


class MirrorNode(DirectoryNode):
    """A real file or folder."""

    __slots__ = ("children", "expendable", "fd", "name", "older", "spare", "stamp")

    def __init__(self, parent: DirectoryNode, place: Place, name: bytes, expendable: bool) -> None:
        super().__init__(parent, place)
        #: Its name in its parent; for the top of a mirror, its whole path.
        self.name = name
        #: Whether it may be deleted through the view.
        self.expendable = expendable
        self.children: dict[bytes, MirrorNode] = {}
        #: Nodes for the same file with its earlier content, which programs may still have open.
        self.older: list[MirrorNode] = []
        self.stamp: tuple[int, ...] = ()
        #: Open only once the file has lost its name.
        self.fd: int | None = None
        #: Open for reading while the file is among the latest that were looked up.
        self.spare: int | None = None

    def path(self, name: bytes = b"") -> bytes:
        steps, node = [name] if name else [], self
        while node.folder is None and isinstance(node.parent, MirrorNode):
            steps.append(node.name)
            node = node.parent
        return b"/".join([node.name, *reversed(steps)])

    def status(self) -> os.stat_result:
        if self.fd is not None:
            return os.fstat(self.fd)
        with suppress(FileNotFoundError, NotADirectoryError):
            found = os.lstat(self.path())
            if self.folder is not None or found.st_ino == self.stamp[0]:
                return found
        if self.spare is None:
            raise os_error(errno.ESTALE)
        self.fd, self.spare = self.spare, None
        return os.fstat(self.fd)

    def target(self) -> bytes:
        """A symlink's text. One that climbs out of the mirror means a real place, not the view."""
        text, steps, node = os.readlink(self.path()), [], self.parent
        while isinstance(node, MirrorNode) and node.folder is None:
            steps.append(node.name)
            node = node.parent
        from_top = os.path.normpath(os.path.join(*reversed(steps), text))
        if from_top.partition(b"/")[0] == b".." and isinstance(node, MirrorNode):
            return os.path.normpath(os.path.join(node.name, from_top))
        return text

    def attributes(self) -> Attributes:
        found = self.status()
        shown = attributes.of_stat(found, found.st_ino ^ self.place.salt)
        # Its count of subdirectories leaves out the made-up ones, and takes in the masked.
        return shown._replace(links=1) if stat.S_ISDIR(found.st_mode) else shown

    def restamp(self, found: os.stat_result | None = None) -> None:
        """Take the file's present state for the one that the kernel has cached."""
        self.stamp = _stamp(found or self.status())

    @contextmanager
    def opened(self, flags: int) -> Iterator[int]:
        held = self.spare if self.fd is None and flags == os.O_RDONLY else self.fd
        fd = self.open(flags) if held is None else os.dup(held)
        try:
            yield fd
        finally:
            os.close(fd)

    def open(self, flags: int) -> int:
        path, mode = self.path(), stat.S_IMODE(self.status().st_mode)
        if self.fd is not None:  # That look has found the name gone.
            raise os_error(errno.ESTALE)
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            return os.open(path, flags)
        except PermissionError:
            # The kernel let the caller open it, so it did that under another mode, as git does.
            os.chmod(path, mode | 0o600)
            try:
                return os.open(path, flags)
            finally:
                os.chmod(path, mode)

    def leave_parent(self) -> None:
        if isinstance(self.parent, MirrorNode) and self.parent.children.get(self.name) is self:
            del self.parent.children[self.name]

    def close_spare(self) -> None:
        if self.spare is not None:
            os.close(self.spare)
            self.spare = None


class Mirrors:
    def __init__(self, own_mounts: Collection[str]) -> None:
        """No mirror leads to `own_mounts`: the server would wait there for itself."""
        self._own = {os.fsencode(path) for path in own_mounts}
        self._with_spare: dict[MirrorNode, None] = {}

    def prepare_open(self, node: MirrorNode) -> None:
        """A lookup may start an open, whose file must stay readable when an editor replaces it."""
        if node.spare is None and node.fd is None and node.stamp[-1] == stat.S_IFREG:
            with suppress(OSError):
                node.spare = os.open(node.path(), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                if os.fstat(node.spare).st_ino != node.stamp[0]:
                    node.close_spare()
        self._with_spare.pop(node, None)
        if node.spare is not None:
            self._with_spare[node] = None
        if len(self._with_spare) > _SPARE_DESCRIPTORS:
            oldest = next(iter(self._with_spare))
            del self._with_spare[oldest]
            oldest.close_spare()

    def forget(self, node: MirrorNode) -> None:
        # The kernel forgets a new node at once if it met it while checking the old one.
        if not any(each.lookups for each in node.older):
            node.leave_parent()
        self._with_spare.pop(node, None)
        node.close_spare()
        if node.fd is not None:
            os.close(node.fd)
            node.fd = None

    def resolve(self, folder: str) -> bytes | None:
        """The real path of a mirror's top; None if the way there is through our own mounts."""
        steps, real, links = os.fsencode(folder).split(b"/")[::-1], b"/", 0
        while steps:
            candidate = os.path.normpath(os.path.join(real, steps.pop()))
            if candidate in self._own or links > _MAX_SYMLINKS:
                return None
            if os.path.islink(candidate):
                target, links = os.readlink(candidate), links + 1
                steps += target.split(b"/")[::-1]
                real = b"/" if target.startswith(b"/") else real
            else:
                real = candidate
        return real

    def child(self, parent: MirrorNode, name: bytes) -> MirrorNode | None:
        if self.hides(parent, name):
            return None
        try:
            found = os.lstat(parent.path(name))
        except (FileNotFoundError, NotADirectoryError):
            return None
        node = old = parent.children.get(name)
        if node is None or node.stamp != _stamp(found):
            expendable = parent.expendable or (old is not None and old.expendable)
            node = parent.children[name] = MirrorNode(parent, parent.place, name, expendable)
            node.restamp(found)
            if old is not None and old.stamp[0] == found.st_ino:
                node.older = [each for each in (old, *old.older) if each.lookups]
        return node

    def names(self, node: MirrorNode) -> list[bytes]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return sorted(name for name in os.listdir(node.path()) if not self.hides(node, name))
        return []

    def hides(self, parent: MirrorNode, name: bytes) -> bool:
        if parent.folder is not None and name in parent.folder.masked:
            return True
        path = parent.path(name)
        # A nested workspace has a link to its own tree.
        return path in self._own or (
            name == b"node_modules" and self.resolve(os.fsdecode(path)) is None
        )


def _stamp(found: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(found.st_mode):
        return (found.st_ino,)
    return found.st_ino, found.st_ctime_ns, found.st_size, stat.S_IFMT(found.st_mode)
