"""The private folder where one user's processes meet, and what Windows says of that user."""

import ctypes
import os
from ctypes import byref
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE
from functools import cache

from zipoverlay.errors import ZipOverlayError
from zipoverlay.system.windows import api

_TOKEN_QUERY = 0x8
_LONGEST_PATH = 1024


def runtime_folder() -> str:
    # Not LOCALAPPDATA: a shell, an editor and a build tool's bare environment must all agree.
    folder = os.environ.get("ZIPOVERLAY_RUNTIME_DIR") or rf"{_profile()}\AppData\Local\zipoverlay"
    remedy = "set ZIPOVERLAY_RUNTIME_DIR to the absolute path of a private folder"
    if not os.path.isabs(folder):
        raise ZipOverlayError(f"cannot use {folder}: {remedy}")
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise ZipOverlayError(f"cannot create {folder} ({error.strerror}): {remedy}") from None
    return folder


@cache
def windows_folder() -> str:
    path = ctypes.create_unicode_buffer(_LONGEST_PATH)
    api.kernel32.GetSystemWindowsDirectoryW(path, _LONGEST_PATH)
    return path.value


@cache
def token() -> HANDLE:
    """This process's access token, which stays open."""
    library = ctypes.WinDLL("advapi32", use_last_error=True)
    open_token = api.bind("OpenProcessToken", BOOL, HANDLE, DWORD, POINTER, library=library)
    opened = HANDLE()
    if not open_token(-1, _TOKEN_QUERY, byref(opened)):
        raise api.last_error()
    return opened


@cache
def _profile() -> str:
    ask = ctypes.WinDLL("userenv", use_last_error=True).GetUserProfileDirectoryW
    path, size = ctypes.create_unicode_buffer(_LONGEST_PATH), DWORD(_LONGEST_PATH)
    if not ask(token(), path, byref(size)):
        raise api.last_error()
    return path.value
