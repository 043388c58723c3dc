"""Open files, by descriptor. Every read and write moves the descriptor's position."""

import ctypes
import errno
import msvcrt
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE

from zipoverlay.errors import os_error
from zipoverlay.system.windows import api
from zipoverlay.system.windows.paths import AnyPath, verbatim
from zipoverlay.system.windows.status import is_link

_ACCESS = {os.O_RDONLY: api.READ, os.O_WRONLY: api.WRITE, os.O_RDWR: api.READ | api.WRITE}
_END_OF_FILE = 38
_AT_END = -1
_MOST_BYTES = 1 << 30

_read = api.bind("ReadFile", BOOL, HANDLE, POINTER, DWORD, POINTER, POINTER)
_write = api.bind("WriteFile", BOOL, HANDLE, POINTER, DWORD, POINTER, POINTER)
_flush = api.bind("FlushFileBuffers", BOOL, HANDLE)
_reopen = api.bind("ReOpenFile", HANDLE, HANDLE, DWORD, DWORD, DWORD)


def open_file(path: AnyPath, flags: int, mode: int = 0o666) -> int:
    # Not NO_FOLLOW, with which a file that OneDrive has yet to fetch would read as empty.
    if not flags & os.O_EXCL and is_link(path):
        raise os_error(errno.ELOOP, path)
    return _open(path, flags, mode)


def open_for_reading(path: AnyPath) -> int:
    return _open(path, os.O_RDONLY, 0o666)


def _open(path: AnyPath, flags: int, mode: int) -> int:
    creation = api.OPEN_EXISTING
    if flags & os.O_CREAT:
        creation = api.CREATE_NEW if flags & os.O_EXCL else api.OPEN_ALWAYS
    access = _ACCESS[flags & (os.O_WRONLY | os.O_RDWR)] | api.READ_ATTRIBUTES
    attributes = 0 if mode & stat.S_IWUSR else stat.FILE_ATTRIBUTE_READONLY
    no_follow = api.NO_FOLLOW if creation == api.CREATE_NEW else 0
    try:
        handle = api.open_handle(path, access, creation, attributes | no_follow)
    except PermissionError:
        if not os.path.isdir(verbatim(path)):
            raise
        raise os_error(errno.EEXIST if flags & os.O_EXCL else errno.EISDIR, path) from None
    try:
        fd = msvcrt.open_osfhandle(handle, flags & os.O_APPEND | os.O_NOINHERIT)
    except OSError:
        api.close(handle)
        raise
    if flags & os.O_TRUNC:
        try:
            os.ftruncate(fd, 0)
        except OSError:
            os.close(fd)
            raise
    return fd


def read_at(fd: int, size: int, offset: int) -> bytes:
    if offset < 0:
        raise os_error(errno.EINVAL)
    buffer, count = ctypes.create_string_buffer(min(size, _MOST_BYTES)), DWORD()
    handle, place = msvcrt.get_osfhandle(fd), api.Overlapped(offset=offset)
    done = _read(handle, buffer, len(buffer), byref(count), byref(place))
    if not done and ctypes.get_last_error() != _END_OF_FILE:
        raise api.last_error()
    return ctypes.string_at(buffer, count.value)


def write_at(fd: int, data: bytes | memoryview, offset: int) -> int:
    chunk, count = bytes(data), DWORD()
    handle, place = msvcrt.get_osfhandle(fd), api.Overlapped(offset=offset)
    if not _write(handle, chunk, min(len(chunk), _MOST_BYTES), byref(count), byref(place)):
        raise api.last_error()
    return count.value


def append(fd: int, data: bytes | memoryview) -> int:
    return write_at(fd, data, _AT_END)


def allocate(fd: int, offset: int, length: int) -> None:
    raise os_error(errno.EOPNOTSUPP)


def sync_files(fds: Sequence[int]) -> None:
    for handle in map(msvcrt.get_osfhandle, fds):
        if _flush(handle):
            continue
        if ctypes.get_last_error() != api.ACCESS_DENIED:
            raise api.last_error()
        # Only a writer may flush. A file that we may not write to is not ours to make durable.
        if (writer := _reopen(handle, api.WRITE, api.SHARE_ALL, 0)) != api.INVALID_HANDLE:
            try:
                if not _flush(writer):
                    raise api.last_error()
            finally:
                api.close(writer)


def sync_folder(path: AnyPath) -> None:
    """Not every disk can, and NTFS logs changes to names in their order anyway."""
    with suppress(PermissionError), api.opened(path, api.WRITE, api.FOLDERS) as handle:
        _flush(handle)


def sync_disk(fd: int) -> None:
    raise os_error(errno.ENOSYS)
