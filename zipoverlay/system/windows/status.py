"""Reading and setting a file's attributes, with the meaning that they have on Linux.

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
from typing import NoReturn

from zipoverlay.errors import os_error
from zipoverlay.system.attributes import stat_result
from zipoverlay.system.windows import api
from zipoverlay.system.windows.paths import AnyPath

# FILE_BASIC_INFO: when it was created, read, written and changed, then its attributes.
_BASIC_INFO, _BASIC = 0, struct.Struct("qqqqI4x")
_TAG_INFO, _TAG = 9, struct.Struct("II")
_WSL_SYMLINK = 0xA000001D
# Other reparse points, such as OneDrive's, are files and folders like any other.
_LINK_TAGS = (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT, _WSL_SYMLINK)

# File times count steps of 100 ns from the year 1601.
_STEP_NS, _STEPS_TO_1970 = 100, 11_644_473_600 * 10**7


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
    _, _, written, changed, attributes = _read(handle, _BASIC_INFO, _BASIC)
    tag = 0
    if attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT:
        tag = _read(handle, _TAG_INFO, _TAG)[1]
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


def disk_status(path: str) -> NoReturn:
    raise os_error(errno.ENOSYS)


def set_mode(file: int | AnyPath, mode: int) -> None:
    """A folder is never made read-only, which would only keep it from being deleted."""
    with api.opened(file, api.READ_ATTRIBUTES | api.WRITE_ATTRIBUTES) as handle:
        old = _read(handle, _BASIC_INFO, _BASIC)[-1] & ~stat.FILE_ATTRIBUTE_NORMAL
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


def _read(handle: int, kind: int, layout: struct.Struct) -> tuple[int, ...]:
    buffer = ctypes.create_string_buffer(layout.size)
    if not api.get_information(handle, kind, buffer, layout.size):
        raise api.last_error()
    return layout.unpack(buffer)
