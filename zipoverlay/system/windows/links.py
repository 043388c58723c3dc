"""A symlink needs Developer Mode, so a link to a folder is a junction, which anyone can make.

A junction holds an absolute path on a local disk, and so does not move with its project. It is read
back as relative, which is how Linux would have it.
"""

import ctypes
import errno
import os
import stat
import struct
from ctypes import byref
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE

from zipoverlay.system.portable import AnyPath
from zipoverlay.system.windows import api
from zipoverlay.system.windows.entries import remove_folder
from zipoverlay.system.windows.paths import can_hold, encode_path, plain, verbatim

_SET_REPARSE_POINT = 0x900A4
# REPARSE_DATA_BUFFER: the tag, the length of what follows the third field, nothing; then the offset
# and the length of the target, and of the target as it is shown.
_MOUNT_POINT = struct.Struct("<IHHHHHH")
_TAG_SIZE = 8

_control = api.bind(
    "DeviceIoControl", BOOL, HANDLE, DWORD, POINTER, DWORD, POINTER, DWORD, POINTER, POINTER
)


def create_symlink(path: AnyPath, target: bytes) -> None:
    """Raises `EPERM` without the privilege."""
    text, name = _text(path, target), verbatim(path)
    is_folder = os.path.isdir(_destination(path, text))
    try:
        os.symlink(text, name, is_folder)
    except OSError as error:
        if error.errno != errno.EINVAL:  # What Python makes of a missing privilege or feature.
            raise
    if not os.path.lexists(name):
        raise OSError(errno.EPERM, "Symlinks need Developer Mode and NTFS", os.fspath(path))


def create_link(path: AnyPath, target: bytes) -> None:
    """A symlink or else, if it would be read back the same, a junction."""
    try:
        create_symlink(path, target)
    except PermissionError:
        destination = _destination(path, _text(path, target))
        if not os.path.isdir(destination) or _relative(path, destination) != target:
            raise
        place_link(path, destination)


def create_folder_link(path: AnyPath, target: bytes) -> None:
    place_link(path, _destination(path, _text(path, target)))


def link_target(path: AnyPath) -> bytes:
    name = verbatim(path)
    try:
        target = os.readlink(name)
    except ValueError:  # Another kind of reparse point.
        raise OSError(errno.EINVAL, "It is not a link", os.fspath(path)) from None
    if os.lstat(name).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return _relative(path, target)
    return encode_path(target)


def junction_data(target: AnyPath) -> bytes:
    real = ("\\??\\" + verbatim(target)[4:]).encode("utf-16-le", "surrogatepass")
    shown = plain(verbatim(target)).encode("utf-16-le", "surrogatepass")
    names = real + b"\0\0" + shown + b"\0\0"
    size = _MOUNT_POINT.size - _TAG_SIZE + len(names)
    places = 0, len(real), len(real) + 2, len(shown)
    return _MOUNT_POINT.pack(stat.IO_REPARSE_TAG_MOUNT_POINT, size, 0, *places) + names


def place_link(path: AnyPath, target: str) -> None:
    """A junction, whose target need not exist yet."""
    data = junction_data(target)
    os.mkdir(verbatim(path))
    try:
        with api.opened(path, api.WRITE) as handle:
            if not _control(
                handle, _SET_REPARSE_POINT, data, len(data), None, 0, byref(DWORD()), None
            ):
                if (code := ctypes.get_last_error()) in api.UNSUPPORTED:
                    raise OSError(errno.EPERM, "This disk has no junctions", os.fspath(path))
                raise api.error(code, path)
    except OSError:
        remove_folder(path)
        raise


def _text(path: AnyPath, target: bytes) -> str:
    """A target as Windows spells it. Only the drive of an absolute one may be no name."""
    if not can_hold(os.path.splitdrive(target)[1].replace(b"\\", b"/")):
        raise OSError(errno.EINVAL, "Windows cannot have this name", os.fspath(path))
    return os.fsdecode(target).replace("/", "\\")


def _destination(path: AnyPath, target: str) -> str:
    return verbatim(os.path.join(plain(os.path.dirname(verbatim(path))), target))


def _relative(path: AnyPath, destination: str) -> bytes:
    """Absolute if the two are on different drives."""
    start, end = plain(os.path.dirname(verbatim(path))), plain(destination)
    try:
        return encode_path(os.path.relpath(end, start))
    except ValueError:
        return encode_path(end)
