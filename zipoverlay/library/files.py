"""File objects like those of the built-in `open`."""

from __future__ import annotations

import errno
import io
import os
from typing import IO, TYPE_CHECKING, Any, cast

from zipoverlay.errors import os_error
from zipoverlay.vfs import Handle

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

# Windows has neither, and macOS has them the other way round.
_SEEK_DATA, _SEEK_HOLE = getattr(os, "SEEK_DATA", 3), getattr(os, "SEEK_HOLE", 4)
_FLAGS = {
    "r": 0,
    "w": os.O_CREAT | os.O_TRUNC,
    "x": os.O_CREAT | os.O_EXCL,
    "a": os.O_CREAT | os.O_APPEND,
}
_BUFFER_SIZE = 1 << 16
_LARGEST_READ = 1 << 24


def open_flags(
    mode: str, buffering: int, encoding: str | None, errors: str | None, newline: str | None
) -> int:
    """The `os.open` flags for `mode`. Refuses bad arguments before anything is truncated."""
    kinds = [letter for letter in mode if letter in _FLAGS]
    valid = set(mode) <= {*_FLAGS, "b", "t", "+"} and len(set(mode)) == len(mode)
    if not valid or len(kinds) != 1 or {"b", "t"} <= set(mode):
        raise ValueError(f"invalid mode: {mode!r}")
    if "b" in mode:
        if (encoding, errors, newline) != (None, None, None):
            raise ValueError("binary mode doesn't take an encoding, errors or newline argument")
    elif buffering == 0:
        raise ValueError("can't have unbuffered text I/O")
    else:
        io.TextIOWrapper(io.BytesIO(), encoding or "locale", errors, newline)
    access = os.O_RDWR if "+" in mode else os.O_RDONLY if "r" in mode else os.O_WRONLY
    return access | _FLAGS[kinds[0]]


def wrap(
    raw: RawFile, buffering: int, encoding: str | None, errors: str | None, newline: str | None
) -> IO[Any]:
    """Stack buffering and decoding on a raw file, as `open` does."""
    file: Any = raw
    if buffering != 0:
        one_way = io.BufferedWriter if raw.writable() else io.BufferedReader
        buffered = io.BufferedRandom if "+" in raw.mode else one_way
        file = buffered(raw, buffering if buffering > 1 else _BUFFER_SIZE)
    if "b" not in raw.mode:
        file = io.TextIOWrapper(file, encoding, errors, newline, line_buffering=buffering == 1)
        file.mode = raw.mode
    return cast(IO[Any], file)


class RawFile(io.RawIOBase):
    def __init__(self, owner: object, handle: Handle, name: str, mode: str) -> None:
        self._owner = owner  # Closes the tree when it is collected, which must wait for this file.
        self._handle = handle
        self.name = name
        self.mode = mode

    def readable(self) -> bool:
        return "r" in self.mode or "+" in self.mode

    def writable(self) -> bool:
        return "r" not in self.mode or "+" in self.mode

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer).cast("B")
        data = self._read(min(len(view), _LARGEST_READ))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        self._check(self.readable(), "reading")
        size = self._handle.size() - self._handle.position
        step = max(_BUFFER_SIZE, min(size, _LARGEST_READ))
        return b"".join(iter(lambda: self._read(step), b""))

    def write(self, data: ReadableBuffer) -> int:
        self._check(self.writable(), "writing")
        view = memoryview(data).cast("B")[:_LARGEST_READ]
        return self._handle.write(view) if view else 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._check(True, "seeking")
        if whence == os.SEEK_CUR:
            offset += self._handle.position
        elif whence == os.SEEK_END:
            offset += self._handle.size()
        elif whence in (_SEEK_DATA, _SEEK_HOLE):
            size = self._handle.size()
            if not 0 <= offset < size:
                raise os_error(errno.ENXIO)
            offset = offset if whence == _SEEK_DATA else size
        elif whence != os.SEEK_SET:
            raise os_error(errno.EINVAL)
        if offset < 0:
            raise os_error(errno.EINVAL)
        self._handle.position = offset
        return offset

    def truncate(self, size: int | None = None) -> int:
        self._check(self.writable(), "writing")
        size = self._handle.position if size is None else size
        self._handle.truncate(size)
        return size

    def fileno(self) -> int:
        """A real descriptor. A read-only file that is only in the zip has none."""
        self._check(True, "use")
        fd = self._handle.descriptor()
        if fd is None:
            raise io.UnsupportedOperation("a file in a zip has no descriptor")
        return fd

    def close(self) -> None:
        if not self.closed:
            try:
                self._handle.close()
            finally:
                super().close()

    def _read(self, size: int) -> bytes:
        self._check(self.readable(), "reading")
        position = self._handle.position
        data = self._handle.read(position, size)
        self._handle.position = position + len(data)
        return data

    def _check(self, allowed: bool, purpose: str) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        if not allowed:
            raise io.UnsupportedOperation(f"File not open for {purpose}")
