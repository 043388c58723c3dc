"""A bound on how many zips are open at once."""

import errno
import os
from collections.abc import Callable
from threading import Lock

from zipoverlay.system import open_for_reading


class Descriptor:
    """Owns a file descriptor, and closes it when the last reference goes.

    A reader keeps a reference for the length of its system call. That is all it takes to be safe
    from an eviction in another thread, so readers need no lock.
    """

    __slots__ = ("fd",)

    def __init__(self, fd: int) -> None:
        self.fd = fd

    # The default argument outlives the `os` module at interpreter exit.
    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        close(self.fd)


class Slot:
    """Where one zip finds its descriptor, until the pool takes it away."""

    __slots__ = ("descriptor",)

    def __init__(self) -> None:
        self.descriptor: Descriptor | None = None


class Descriptors:
    """Keeps at most `limit` zips open.

    The zip that was opened first is closed first: tracking use would tax every read, to save one
    `open` in every `limit`.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._filled: dict[Slot, None] = {}
        self.after_fork()

    def after_fork(self) -> None:
        self._lock = Lock()

    def open(self, path: str) -> Descriptor:
        try:
            return Descriptor(open_for_reading(path))
        except OSError as error:
            if error.errno not in (errno.EMFILE, errno.ENFILE):
                raise
        self._shrink_to(0)
        return Descriptor(open_for_reading(path))

    def keep(self, slot: Slot, descriptor: Descriptor) -> None:
        with self._lock:
            slot.descriptor = descriptor
            self._filled[slot] = None
        self._shrink_to(self._limit)

    def release(self, slot: Slot) -> None:
        with self._lock:
            slot.descriptor = None
            self._filled.pop(slot, None)

    def close(self) -> None:
        self._limit = 0
        self._shrink_to(0)

    def _shrink_to(self, count: int) -> None:
        with self._lock:
            while len(self._filled) > count:
                oldest = next(iter(self._filled))
                del self._filled[oldest]
                oldest.descriptor = None
