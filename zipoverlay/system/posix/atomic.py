"""Files that appear whole or not at all, even across a power cut."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from zipoverlay.system.posix.files import sync_files


@contextmanager
def atomic_replace(path: str | os.PathLike[str], mode: int | None = None) -> Iterator[IO[bytes]]:
    """Yields a file that takes the place of `path` if the block ends well.

    With no `mode`, the umask decides. A kill can leave `.HEX.tmp` beside `path`.
    """
    temporary = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            yield file
            file.flush()
            sync_files([file.fileno()])
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


@contextmanager
def atomic_create(path: str, mode: int) -> Iterator[IO[bytes]]:
    """Yields a readable file that becomes `path` if the block ends well.

    It has no name until then, so not even a kill leaves it behind. A file that another process has
    put at `path` meanwhile may be in use, and stays.
    """
    with _nameless(os.path.dirname(path)) as file:
        yield file
        file.flush()
        try:
            _link(file, path, mode)
        except OSError:
            if not os.path.exists(path):
                import shutil

                file.seek(0)
                with atomic_replace(path, mode) as copy:
                    shutil.copyfileobj(file, copy)


def _nameless(folder: str) -> IO[bytes]:
    try:
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600), "w+b")
    except (AttributeError, OSError):  # Off Linux, and on NFS. Such a file cannot be linked.
        import tempfile

        return tempfile.TemporaryFile(dir=folder, suffix=".tmp")


def _link(file: IO[bytes], path: str, mode: int) -> None:
    os.fchmod(file.fileno(), mode)
    sync_files([file.fileno()])
    # Only with a directory descriptor does Python call `linkat`, which can follow the link.
    descriptors = os.open("/proc/self/fd", os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.link(str(file.fileno()), path, src_dir_fd=descriptors, follow_symlinks=True)
    finally:
        os.close(descriptors)
