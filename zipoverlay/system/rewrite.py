"""Changing a file that other programs write too, without ever undoing their write."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

from zipoverlay.errors import ZipOverlayError
from zipoverlay.system.portable import file_version

if sys.platform == "win32":
    from zipoverlay.system.windows.entries import move, remove_file
    from zipoverlay.system.windows.files import set_mode, set_owner, set_times
    from zipoverlay.system.windows.locks import lock
    from zipoverlay.system.windows.status import file_status, status
else:
    from zipoverlay.system.posix.copying import move, remove_file, status
    from zipoverlay.system.posix.files import set_mode, set_owner, set_times
    from zipoverlay.system.posix.locks import lock
    from zipoverlay.system.posix.status import file_status

_SUFFIX = ".zipoverlay-tmp"
_TIMEOUT_SECONDS = 10


def rewrite(
    path: str | os.PathLike[str], change: Callable[[bytes], bytes], *, always: bool = False
) -> bool:
    """Replace a file's content by `change` of it, in one durable step. True if that differs.

    The file keeps its mode, owner and times, and a symlink to it stays one. If another program
    writes it meanwhile, `change` is called again. With `always`, the file is replaced even by the
    same content.
    """
    real = os.path.realpath(path)
    held = lock(os.path.dirname(real), timeout=_TIMEOUT_SECONDS)
    if held is None:
        raise ZipOverlayError(f"another process keeps {real} locked: end it, and try again")
    with held:
        try:
            while (changed := _try_rewrite(real, change, always)) is None:
                pass
        finally:
            remove_unfinished_rewrite(real)
    return changed


def remove_unfinished_rewrite(path: str | os.PathLike[str]) -> None:
    """Delete what a kill in the middle of `rewrite` has left beside the file."""
    with suppress(OSError):
        remove_file(os.path.realpath(path) + _SUFFIX)


def _try_rewrite(path: str, change: Callable[[bytes], bytes], always: bool) -> bool | None:
    with open(path, "rb") as old:
        before, data = file_status(old.fileno()), old.read()
    if (changed := change(data)) == data and not always:
        return False
    remove_unfinished_rewrite(path)
    with open(path + _SUFFIX, "xb") as new:
        new.write(changed)
        new.flush()
        with suppress(PermissionError):
            set_owner(new.fileno(), (before.st_uid, before.st_gid))
        set_mode(new.fileno(), before.st_mode)
        set_times(new.fileno(), (before.st_atime_ns, before.st_mtime_ns))
        os.fsync(new.fileno())
    if file_version(status(path)) != file_version(before):
        return None
    move(path + _SUFFIX, path)
    return True
