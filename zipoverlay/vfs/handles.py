"""An open file, for clients that have no kernel to keep one."""

import errno
import os
from contextlib import suppress

from zipoverlay.errors import os_error
from zipoverlay.overlay import journal
from zipoverlay.overlay.index import Directory, Layer
from zipoverlay.overlay.scratch import WriterMark
from zipoverlay.vfs import access, content, names
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.tree import Tree


class Handle:
    """`Calls.open` makes one. Its methods take the tree's lock themselves."""

    def __init__(self, tree: Tree, directory: Directory, name: bytes, flags: int) -> None:
        self._tree = tree
        self._flags = flags
        self._writes = flags & access.ACCESS_MODE != os.O_RDONLY
        self._position = 0
        self._fd: int | None = None
        self._mark: tuple[Layer, WriterMark] | None = None
        exists = access.require_openable(tree, directory, name, flags)
        if exists:
            self._inode: Inode = tree.inodes.hold(directory, name)[0]
        else:
            self._inode = names.create(tree, directory, name, 0o666)[0]
        try:
            if exists and flags & os.O_TRUNC:
                content.truncate(tree, self._inode, 0)
            if name in directory.upper:
                # Open from the start, so that the file survives whoever deletes it.
                if self._writes:
                    self._claim()
                else:
                    tree.inodes.descriptor(self._inode, write=False)
            if flags & os.O_APPEND:
                self._position = tree.inodes.describe(self._inode).size
        except BaseException:
            self.close()
            raise

    @property
    def position(self) -> int:
        return self._position if self._fd is None else os.lseek(self._fd, 0, os.SEEK_CUR)

    @position.setter
    def position(self, offset: int) -> None:
        self._position = offset
        if self._fd is not None:
            os.lseek(self._fd, offset, os.SEEK_SET)

    def size(self) -> int:
        return self._tree.run(self._tree.inodes.describe, self._inode).size

    def read(self, offset: int, size: int) -> bytes:
        return self._tree.run(content.read, self._tree, self._inode, offset, size)

    def write(self, data: bytes | memoryview) -> int:
        return self._tree.run(self._write, data)

    def truncate(self, size: int) -> None:
        self._tree.run(self._truncate, size)

    def descriptor(self) -> int | None:
        """A descriptor of the handle's own, for `fsync`, `mmap` or a child process."""
        return self._tree.run(self._descriptor)

    def close(self) -> None:
        with self._tree.lock:  # Not as an operation: the tree may be closed.
            self._close()

    def _write(self, data: bytes | memoryview) -> int:
        self._claim()
        if self._flags & os.O_APPEND:
            count, self.position = content.append(self._tree, self._inode, data)
        else:
            count = content.write(self._tree, self._inode, data, self.position)
            self.position += count
        return count

    def _truncate(self, size: int) -> None:
        if size < 0:
            raise os_error(errno.EINVAL)
        content.truncate(self._tree, self._inode, size)
        self._claim()

    def _descriptor(self) -> int | None:
        tree, inode = self._tree, self._inode
        if self._writes:
            self._claim()
        elif content.source(tree, inode):
            return None
        directory = inode.directory
        if self._fd is None:
            if directory is None:
                self._fd = os.dup(tree.inodes.descriptor(inode, write=self._writes))
            else:
                flags = self._flags & (access.ACCESS_MODE | os.O_APPEND)
                self._fd = directory.open_file(inode.name, flags)
            self.position = self._position
        if directory is not None and self._writes:
            content.sync_names(tree, directory)  # The caller's fsync will cover only the file.
        return self._fd

    def _close(self) -> None:
        tree, inode = self._tree, self._inode
        if self._fd is not None:
            os.close(self._fd)
            if self._writes and inode.directory is not None and not tree.closed:
                # Writes through that descriptor went past the journal.
                tree.log(journal.WRITTEN, inode.directory.join(inode.name))
                if not tree.changing:
                    tree.commit()
        if self._mark is not None:
            with suppress(OSError), self._mark[0].holding():
                self._mark[1].close()
            self._mark = None
        tree.inodes.release(inode)

    def _claim(self) -> None:
        """Make the file writable and, if it is a copy, mark it as in use."""
        fd = content.writable(self._tree, self._inode)
        directory = self._inode.directory
        if self._mark is None and directory is not None and self._inode.name in directory.lower:
            layer = directory.layer
            self._mark = layer, WriterMark(layer.metadata, os.fstat(fd).st_ino)
