"""Changing a file that other programs write too, without ever undoing their write."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress

from zipoverlay.errors import ZipOverlayError
from zipoverlay.system.posix.locks import lock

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
        os.unlink(os.path.realpath(path) + _SUFFIX)


def _try_rewrite(path: str, change: Callable[[bytes], bytes], always: bool) -> bool | None:
    with open(path, "rb") as old:
        before, data = os.fstat(old.fileno()), old.read()
    if (changed := change(data)) == data and not always:
        return False
    remove_unfinished_rewrite(path)
    with open(path + _SUFFIX, "xb") as new:
        new.write(changed)
        new.flush()
        with suppress(PermissionError):
            os.fchown(new.fileno(), before.st_uid, before.st_gid)
        os.fchmod(new.fileno(), stat.S_IMODE(before.st_mode))
        os.utime(new.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))
        os.fsync(new.fileno())
    if file_version(os.stat(path)) != file_version(before):
        return None
    os.replace(path + _SUFFIX, path)
    return True


def file_version(status: os.stat_result) -> tuple[int, ...]:
    """Differs once a file has been written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
