"""Putting a download into Yarn's cache: whole or not at all, and as Yarn would have."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

# Whatever the umask, as Yarn has it.
_ZIP_MODE = 0o644
_GITIGNORE = b"/.gitignore\n*.flock\n*.tmp\n"


def make_cache(folder: str, umask: int, *, is_global: bool) -> None:
    """`umask` is the user's, for a process that has cleared its own."""
    if _make_folders(folder, 0o777 & ~umask) and not is_global:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with (
            suppress(FileExistsError),
            open(os.open(f"{folder}/.gitignore", flags, 0o666 & ~umask), "wb") as file,
        ):
            file.write(_GITIGNORE)


@contextmanager
def atomic_write(path: str) -> Iterator[IO[bytes]]:
    """A file with no name, so that not even a kill leaves it behind. Success names it `path`."""
    with _nameless(os.path.dirname(path)) as file:
        yield file
        file.flush()
        try:
            _link(file, path)
        except OSError:
            # A zip that another process has put there meanwhile may be in use, and stays.
            if not os.path.exists(path):
                _copy(file, path)


def _make_folders(folder: str, mode: int) -> bool:
    """Whether it was missing. `os.makedirs` would give the mode to the last folder only."""
    if os.path.isdir(folder):
        return False
    _make_folders(os.path.dirname(folder), mode)
    with suppress(FileExistsError):
        os.mkdir(folder, mode)
    return True


def _nameless(folder: str) -> IO[bytes]:
    try:
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600), "w+b")
    except (AttributeError, OSError):  # Off Linux, and on NFS. Such a file cannot be linked.
        return tempfile.TemporaryFile(dir=folder, suffix=".tmp")


def _link(file: IO[bytes], path: str) -> None:
    _seal(file)
    # Only with a directory descriptor does Python call `linkat`, which can follow the link.
    descriptors = os.open("/proc/self/fd", os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.link(str(file.fileno()), path, src_dir_fd=descriptors, follow_symlinks=True)
    finally:
        os.close(descriptors)


def _copy(file: IO[bytes], path: str) -> None:
    fd, temporary = tempfile.mkstemp(dir=os.path.dirname(path), suffix=".tmp")
    try:
        with open(fd, "wb") as copy:
            file.seek(0)
            shutil.copyfileobj(file, copy)
            copy.flush()
            _seal(copy)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def _seal(file: IO[bytes]) -> None:
    """Nothing checks a zip again once it has its name, so its bytes must outlast a power cut."""
    os.fchmod(file.fileno(), _ZIP_MODE)
    os.fsync(file.fileno())
