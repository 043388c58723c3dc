"""Renaming and deleting as Linux does: also what is read-only, and what is still open.

That works for a file whose users allow it, as this package and Node do. Any other open file, a
running program, and a folder with anything open in it cannot be replaced or moved. A virus scanner
holds a new file in that way for a moment, so each call tries for a while before it raises `EBUSY`.
"""

import errno
import os
import stat
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from zipoverlay.errors import ZipOverlayError, os_error
from zipoverlay.system.portable import AnyPath
from zipoverlay.system.runtime import runtime_folder
from zipoverlay.system.windows import api
from zipoverlay.system.windows.files import set_mode, status
from zipoverlay.system.windows.paths import can_hold, verbatim

# Each has a newer form that NTFS knows since Windows 10, version 1809. FAT and shares do not.
_RENAME_INFO, _RENAME_INFO_EX = 3, 22
_DISPOSITION_INFO, _DISPOSITION_INFO_EX = 4, 21
_REPLACE, _POSIX_RENAME = 0x1, 0x1 | 0x2 | 0x40
_POSIX_DELETE = 0x1 | 0x2 | 0x10
_RENAME_HEAD = struct.Struct("IPI")  # Flags, a folder that the name is in, the name's length.

_PAUSES_SECONDS = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4)


def move(path: AnyPath, target: AnyPath) -> None:
    """Taking the place of an empty folder is two steps."""
    moved, replaced = status(path), _probe(target)
    if replaced is None or os.path.samestat(moved, replaced):  # The case alone may differ.
        _with_retries(path, partial(_replace, target, may_delete=False), target)
    elif stat.S_ISDIR(moved.st_mode):
        remove_folder(target)
        try:
            move(path, target)
        except OSError:
            create_folder(target)
            raise
    elif stat.S_ISDIR(replaced.st_mode):
        raise os_error(errno.EISDIR, target)
    else:
        _with_retries(path, partial(_replace, target, may_delete=True), target)


def remove_file(path: AnyPath) -> None:
    """A file or a link, which may be a junction."""
    if stat.S_ISDIR(status(path).st_mode):
        raise os_error(errno.EISDIR, path)
    _with_retries(path, lambda handle: _delete(handle, path, is_folder=False), path)


def remove_folder(path: AnyPath) -> None:
    if not stat.S_ISDIR(status(path).st_mode):
        raise os_error(errno.ENOTDIR, path)
    _with_retries(path, lambda handle: _delete(handle, path, is_folder=True), path)


def may_access(path: AnyPath, wanted: int) -> bool:
    return os.access(verbatim(path), wanted)


def list_folder(path: bytes) -> list[bytes]:
    """Without the names that Linux has put on a disk which both use, and that we cannot reach."""
    return list(filter(can_hold, map(os.fsencode, os.listdir(verbatim(path)))))


def create_folder(path: AnyPath, mode: int = 0o777) -> None:
    # With no mode, since Python would give one of 700 a list of its own in place of the parent's.
    os.mkdir(verbatim(path))


def link_unless_open(existing: bytes, path: bytes) -> None:
    """A hard link. The new name of a file that another program holds open could not be moved."""
    api.close(api.open_handle(existing, api.DELETE))
    os.link(verbatim(existing), verbatim(path))


def _with_retries(path: AnyPath, step: Callable[[int], int], shown: AnyPath) -> None:
    """`step` gets a handle that may delete `path`, and returns a Win32 error."""
    for pause in (*_PAUSES_SECONDS, 0):
        try:
            with api.opened(path, api.DELETE) as handle:
                if not (code := step(handle)):
                    return
            # We may delete the entry, so "access denied" is what an open file makes of it.
            raise api.error(api.SHARING_VIOLATION if code == api.ACCESS_DENIED else code, shown)
        except OSError as error:
            if error.errno != errno.EBUSY or not pause:
                raise
        time.sleep(pause)


def _replace(target: AnyPath, handle: int, *, may_delete: bool) -> int:
    code = _rename(handle, target, _RENAME_INFO_EX, _POSIX_RENAME)
    if code in api.UNSUPPORTED:
        code = _rename(handle, target, _RENAME_INFO, _REPLACE)
        if code == api.ACCESS_DENIED and may_delete and _probe(target):  # It is open or read-only.
            remove_file(target)
            code = _rename(handle, target, _RENAME_INFO, _REPLACE)
    return code


def _delete(handle: int, path: AnyPath, *, is_folder: bool) -> int:
    code = api.set_information(handle, _DISPOSITION_INFO_EX, struct.pack("I", _POSIX_DELETE))
    if code not in api.UNSUPPORTED:
        return code
    set_mode(path, stat.S_IWUSR)
    if not is_folder:
        # The name would last until the last user closes the file, so try to move it away first.
        with suppress(ZipOverlayError):
            _rename(handle, f"{runtime_folder()}/{os.urandom(8).hex()}.deleted", _RENAME_INFO, 0)
    return api.set_information(handle, _DISPOSITION_INFO, b"\1")


def _rename(handle: int, target: AnyPath, kind: int, flags: int) -> int:
    name = verbatim(target).encode("utf-16-le", "surrogatepass")
    data = _RENAME_HEAD.pack(flags, 0, len(name)) + name + bytes(_RENAME_HEAD.size)
    return api.set_information(handle, kind, data)


def _probe(path: AnyPath) -> os.stat_result | None:
    try:
        return status(path)
    except FileNotFoundError:
        return None
