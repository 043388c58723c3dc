"""The mount on the PnP manifest: readers get the view's locations, and writes reach the real file.

The kernel caches nothing. Each open has a snapshot of its own, so a reader never sees half of a
write, or pages of two versions.
"""

from __future__ import annotations

import errno
import itertools
import os
import re
import time
from pathlib import Path
from typing import Protocol

from zipoverlay.errors import os_error
from zipoverlay.fuse import protocol
from zipoverlay.fuse.protocol import Op, pack_statfs
from zipoverlay.fuse.session import Handler, Session
from zipoverlay.view import attributes_of

MAX_MANIFEST_BYTES = 1 << 29
_PROCESS_ID = re.compile(rb"^Tgid:\s*(\d+)", re.MULTILINE)


class CoveredFile(Protocol):
    """The file under a cover, through a descriptor opened before it was covered."""

    fd: int

    def content(self) -> bytes: ...

    def commit(self, written: bytes) -> None: ...


class _OpenFile:
    def __init__(self, process: int, data: bytes) -> None:
        self.process = process
        self.data: bytes | bytearray = data
        self.written = self.truncated = False

    def resize(self, size: int) -> bytearray:
        if size > MAX_MANIFEST_BYTES:
            raise os_error(errno.EFBIG)
        data = self.data = self.data if isinstance(self.data, bytearray) else bytearray(self.data)
        data[size:] = b""
        data += bytes(size - len(data))
        return data


class Cover:
    def __init__(self, fd: int, real: CoveredFile) -> None:
        self._real = real
        self._files: dict[int, _OpenFile] = {}
        self._numbers = itertools.count(1)
        handlers: dict[Op, Handler] = {
            Op.GETATTR: self._getattr,
            Op.SETATTR: self._setattr,
            Op.OPEN: self._open,
            Op.READ: self._read,
            Op.WRITE: self._write,
            Op.FLUSH: self._flush,
            Op.FSYNC: self._fsync,
            Op.RELEASE: self._release,
            Op.STATFS: lambda node, request: pack_statfs(os.fstatvfs(real.fd)),
            Op.FORGET: lambda node, request: None,
            Op.BATCH_FORGET: lambda node, request: None,
        }
        self.session = Session(fd, handlers, _unlocked, protocol.ATOMIC_O_TRUNC)

    def _getattr(self, node: int, request: bytes) -> bytes:
        flags, handle = protocol.GETATTR_IN.unpack_from(request)
        return self._attributes(request, handle if flags & protocol.GETATTR_HANDLE else None)

    def _setattr(self, node: int, request: bytes) -> bytes:
        wanted, fd = protocol.SetAttributes(request, time.time_ns()), self._real.fd
        if wanted.size is not None and wanted.handle is not None:
            self._files[wanted.handle].resize(wanted.size)
            self._files[wanted.handle].truncated = True
        elif wanted.size is not None:
            # Without ATOMIC_O_TRUNC, this is how a file that was just opened is truncated.
            for file in self._files.values():
                if file.process == _process(request):
                    file.resize(wanted.size)
            whole = _OpenFile(0, self._real.content())
            self._real.commit(bytes(whole.resize(wanted.size)))
        elif wanted.times is not None:
            (atime, mtime), old = wanted.times, os.fstat(fd)
            atime = old.st_atime_ns if atime is None else atime
            os.utime(fd, ns=(atime, old.st_mtime_ns if mtime is None else mtime))
        if wanted.owner is not None:
            os.fchown(fd, *wanted.owner)
        if wanted.mode is not None:
            os.fchmod(fd, wanted.mode)
        return self._attributes(request, wanted.handle)

    def _open(self, node: int, request: bytes) -> bytes:
        (flags,) = protocol.OPEN_IN.unpack_from(request)
        file = _OpenFile(_process(request), b"" if flags & os.O_TRUNC else self._real.content())
        file.truncated = bool(flags & os.O_TRUNC)
        handle = next(self._numbers)
        self._files[handle] = file
        return protocol.OPEN_OUT.pack(handle, protocol.OPEN_DIRECT_IO)

    def _read(self, node: int, request: bytes) -> bytes:
        handle, offset, size = protocol.READ_IN.unpack_from(request)
        return bytes(self._files[handle].data[offset : offset + size])

    def _write(self, node: int, request: bytes) -> bytes:
        handle, offset, size, _, flags = protocol.WRITE_IN.unpack_from(request)
        file = self._files[handle]
        offset = len(file.data) if flags & os.O_APPEND else offset
        data = file.resize(max(len(file.data), offset + size))
        data[offset : offset + size] = request[protocol.WRITE_IN.size :]
        file.written = True
        return protocol.WRITE_OUT.pack(size)

    def _flush(self, node: int, request: bytes) -> bytes:
        # A shell's `>` closes one descriptor before anything is written, so a bare truncation
        # waits for the RELEASE.
        file = self._files[protocol.HANDLE_IN.unpack_from(request)[0]]
        if file.written:
            file.written = file.truncated = False
            self._real.commit(bytes(file.data))
        return b""

    def _fsync(self, node: int, request: bytes) -> bytes:
        self._flush(node, request)
        os.fsync(self._real.fd)
        return b""

    def _release(self, node: int, request: bytes) -> bytes:
        file = self._files.pop(protocol.HANDLE_IN.unpack_from(request)[0])
        if file.written or file.truncated:
            self._real.commit(bytes(file.data))
        return b""

    def _attributes(self, request: bytes, handle: int | None) -> bytes:
        if handle is not None:
            size = len(self._files[handle].data)
        else:
            # `fstat` names no handle, yet its size must be that of the caller's snapshot.
            caller = _process(request)
            own = [file.data for file in self._files.values() if file.process == caller]
            size = len(own[-1] if own else self._real.content())
        shown = attributes_of(os.fstat(self._real.fd))
        return protocol.pack_attributes(shown._replace(size=size), timeout=0)


def _unlocked(handler: Handler, node: int, request: bytes) -> bytes | None:
    return handler(node, request)


def _process(request: bytes) -> int:
    """The process that made a request. The kernel names only its thread."""
    thread: int = protocol.CALLER.unpack_from(request)[2]
    try:
        found = _PROCESS_ID.search(Path(f"/proc/{thread}/status").read_bytes())
    except OSError:
        return thread
    return int(found[1]) if found else thread
