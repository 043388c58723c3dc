"""The Win32 functions that Python does not wrap, and their errors as Linux would give them."""

import ctypes
import errno
import msvcrt
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR
from functools import cache
from typing import Any

from zipoverlay.system.portable import AnyPath
from zipoverlay.system.windows.paths import verbatim

READ, WRITE, DELETE = 0x80000000, 0x40000000, 0x10000
READ_ATTRIBUTES, WRITE_ATTRIBUTES = 0x80, 0x100
CREATE_NEW, OPEN_EXISTING, OPEN_ALWAYS = 1, 3, 4
#: Flags for `open_handle`: a folder may be opened, and a link is opened itself.
FOLDERS, NO_FOLLOW = 0x02000000, 0x00200000
SHARE_ALL = 7
INVALID_HANDLE = HANDLE(-1).value
#: Stands for this process's access token.
OWN_TOKEN = HANDLE(-4)

ACCESS_DENIED, SHARING_VIOLATION, LOCK_VIOLATION = 5, 32, 33
#: INVALID_FUNCTION, NOT_SUPPORTED, INVALID_PARAMETER and CALL_NOT_IMPLEMENTED.
UNSUPPORTED = (1, 50, 87, 120)

_LONGEST_PATH = 1024
_ERRNO = {
    SHARING_VIOLATION: errno.EBUSY,
    LOCK_VIOLATION: errno.EBUSY,
    19: errno.EROFS,  # WRITE_PROTECT
    39: errno.ENOSPC,  # HANDLE_DISK_FULL
    206: errno.ENAMETOOLONG,  # FILENAME_EXCED_RANGE
    1224: errno.EBUSY,  # USER_MAPPED_FILE
    1295: errno.EDQUOT,  # DISK_QUOTA_EXCEEDED
    1314: errno.EPERM,  # PRIVILEGE_NOT_HELD
    1921: errno.ELOOP,  # CANT_RESOLVE_FILENAME
}

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)


class Overlapped(ctypes.Structure):
    """Names the offset of a read, a write or a lock."""

    _fields_ = (("status", POINTER * 2), ("offset", ctypes.c_int64), ("event", HANDLE))


def bind(name: str, result: type, *arguments: type) -> Any:
    function = kernel32[name]
    function.restype, function.argtypes = result, arguments
    return function


close = bind("CloseHandle", BOOL, HANDLE)
get_information = bind("GetFileInformationByHandleEx", BOOL, HANDLE, DWORD, POINTER, DWORD)
_set_information = bind("SetFileInformationByHandle", BOOL, HANDLE, DWORD, POINTER, DWORD)
_create_file = bind("CreateFileW", HANDLE, LPCWSTR, DWORD, DWORD, POINTER, DWORD, DWORD, HANDLE)


def error(code: int, path: AnyPath | None = None) -> OSError:
    number = _ERRNO.get(code) or OSError(None, "", None, code).errno
    text = ctypes.FormatError(code).rstrip(". \r\n")
    if number == errno.EBUSY:
        text = "Another program has it open"
    return OSError(number, text) if path is None else OSError(number, text, os.fspath(path))


def last_error(path: AnyPath | None = None) -> OSError:
    return error(ctypes.get_last_error(), path)


def set_information(handle: int, kind: int, data: bytes) -> int:
    """Returns the Win32 error, which is 0 for success."""
    return 0 if _set_information(handle, kind, data, len(data)) else ctypes.get_last_error()


def open_handle(
    path: AnyPath, access: int, creation: int = OPEN_EXISTING, flags: int = FOLDERS | NO_FOLLOW
) -> int:
    """Others may still read, write, rename and delete the file."""
    handle: int = _create_file(verbatim(path), access, SHARE_ALL, None, creation, flags, None)
    if handle == INVALID_HANDLE:
        raise last_error(path)
    return handle


@contextmanager
def opened(file: int | AnyPath, access: int, flags: int = FOLDERS | NO_FOLLOW) -> Iterator[int]:
    """The handle of a descriptor, or one for a path."""
    if isinstance(file, int):
        yield msvcrt.get_osfhandle(file)
        return
    handle = open_handle(file, access, OPEN_EXISTING, flags)
    try:
        yield handle
    finally:
        close(handle)


@cache
def windows_folder() -> str:
    path = ctypes.create_unicode_buffer(_LONGEST_PATH)
    kernel32.GetSystemWindowsDirectoryW(path, _LONGEST_PATH)
    return path.value


@cache
def profile_folder() -> str:
    ask = ctypes.WinDLL("userenv", use_last_error=True).GetUserProfileDirectoryW
    path = ctypes.create_unicode_buffer(_LONGEST_PATH)
    if not ask(OWN_TOKEN, path, ctypes.byref(DWORD(_LONGEST_PATH))):
        raise last_error()
    return path.value
