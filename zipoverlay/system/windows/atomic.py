"""Files that appear whole or not at all, even across a power cut."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from zipoverlay.system.windows.entries import move, remove_file
from zipoverlay.system.windows.files import open_file


@contextmanager
def atomic_replace(path: str | os.PathLike[str], mode: int | None = None) -> Iterator[IO[bytes]]:
    temporary = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")
    flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
    try:
        with open(open_file(temporary, flags, 0o666 if mode is None else mode), "w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        move(temporary, path)
    except BaseException:
        with suppress(OSError):
            remove_file(temporary)
        raise


@contextmanager
def atomic_create(path: str, mode: int) -> Iterator[IO[bytes]]:
    import shutil
    import tempfile

    # Windows deletes this one however its process ends, but cannot give it a lasting name.
    with tempfile.TemporaryFile(dir=os.path.dirname(path), suffix=".tmp") as file:
        yield file
        if not os.path.exists(path):
            file.seek(0)
            with atomic_replace(path, mode) as copy:
                shutil.copyfileobj(file, copy)
