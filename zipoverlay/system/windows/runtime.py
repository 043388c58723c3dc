"""Who this process is, and the private folder where one user's processes meet."""

import ctypes
import os
from collections.abc import Callable
from ctypes import byref
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE
from functools import cache

from zipoverlay.errors import ZipOverlayError
from zipoverlay.system.windows import api

_TOKEN_QUERY = 0x8
_LONGEST_PATH = 1024


def current_user() -> tuple[int, int]:
    """As `os.stat` has it for every file. Access control lists decide what we may do."""
    return 0, 0


def is_in_group(group: int) -> bool:
    return group == 0


def around_fork(
    before: Callable[[], None], in_parent: Callable[[], None], in_child: Callable[[], None]
) -> None:
    pass


def runtime_path(subject: str) -> str:
    from xxhash import xxh3_64_hexdigest

    return os.path.join(runtime_folder(), xxh3_64_hexdigest(os.fsencode(subject.lower())))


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
