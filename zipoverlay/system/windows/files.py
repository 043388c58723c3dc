"""Open files, and their attributes. Every read and write moves the descriptor's position.

`os.stat` gives the time of creation as `st_ctime`, takes a junction for a folder, and makes
`*.exe` and `*.cmd` executable. Here a folder's mode is 755, and a file's 644 or, if it is
read-only, 444.
"""

import ctypes
import errno
import msvcrt
import os
import stat
import struct
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE
from typing import NoReturn

from zipoverlay.errors import os_error
from zipoverlay.system.attributes import stat_result
from zipoverlay.system.portable import AnyPath
from zipoverlay.system.windows import api
from zipoverlay.system.windows.paths import verbatim

_ACCESS = {os.O_RDONLY: api.READ, os.O_WRONLY: api.WRITE, os.O_RDWR: api.READ | api.WRITE}
_END_OF_FILE = 38
_AT_END = -1
_MOST_BYTES = 1 << 30

# FILE_BASIC_INFO: when it was created, read, written and changed, then its attributes.
_BASIC_INFO, _BASIC = 0, struct.Struct("qqqqI4x")
_TAG_INFO, _TAG = 9, struct.Struct("II")
_WSL_SYMLINK = 0xA000001D
# Other reparse points, such as OneDrive's, are files and folders like any other.
_LINK_TAGS = (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT, _WSL_SYMLINK)

# File times count steps of 100 ns from the year 1601.
_STEP_NS, _STEPS_TO_1970 = 100, 11_644_473_600 * 10**7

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


def status(path: AnyPath, flags: int = api.FOLDERS | api.NO_FOLLOW) -> os.stat_result:
    handle = api.open_handle(path, api.READ_ATTRIBUTES, api.OPEN_EXISTING, flags)
    fd = msvcrt.open_osfhandle(handle, os.O_NOINHERIT)
    try:
        return file_status(fd)
    finally:
        os.close(fd)


def is_link(path: AnyPath) -> bool:
    try:
        return stat.S_ISLNK(status(path).st_mode)
    except OSError:
        return False


def file_status(file: int | AnyPath) -> os.stat_result:
    if not isinstance(file, int):
        return status(file, api.FOLDERS)
    found, handle = os.fstat(file), msvcrt.get_osfhandle(file)
    _, _, written, changed, attributes = _information(handle, _BASIC_INFO, _BASIC)
    tag = 0
    if attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT:
        tag = _information(handle, _TAG_INFO, _TAG)[1]
    mode = mode_of(attributes, tag)
    head = mode, found.st_ino, found.st_dev, found.st_nlink, 0, 0, found.st_size
    # FAT keeps no time of change.
    changed_ns = ((changed or written) - _STEPS_TO_1970) * _STEP_NS
    return stat_result(head, found.st_atime_ns, found.st_mtime_ns, changed_ns, 0, 0)


def mode_of(attributes: int, reparse_tag: int) -> int:
    if reparse_tag in _LINK_TAGS:
        return stat.S_IFLNK | 0o777
    if attributes & stat.FILE_ATTRIBUTE_DIRECTORY:
        return stat.S_IFDIR | 0o755
    return stat.S_IFREG | (0o444 if attributes & stat.FILE_ATTRIBUTE_READONLY else 0o644)


def set_mode(file: int | AnyPath, mode: int) -> None:
    """A folder is never made read-only, which would only keep it from being deleted."""
    with api.opened(file, api.READ_ATTRIBUTES | api.WRITE_ATTRIBUTES) as handle:
        old = _information(handle, _BASIC_INFO, _BASIC)[-1] & ~stat.FILE_ATTRIBUTE_NORMAL
        is_writable = mode & stat.S_IWUSR or old & stat.FILE_ATTRIBUTE_DIRECTORY
        flag = stat.FILE_ATTRIBUTE_READONLY
        if (new := old & ~flag if is_writable else old | flag) != old:
            _set_basic(handle, 0, 0, new or stat.FILE_ATTRIBUTE_NORMAL)


def set_owner(file: int | AnyPath, owner: tuple[int, int]) -> None:
    """Every file shows as that of user 0, and cannot be given away."""
    if max(owner) > 0:
        raise os_error(errno.EPERM)


def set_times(file: int | AnyPath, ns: tuple[int, int]) -> None:
    # 0 and below have meanings of their own.
    read, written = (max(1, each // _STEP_NS + _STEPS_TO_1970) for each in ns)
    with api.opened(file, api.WRITE_ATTRIBUTES) as handle:
        _set_basic(handle, read, written, 0)


def _set_basic(handle: int, read: int, written: int, attributes: int) -> None:
    """A value of 0 stays as it is."""
    data = _BASIC.pack(0, read, written, 0, attributes)
    if code := api.set_information(handle, _BASIC_INFO, data):
        raise api.error(code)


def _information(handle: int, kind: int, layout: struct.Struct) -> tuple[int, ...]:
    buffer = ctypes.create_string_buffer(layout.size)
    if not api.get_information(handle, kind, buffer, layout.size):
        raise api.last_error()
    return layout.unpack(buffer)


def _only_on_linux(*arguments: object) -> NoReturn:
    raise os_error(errno.EOPNOTSUPP)


allocate = create_node = disk_status = sync_disk = _only_on_linux
