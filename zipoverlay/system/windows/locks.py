"""Advisory locks on files and folders, among all users of one machine.

Windows cannot lock a folder, its locks on files keep readers out, and an open handle keeps the
folders above it from being renamed. So a lock here is one byte of a single empty file, at an offset
that stands for what is locked, and nothing in the project stays open.
"""

import ctypes
import errno
import os
import stat
from contextlib import suppress
from ctypes import byref
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE

from xxhash import xxh3_64_intdigest

from zipoverlay.errors import os_error
from zipoverlay.system.portable import AnyPath
from zipoverlay.system.runtime import runtime_folder
from zipoverlay.system.windows import api
from zipoverlay.system.windows.files import open_file, status
from zipoverlay.system.windows.folders import OpenFolder

_NAME = "zipoverlay.locks"
_FAIL_AT_ONCE, _EXCLUSIVE = 1, 2

_lock = api.bind("LockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, POINTER)
_unlock = api.bind("UnlockFileEx", BOOL, HANDLE, DWORD, DWORD, DWORD, POINTER)


class Lockable:
    def __init__(self, path: AnyPath, inside: OpenFolder | None, create: bool) -> None:
        self.status = found = _find(inside.join(os.fsencode(path)) if inside else path, create)
        # Some disks soon give a deleted file's number to a new one, which the name tells apart.
        name = os.path.basename(os.path.normpath(os.fsdecode(path))).lower()
        subject = os.fsencode(f"{found.st_dev} {found.st_ino} {name}")
        self._place = api.Overlapped(offset=xxh3_64_intdigest(subject) >> 2)
        self._handle: int | None = _open_table()

    def try_lock(self, *, shared: bool) -> bool:
        flags = _FAIL_AT_ONCE | (0 if shared else _EXCLUSIVE)
        if _lock(self._handle, flags, 0, 1, 0, byref(self._place)):
            return True
        if ctypes.get_last_error() != api.LOCK_VIOLATION:
            raise api.last_error()
        return False

    def pause(self) -> None:
        _unlock(self._handle, 0, 1, 0, byref(self._place))

    def leave(self) -> None:
        if self._handle is not None:
            self.pause()  # Closing alone may take a while to do that.
            api.close(self._handle)
            self._handle = None


def _find(path: AnyPath, create: bool) -> os.stat_result:
    while True:
        try:
            found = status(path)
        except FileNotFoundError:
            if not create:
                raise
            with suppress(FileExistsError):
                os.close(open_file(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
        else:
            if stat.S_ISLNK(found.st_mode):
                raise os_error(errno.ELOOP, path)
            return found


def _open_table() -> int:
    """Every user can make a file in ProgramData and read another's, which is all a lock needs."""
    shared = rf"{os.path.splitdrive(api.windows_folder())[0]}\ProgramData\{_NAME}"
    try:
        return api.open_handle(shared, api.READ, api.OPEN_ALWAYS, api.NO_FOLLOW)
    except (PermissionError, FileNotFoundError):  # This user's processes still exclude each other.
        return api.open_handle(f"{runtime_folder()}/{_NAME}", api.READ, api.OPEN_ALWAYS, 0)
