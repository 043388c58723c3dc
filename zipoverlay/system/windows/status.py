"""`os.stat_result` with the meaning that it has on Linux.

Python's own gives the time of creation as `st_ctime`, takes a junction for a folder, and makes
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
from zipoverlay.system.windows import api
from zipoverlay.system.windows.paths import AnyPath

HAS_MODES = False

#: FILE_BASIC_INFO: when it was created, read, written and changed, then its attributes.
BASIC_INFO, BASIC = 0, struct.Struct("qqqqI4x")
_TAG_INFO, _TAG = 9, struct.Struct("II")
_WSL_SYMLINK = 0xA000001D
# Other reparse points, such as OneDrive's, are files and folders like any other.
_LINK_TAGS = (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT, _WSL_SYMLINK)

_NS = 1_000_000_000
# File times count steps of 100 ns from the year 1601.
_STEP_NS, _STEPS_TO_1970 = 100, 11_644_473_600 * 10**7
_BLOCK_SIZE = 512


def status(path: AnyPath) -> os.stat_result:
    return _status(path, api.FOLDERS | api.NO_FOLLOW)


def target_status(path: AnyPath) -> os.stat_result:
    return _status(path, api.FOLDERS)


def _status(path: AnyPath, flags: int) -> os.stat_result:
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


def file_status(fd: int) -> os.stat_result:
    found, handle = os.fstat(fd), msvcrt.get_osfhandle(fd)
    _, _, written, changed, attributes = _read(handle, BASIC_INFO, BASIC)
    tag = 0
    if attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT:
        tag = _read(handle, _TAG_INFO, _TAG)[1]
    mode = mode_of(attributes, tag)
    head = mode, found.st_ino, found.st_dev, found.st_nlink, 0, 0, found.st_size
    # FAT keeps no time of change.
    changed_ns = ((changed or written) - _STEPS_TO_1970) * _STEP_NS
    return stat_result(head, found.st_atime_ns, found.st_mtime_ns, changed_ns, 0, 0)


def attributes_of(handle: int) -> int:
    return _read(handle, BASIC_INFO, BASIC)[-1]


def mode_of(attributes: int, reparse_tag: int) -> int:
    if reparse_tag in _LINK_TAGS:
        return stat.S_IFLNK | 0o777
    if attributes & stat.FILE_ATTRIBUTE_DIRECTORY:
        return stat.S_IFDIR | 0o755
    return stat.S_IFREG | (0o444 if attributes & stat.FILE_ATTRIBUTE_READONLY else 0o644)


def file_time(ns: int) -> int:
    # 0 and below have meanings of their own.
    return max(1, ns // _STEP_NS + _STEPS_TO_1970)


def disk_status(path: str) -> NoReturn:
    raise os_error(errno.ENOSYS)


def blocks(found: os.stat_result) -> int:
    return -(-found.st_size // _BLOCK_SIZE)


def special_device(found: os.stat_result) -> int:
    return 0


def stat_result(
    head: tuple[int, ...], atime_ns: int, mtime_ns: int, ctime_ns: int, blocks: int, special: int
) -> os.stat_result:
    times = atime_ns, mtime_ns, ctime_ns
    seconds = [divmod(each, _NS) for each in times]
    exact = [whole + part * 1e-9 for whole, part in seconds]
    extra = {"st_file_attributes": 0, "st_reparse_tag": 0}  # `shutil` looks at these.
    return os.stat_result((*head, *(whole for whole, _ in seconds), *exact, *times), extra)


def _read(handle: int, kind: int, layout: struct.Struct) -> tuple[int, ...]:
    buffer = ctypes.create_string_buffer(layout.size)
    if not api.get_information(handle, kind, buffer, layout.size):
        raise api.last_error()
    return layout.unpack(buffer)
