"""The files that a client holds, which outlive their names.

A client is the kernel, which holds whatever it has looked up, or a file object of the library.
Directories need none of this: their records are their identity.
"""

import errno
import os
import stat
from contextlib import suppress

from zipoverlay import system
from zipoverlay.archive import Archive, Entry
from zipoverlay.errors import os_error
from zipoverlay.overlay.index import Directory
from zipoverlay.overlay.store import Store
from zipoverlay.vfs import attributes
from zipoverlay.vfs.attributes import Attributes

_OPEN_FILES = 256
_UNLINKING_NAMES = 64
# Shared objects: computing a file type would allocate an int for each of 50,000 inodes.
KINDS = [kind << 12 for kind in range(16)]


class Inode:
    """A held entry that is not a directory."""

    __slots__ = ("directory", "disk", "holds", "kind", "name", "number", "stamp")

    def __init__(self, directory: Directory, name: bytes, kind: int, number: int) -> None:
        #: One of the file's names. An orphan, which has none left, has no directory.
        self.directory: Directory | None = directory
        self.name = name
        self.kind = kind
        #: The inode number to show; 0 for the one on disk.
        self.number = number
        self.holds = 0
        #: The inode number and the ctime of the upper file, as last seen; 0 if there is none.
        self.disk = self.stamp = 0

    @property
    def place(self) -> tuple[Directory, bytes]:
        """Its directory and its name there. Raises `ESTALE` for an orphan."""
        if self.directory is None or not self.directory.has(self.name):
            raise os_error(errno.ESTALE)
        return self.directory, self.name


class Inodes:
    """The table of a tree's held files, with their open descriptors."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.named: dict[Directory, dict[bytes, Inode]] = {}
        #: Files with several links, by their number on disk, and their further known names.
        self._linked: dict[int, Inode] = {}
        self._other_names: dict[Inode, list[tuple[Directory, bytes]]] = {}
        #: Inodes whose number would be lost if they were let go.
        self._kept: set[Inode] = set()
        #: What is left of an orphan that has no descriptor: a zip's entry, or just attributes.
        self.remains: dict[Inode, tuple[Archive, Entry] | Attributes] = {}
        #: A descriptor and whether it can write. The least recently used come first.
        self._open: dict[Inode, tuple[int, bool]] = {}
        #: The same, for files that must stay open: orphans, and all if `pin_all`.
        self._pinned: dict[Inode, tuple[int, bool]] = {}
        self.pin_all = False
        #: The latest names that other processes were about to unlink, oldest first.
        self._unlinking: dict[tuple[Directory, bytes], None] = {}
        #: The files that were pinned open while they still had the name that they were to lose.
        #: No other may be written once it is an orphan: the kernel may since have opened it by a
        #: name that it had cached, for a program that takes it for a live file.
        self._pinned_early: set[Inode] = set()

    def find(self, directory: Directory, name: bytes) -> Inode | None:
        named = self.named.get(directory)
        return named.get(name) if named else None

    def hold(self, directory: Directory, name: bytes) -> tuple[Inode, Attributes]:
        """Take a hold on a live entry that is not a directory."""
        inode = self.find(directory, name)
        if name in directory.upper:
            found = attributes.lstat(directory, name)
            inode = self._identify(directory, name, inode, found)
            inode.holds += 1
            if (directory, name) in self._unlinking:
                self._pin_before_unlink(inode, directory, name)
            return inode, attributes.attributes_of(found, inode.number)
        number = inode.number if inode else attributes.path_number(directory.join(name))
        shown = attributes.of_entry(self._store, directory.layer.zip, directory.lower[name], number)
        inode = inode or self._add(directory, name, shown.mode, number)
        inode.holds += 1
        return inode, shown

    def hold_new(self, directory: Directory, name: bytes, fd: int) -> tuple[Inode, Attributes]:
        """The same for a file that was just made, and whose descriptor it takes over."""
        inode = self._add(directory, name, stat.S_IFREG, 0)
        inode.holds = 1
        self.give(inode, fd, write=True)
        self.note(inode, found := system.file_status(fd))
        if not system.HAS_MODES:
            found = attributes.with_zip_mode(directory, name, found)
        return inode, attributes.attributes_of(found)

    def release(self, inode: Inode, count: int = 1) -> None:
        inode.holds -= count
        if inode.holds > 0:
            return
        self.close(inode)
        if inode.directory is not None and inode in self._kept:
            return
        for directory, name in self.names(inode):
            named = self.named[directory]
            del named[name]
            if not named:
                del self.named[directory]
        self._other_names.pop(inode, None)
        self.remains.pop(inode, None)
        self._kept.discard(inode)
        self._pinned_early.discard(inode)
        self.unlist(inode)

    def describe(self, inode: Inode) -> Attributes:
        directory = inode.directory
        if directory is not None and inode.name not in directory.upper:
            entry = directory.lower[inode.name]
            return attributes.of_entry(self._store, directory.layer.zip, entry, inode.number)
        opened = self._open.get(inode) or self._pinned.get(inode)
        if opened:
            found = system.file_status(opened[0])
            if not system.HAS_MODES and directory is not None:
                found = attributes.with_zip_mode(directory, inode.name, found)
            if found.st_nlink or directory is None:
                return attributes.attributes_of(found, inode.number)
        if directory is None:
            remains = self.remains.get(inode)
            if remains is None:
                raise os_error(errno.ESTALE)
            if not isinstance(remains, Attributes):
                remains = attributes.of_entry(self._store, *remains, inode.number)
            return remains._replace(links=0)
        return attributes.attributes_of(attributes.lstat(directory, inode.name), inode.number)

    def names(self, inode: Inode) -> list[tuple[Directory, bytes]]:
        if inode.directory is None:
            return []
        return [(inode.directory, inode.name), *self._other_names.get(inode, ())]

    def keep(self, directory: Directory, name: bytes) -> None:
        """Preserve an entry's present number, ahead of a change that it would not survive."""
        mode, number = attributes.file_type(directory, name), _zip_number(directory, name)
        self._kept.add(self.find(directory, name) or self._add(directory, name, mode, number))

    def note(self, inode: Inode, found: os.stat_result) -> None:
        """Record the state of an inode's upper file, so that later changes stand out."""
        inode.disk, inode.stamp = found.st_ino, found.st_ctime_ns
        if found.st_nlink > 1:
            self._linked.setdefault(found.st_ino, inode)

    def unlist(self, inode: Inode) -> None:
        """Stop taking the inode's number on disk for it: the disk may hand that out again."""
        if self._linked.get(inode.disk) is inode:
            del self._linked[inode.disk]

    def forget_file(self, inode: Inode) -> None:
        """The inode lives on, but its upper file has gone or been replaced."""
        self.close(inode)
        self.unlist(inode)
        self._pinned_early.discard(inode)
        inode.disk = inode.stamp = 0

    def attach(self, inode: Inode, directory: Directory, name: bytes) -> None:
        self.named.setdefault(directory, {})[name] = inode
        if inode.directory is None:
            inode.directory, inode.name = directory, name
            self.remains.pop(inode, None)
        else:
            self._other_names.setdefault(inode, []).append((directory, name))

    def detach(self, directory: Directory, name: bytes) -> Inode | None:
        """Take a name away, and return the inode that had it."""
        named = self.named.get(directory)
        inode = named.pop(name, None) if named else None
        if inode is None:
            return None
        if not named:
            del self.named[directory]
        others = self._other_names.get(inode)
        if others and (directory, name) in others:
            others.remove((directory, name))
        elif others:
            inode.directory, inode.name = others.pop()
        else:
            inode.directory = None
        return inode

    def orphan(self, directory: Directory, name: bytes, *, has_moved: bool = False) -> None:
        """An entry is gone. Holders keep its open descriptor, or else the zip's entry.

        They lose the latter if it `has_moved` to some unknown place, where it may change.
        """
        inode = self.detach(directory, name)
        if inode is None or inode.directory is not None:
            return
        if inode in self._open:
            fd, writable = self._open.pop(inode)
            self._pinned[inode] = fd, writable and inode in self._pinned_early
        if inode not in self._pinned:
            self.unlist(inode)
            entry = None if has_moved or name in directory.upper else directory.lower.get(name)
            if entry is not None and not inode.disk:
                self.remains[inode] = (directory.layer.zip, entry)
        self.release(inode, 0)

    def before_unlink(self, directory: Directory, name: bytes) -> None:
        """Pin a file open for its present holders, and for any that come before it goes."""
        self._unlinking.pop((directory, name), None)
        self._unlinking[directory, name] = None
        if len(self._unlinking) > _UNLINKING_NAMES:
            del self._unlinking[next(iter(self._unlinking))]
        self.pin_open(directory, name)

    def pin_open(self, directory: Directory, name: bytes) -> None:
        """Open an upper file that is about to lose its name, in case someone is using it."""
        inode = self.find(directory, name)
        if inode is None or not inode.holds or name not in directory.upper:
            return
        was_open = inode in self._open or inode in self._pinned
        with suppress(OSError):
            if directory.upper[name] != stat.S_IFREG:
                self.remains[inode] = self.describe(inode)
                return
            try:
                fd = self.descriptor(inode, write=True)
            except OSError:
                fd = self.descriptor(inode, write=False)
            if not was_open or system.file_status(fd).st_nlink:
                self._pinned_early.add(inode)

    def is_lost(self, inode: Inode) -> bool:
        """For a file that has no name on disk: whether a write to it must not count as done."""
        if inode.directory is None:
            return False
        is_copy = inode.directory.zipped(inode.name) is not None
        return inode not in self._pinned_early and (is_copy or not self.pin_all)

    def descriptor(self, inode: Inode, *, write: bool) -> int:
        """A descriptor of the inode's upper file, valid while the tree's lock is held."""
        opened = self._open.pop(inode, None)
        if opened:
            self._open[inode] = opened
        else:
            opened = self._pinned.get(inode)
        if opened and (opened[1] or not write):
            return opened[0]
        directory, name = inode.directory, inode.name
        if directory is None:
            raise os_error(errno.ESTALE)
        fd = directory.open_file(name, os.O_RDWR if write else os.O_RDONLY)
        found = system.file_status(fd)
        if not stat.S_ISREG(found.st_mode) or inode.disk not in (0, found.st_ino):
            os.close(fd)
            raise os_error(errno.ENOENT, name)
        if not inode.disk:
            self.note(inode, found)
        self.give(inode, fd, write=write)
        return fd

    def give(self, inode: Inode, fd: int, *, write: bool) -> None:
        """Make `fd` the inode's descriptor."""
        self.close(inode)
        if self.pin_all or inode.directory is None:
            self._pinned[inode] = (fd, write)
            return
        if len(self._open) >= _OPEN_FILES:
            self.close(next(iter(self._open)))
        self._open[inode] = (fd, write)

    def close(self, inode: Inode) -> None:
        opened = self._open.pop(inode, None) or self._pinned.pop(inode, None)
        if opened:
            os.close(opened[0])

    def close_all(self) -> None:
        for inode in [*self._open, *self._pinned]:
            self.close(inode)

    def _add(self, directory: Directory, name: bytes, mode: int, number: int) -> Inode:
        named = self.named.setdefault(directory, {})
        inode = named[name] = Inode(directory, name, KINDS[mode >> 12], number)
        return inode

    def _pin_before_unlink(self, inode: Inode, directory: Directory, name: bytes) -> None:
        self.pin_open(directory, name)
        if inode.kind == stat.S_IFREG:
            try:
                self.descriptor(inode, write=False)
            except FileNotFoundError:  # It went just now, so the lookup must start again.
                self.release(inode)
                raise
            except OSError:
                return

    def _identify(
        self, directory: Directory, name: bytes, inode: Inode | None, found: os.stat_result
    ) -> Inode:
        if inode is not None and inode.disk not in (0, found.st_ino):
            # Another program replaced it. An error with a file name makes the tree rescan.
            raise os_error(errno.ENOENT, name)
        twin = self._linked.get(found.st_ino)
        if twin is not None and twin is not inode and (inode is None or not inode.holds):
            self.orphan(directory, name)
            self.attach(twin, directory, name)
            return twin
        if inode is None:
            number, is_linked = _zip_number(directory, name), found.st_nlink != 1
            inode = self._add(directory, name, directory.upper[name], 0 if is_linked else number)
            if number and is_linked:
                self._kept.add(inode)
        if not inode.holds:
            self.note(inode, found)
        return inode


def _zip_number(directory: Directory, name: bytes) -> int:
    """The number of a zip's entry, and so of its copy; 0 if the zip shows none by this name."""
    return 0 if directory.zipped(name) is None else attributes.path_number(directory.join(name))
