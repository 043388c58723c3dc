"""Files that appear whole or not at all, even across a power cut."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from zipoverlay.errors import ZipOverlayError
from zipoverlay.system import native
from zipoverlay.system.attributes import signature
from zipoverlay.system.locks import lock

_REWRITE_SUFFIX = ".zipoverlay-tmp"
_REWRITE_TIMEOUT_SECONDS = 10


@contextmanager
def atomic_replace(path: str | os.PathLike[str], mode: int | None = None) -> Iterator[IO[bytes]]:
    """Yields a file that takes the place of `path` if the block ends well.

    With no `mode`, the umask decides. A kill can leave `.HEX.tmp` beside `path`.
    """
    temporary = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=native.open_file) as file:
            if mode is not None:
                native.set_mode(file.fileno(), mode)
            yield file
            file.flush()
            native.sync_files([file.fileno()])
        native.move(temporary, path)
    except BaseException:
        with suppress(OSError):
            native.remove_file(temporary)
        raise


@contextmanager
def atomic_create(path: str, mode: int) -> Iterator[IO[bytes]]:
    """Yields a readable file that becomes `path` if the block ends well.

    It has no name until then, so not even a kill leaves it behind. A file that another process has
    put at `path` meanwhile may be in use, and stays.
    """
    with _open_unnamed(os.path.dirname(path)) as file:
        yield file
        file.flush()
        if not _link_unnamed(file.fileno(), path, mode) and not os.path.exists(path):
            import shutil

            file.seek(0)
            with atomic_replace(path, mode) as copy:
                shutil.copyfileobj(file, copy)


def rewrite(path: str | os.PathLike[str], change: Callable[[bytes], bytes]) -> bool:
    """Replace a file's content by `change` of it, in one durable step. True if that differs.

    The file keeps its mode, owner and times, and a symlink to it stays one. If another program
    writes it meanwhile, `change` is called again.
    """
    real = os.path.realpath(path)
    if (held := lock(os.path.dirname(real), timeout=_REWRITE_TIMEOUT_SECONDS)) is None:
        raise ZipOverlayError(f"another process keeps {real} locked: end it, and try again")
    with held:
        try:
            while True:
                with open(real, "rb") as old:
                    before, data = native.file_status(old.fileno()), old.read()
                if (changed := change(data)) == data:
                    return False
                _stage_rewrite(real, changed, before)
                if signature(native.status(real)) == signature(before):
                    native.move(real + _REWRITE_SUFFIX, real)
                    return True
        finally:
            remove_unfinished_rewrite(real)


def remove_unfinished_rewrite(path: str | os.PathLike[str]) -> None:
    """Delete what a kill in the middle of `rewrite` has left beside the file."""
    with suppress(OSError):
        native.remove_file(os.path.realpath(path) + _REWRITE_SUFFIX)


def _stage_rewrite(path: str, data: bytes, before: os.stat_result) -> None:
    remove_unfinished_rewrite(path)
    with open(path + _REWRITE_SUFFIX, "xb") as new:
        new.write(data)
        new.flush()
        with suppress(PermissionError):
            native.set_owner(new.fileno(), (before.st_uid, before.st_gid))
        native.set_mode(new.fileno(), before.st_mode)
        native.set_times(new.fileno(), (before.st_atime_ns, before.st_mtime_ns))
        native.sync_files([new.fileno()])


def _open_unnamed(folder: str) -> IO[bytes]:
    if sys.platform == "linux":
        with suppress(OSError):  # NFS has no O_TMPFILE.
            return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600), "w+b")
    import tempfile

    return tempfile.TemporaryFile(dir=folder, suffix=".tmp")


def _link_unnamed(fd: int, path: str, mode: int) -> bool:
    """False unless the file was opened with O_TMPFILE, and `path` is free."""
    if sys.platform == "linux":
        with suppress(OSError):
            native.set_mode(fd, mode)
            native.sync_files([fd])
            # Only with a directory descriptor does Python call `linkat`, which can follow the link.
            # The kernel ignores that descriptor, since the path is absolute.
            os.link(f"/proc/self/fd/{fd}", path, src_dir_fd=fd, follow_symlinks=True)
            return True
    return False
