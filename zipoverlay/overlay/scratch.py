"""Where entries are built before one rename makes them part of a layer.

Anything in a layer's scratch folder is a leftover, unless the layer or the entry itself is locked.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self

from zipoverlay import system
from zipoverlay.overlay import trash
from zipoverlay.system import OpenFolder

#: An entry to be made: a folder, and a name in it.
Place = tuple[OpenFolder, bytes]

_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL
_OPEN_FILES = 64
# From about this many entries, one sync of the whole disk is quicker than one of each entry.
_BULK_ENTRIES = 256


class Scratch:
    """Entries being built, which go unless they are moved into place.

    `Metadata.stage` makes one, under the layer's lock. A `private` one may outlive the lock, on
    any thread. `entries` is how many there will be. Each goes `at` a place in a staged directory,
    or else gets a random name.
    """

    def __init__(self, folder: OpenFolder, path: str, private: bool, entries: int) -> None:
        self._folder, self._path = folder, path
        #: The paths to erase at the end.
        self._staged: set[str] = set()
        self._lock = None
        self._unsynced: list[int] = []
        #: Whether `sync` makes the whole disk durable, and so the staged directories too.
        self.is_bulk = system.CAN_SYNC_DISK and entries >= _BULK_ENTRIES
        if private:
            shared, name = self._place()
            shared.mkdir(name, 0o700)
            self._lock = system.lock(name, inside=shared, shared=True)
            self._folder, self._path = OpenFolder(name, shared), self._path_of(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close_files()
        for path in self._staged:
            with suppress(OSError):
                trash.erase(path)
        if self._lock is not None:
            self._lock.release()

    def exists(self) -> bool:
        """False once someone has removed the layer's folder."""
        return self._folder.status().st_nlink > 0

    def file(
        self, chunks: Iterable[bytes], mode: int | None, time: int | None, at: Place | None = None
    ) -> bytes:
        """Stage a file. With no `mode` the umask decides; with no `time` the clock does."""
        if self.is_bulk and len(self._unsynced) > 1:
            os.close(self._unsynced.pop())  # The first stays open, to hear of any write error.
        elif len(self._unsynced) >= _OPEN_FILES:
            self.sync()
            self._close_files()
        folder, name = at or self._place()
        fd = folder.open(name, _CREATE, 0o666 if mode is None else 0o600)
        self._unsynced.append(fd)
        for chunk in chunks:
            system.write_all(fd, chunk)
        if mode is not None:
            system.set_mode(fd, mode)
        if time is not None:
            system.set_times(fd, (time, time))
        return name

    def symlink(self, target: bytes, time: int, at: Place | None = None) -> bytes:
        folder, name = at or self._place()
        folder.symlink(name, target)
        folder.set_times(name, (time, time))
        return name

    def directory(
        self,
        mode: int,
        time: int,
        at: Place | None = None,
        fill: Callable[[OpenFolder], None] | None = None,
    ) -> bytes:
        folder, name = at or self._place()
        folder.mkdir(name, 0o700)
        if fill is not None:
            folder.set_mode(name, 0o700)  # Whatever the umask.
            fill(OpenFolder(name, folder))
        folder.set_mode(name, mode)
        folder.set_times(name, (time, time))
        return name

    def sync(self) -> None:
        """Make the staged files durable."""
        if not self.is_bulk:
            system.sync_files(self._unsynced)
            return
        if not self._unsynced:
            self._unsynced.append(self._folder.open(b".", os.O_RDONLY))
        system.sync_disk(self._unsynced[0])

    def take(self) -> int:
        """A descriptor of the last staged file, which will be left without a name."""
        return os.dup(self._unsynced[-1])

    def move(self, staged: bytes, folder: OpenFolder, name: bytes) -> None:
        self._folder.rename(staged, folder, name)
        self._staged.remove(self._path_of(staged))

    def _place(self) -> Place:
        self._staged.add(self._path_of(name := scratch_name()))
        return self._folder, name

    def _path_of(self, name: bytes) -> str:
        return os.path.join(self._path, name.decode())

    def _close_files(self) -> None:
        while self._unsynced:
            os.close(self._unsynced.pop())


class WriterMark:
    """Tells `gc` that a process has a copy open for writing. Use it under the layer's lock."""

    def __init__(self, scratch: OpenFolder, disk_number: int) -> None:
        self._name = writer_mark_name(disk_number)
        self._folder = scratch
        self._lock = system.lock(
            self._name, inside=self._folder, shared=True, create=True, timeout=1
        )

    def close(self) -> None:
        if self._lock is not None:
            with suppress(OSError):
                if self._lock.is_last():
                    self._folder.unlink(self._name)
            self._lock.leave()


def writer_mark_name(disk_number: int) -> bytes:
    return b"writer-%d" % disk_number


def scratch_name() -> bytes:
    return os.urandom(8).hex().encode()
