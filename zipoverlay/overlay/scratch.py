"""Where entries are built before one rename makes them part of a layer.

Anything in a layer's scratch folder is a leftover, unless the layer or the entry itself is locked.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from zipoverlay import system
from zipoverlay.errors import os_error
from zipoverlay.overlay.metadata import Metadata, scratch_name
from zipoverlay.overlay.store import Store
from zipoverlay.system import OpenFolder


class Scratch:
    """Entries being built, which go unless they are moved into place.

    It is made under the layer's lock. A `private` one may outlive the lock, on any thread.
    """

    def __init__(self, metadata: Metadata, *, private: bool = False) -> None:
        self._shared = self._folder = metadata.open_scratch()
        self._private = scratch_name() if private else None
        self._lock = None
        self._staged: dict[bytes, bool] = {}
        self._unsynced: list[int] = []
        if self._private:
            self._shared.mkdir(self._private, 0o700)
            self._folder = OpenFolder(self._private, self._shared)
            self._lock = self._shared.lock(self._private, shared=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._unsynced:
            os.close(self._unsynced.pop())
        for name, is_directory in self._staged.items():
            with suppress(OSError):
                (self._folder.rmdir if is_directory else self._folder.unlink)(name)
        if self._private:
            with suppress(OSError):
                self._shared.rmdir(self._private)
        if self._lock is not None:
            self._lock.release()

    def exists(self) -> bool:
        """False once someone has removed the layer's folder."""
        return self._folder.status().st_nlink > 0

    def file(self, chunks: Iterable[bytes], mode: int | None, time: int | None) -> bytes:
        """Stage a file. With no `mode` the umask decides; with no `time` the clock does."""
        name = self._name(is_directory=False)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        fd = self._folder.open(name, flags, 0o666 if mode is None else 0o600)
        self._unsynced.append(fd)
        for chunk in chunks:
            system.write_all(fd, chunk)
        if mode is not None:
            system.set_mode(fd, mode)
        if time is not None:
            system.set_times(fd, (time, time))
        return name

    def symlink(self, target: bytes, time: int) -> bytes:
        if not target or b"\0" in target:
            raise os_error(errno.EIO)
        name = self._name(is_directory=False)
        self._folder.symlink(name, target)
        self._folder.set_times(name, (time, time))
        return name

    def directory(self, mode: int, time: int) -> bytes:
        name = self._name(is_directory=True)
        self._folder.mkdir(name, 0o700)
        self._folder.set_mode(name, mode)
        self._folder.set_times(name, (time, time))
        return name

    def sync(self) -> None:
        """Make the staged files durable."""
        system.sync_files(self._unsynced)

    def take(self, name: bytes) -> int:
        """The last staged file as a nameless one, open to read and write."""
        mode = os.fstat(self._unsynced[-1]).st_mode
        system.set_mode(self._unsynced[-1], 0o600)
        fd = self._folder.open(name, os.O_RDWR)
        system.set_mode(fd, mode)
        return fd

    def move(self, staged: bytes, folder: OpenFolder, name: bytes) -> None:
        self._folder.rename(staged, folder, name)
        del self._staged[staged]

    def _name(self, *, is_directory: bool) -> bytes:
        name = scratch_name()
        self._staged[name] = is_directory
        return name


class WriterMark:
    """Tells `gc` that a process has a copy open for writing. Use it under the layer's lock."""

    def __init__(self, metadata: Metadata, disk_number: int) -> None:
        self._name = writer_mark_name(disk_number)
        self._folder = metadata.open_scratch()
        self._lock = self._folder.lock(self._name, shared=True, create=True, timeout=1)

    def close(self) -> None:
        if self._lock is not None:
            with suppress(OSError):
                if self._lock.is_last():
                    self._folder.unlink(self._name)
            self._lock.leave()


def writer_mark_name(disk_number: int) -> bytes:
    return b"writer-%d" % disk_number


def in_use(store: Store, metadata: Metadata, name: bytes) -> bool:
    """Whether a live process has locked this entry of the scratch folder."""
    try:
        held = store.directory(metadata.scratch).lock(name)
    except OSError:
        return False
    if held is not None:
        held.release()
    return held is None
