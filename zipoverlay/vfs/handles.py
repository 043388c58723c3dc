"""An open file, for clients that have no kernel to keep one."""

import errno
import io
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from zipoverlay.errors import os_error
from zipoverlay.overlay import journal
from zipoverlay.overlay.index import Directory, Layer
from zipoverlay.overlay.scratch import WriterMark
from zipoverlay.vfs import content, names
from zipoverlay.vfs.inodes import Inode
from zipoverlay.vfs.tree import Tree

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

ACCESS_MODE = os.O_RDONLY | os.O_WRONLY | os.O_RDWR
# Windows has neither, and macOS has them the other way round.
_SEEK_DATA, _SEEK_HOLE = getattr(os, "SEEK_DATA", 3), getattr(os, "SEEK_HOLE", 4)
_SMALLEST_READ, _LARGEST_READ = 1 << 16, 1 << 24


class Handle(io.RawIOBase):
    """Like `io.FileIO`. `Calls.open` makes one, and its methods take the tree's lock themselves."""

    def __init__(self, tree: Tree, directory: Directory, name: bytes, flags: int) -> None:
        self._tree = tree
        self._flags = flags
        self._position = 0
        self._fd: int | None = None
        self._mark: tuple[Layer, WriterMark] | None = None
        if exists := directory.has(name):
            self._inode: Inode = tree.inodes.hold(directory, name)[0]
        else:
            self._inode = names.create(tree, directory, name, 0o666)[0]
        try:
            if exists and flags & os.O_TRUNC:
                content.truncate(tree, self._inode, 0)
            if name in directory.upper:
                # Open from the start, so that the file survives whoever deletes it.
                if self.writable():
                    self._claim()
                else:
                    tree.inodes.descriptor(self._inode, write=False)
            if flags & os.O_APPEND:
                self._position = tree.inodes.describe(self._inode).size
        except BaseException:
            self.close()
            raise

    def readable(self) -> bool:
        return self._flags & ACCESS_MODE != os.O_WRONLY

    def writable(self) -> bool:
        return self._flags & ACCESS_MODE != os.O_RDONLY

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        self._check(True, "seeking")
        return self._position if self._fd is None else os.lseek(self._fd, 0, os.SEEK_CUR)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._check(True, "seeking")
        if whence == os.SEEK_CUR:
            offset += self.tell()
        elif whence == os.SEEK_END:
            offset += self._size()
        elif whence in (_SEEK_DATA, _SEEK_HOLE):
            if not 0 <= offset < (size := self._size()):
                raise os_error(errno.ENXIO)
            offset = offset if whence == _SEEK_DATA else size
        elif whence != os.SEEK_SET:
            raise os_error(errno.EINVAL)
        if offset < 0:
            raise os_error(errno.EINVAL)
        self._position = offset if self._fd is None else os.lseek(self._fd, offset, os.SEEK_SET)
        return offset

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        data = self._read(min(len(view), _LARGEST_READ))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        position = self.tell()
        step = max(_SMALLEST_READ, min(self._size() - position, _LARGEST_READ))
        return b"".join(iter(lambda: self._read(step), b""))

    def write(self, data: "ReadableBuffer") -> int:
        self._check(self.writable(), "writing")
        view = memoryview(data).cast("B")[:_LARGEST_READ]
        return self._tree.run(self._write, view) if view else 0

    def truncate(self, size: int | None = None) -> int:
        self._check(self.writable(), "writing")
        size = self.tell() if size is None else size
        self._tree.run(self._truncate, size)
        return size

    def fileno(self) -> int:
        """A descriptor of the handle's own, for `fsync`, `mmap` or a child process."""
        self._check(True, "use")
        return self._tree.run(self._descriptor)

    def close(self) -> None:
        if not self.closed and hasattr(self, "_inode"):  # A failed `open` is collected too.
            super().close()
            with self._tree.lock:  # Not as an operation: the tree may be closed.
                self._close()

    def _check(self, allowed: bool, purpose: str) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        if not allowed:
            raise io.UnsupportedOperation(f"File not open for {purpose}")

    def _size(self) -> int:
        return self._tree.run(self._tree.inodes.describe, self._inode).size

    def _read(self, size: int) -> bytes:
        self._check(self.readable(), "reading")
        data = self._tree.run(content.read, self._tree, self._inode, position := self.tell(), size)
        self.seek(position + len(data))
        return data

    def _write(self, data: bytes | memoryview) -> int:
        self._claim()
        if self._flags & os.O_APPEND:
            count, end = content.append(self._tree, self._inode, data)
        else:
            count = content.write(self._tree, self._inode, data, position := self.tell())
            end = position + count
        self.seek(end)
        return count

    def _truncate(self, size: int) -> None:
        content.truncate(self._tree, self._inode, size)
        self._claim()

    def _descriptor(self) -> int:
        tree, inode = self._tree, self._inode
        if self.writable():
            self._claim()
        elif content.source(tree, inode):
            raise io.UnsupportedOperation("a file in a zip has no descriptor")
        directory = inode.directory
        if self._fd is None:
            if directory is None:
                self._fd = os.dup(tree.inodes.descriptor(inode, write=self.writable()))
            else:
                flags = self._flags & (ACCESS_MODE | os.O_APPEND)
                self._fd = directory.open_file(inode.name, flags)
            self.seek(self._position)
        if directory is not None and self.writable():
            content.sync_names(tree, directory)  # The caller's fsync will cover only the file.
        return self._fd

    def _close(self) -> None:
        tree, inode = self._tree, self._inode
        if self._fd is not None:
            os.close(self._fd)
            if self.writable() and inode.directory is not None and not tree.closed:
                # Writes through that descriptor went past the journal.
                tree.log(journal.WRITTEN, inode.directory.join(inode.name))
                if not tree.locked:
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
            self._mark = layer, WriterMark(layer.metadata.open_scratch(), os.fstat(fd).st_ino)
