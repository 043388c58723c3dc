"""The bounded resources that all open zips share."""

import errno
import os
from collections.abc import Callable
from threading import Lock
from typing import Any

from zipoverlay.archive.cache import Cache
from zipoverlay.system import open_for_reading

_BLOCK_BUDGET = 4 << 20
_STREAM_BUDGET = 40 << 20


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


class Pool:
    """Keeps at most `limit` zips open, and holds their inflated blocks and their streams.

    The zip that was opened first is closed first: tracking use would tax every read, to save one
    `open` in every `limit`.
    """

    def __init__(self, limit: int = 128) -> None:
        self._limit = limit
        self._filled: dict[Slot, None] = {}
        self.after_fork()

    def after_fork(self) -> None:
        """Start with new locks and caches: a thread that held one is not there to release it."""
        self._lock = Lock()
        self.blocks: Cache[bytes] = Cache(_BLOCK_BUDGET)
        self.streams: Cache[Any] = Cache(_STREAM_BUDGET)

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
        """Gives up all that is held for one zip."""
        self.streams.drop(slot)
        self.blocks.drop(slot)
        with self._lock:
            slot.descriptor = None
            self._filled.pop(slot, None)

    def close(self) -> None:
        """Closes every zip. A read that is under way finishes, and leaves nothing open."""
        self.streams.clear()
        self.blocks.clear()
        self._limit = 0
        self._shrink_to(0)

    def _shrink_to(self, count: int) -> None:
        with self._lock:
            while len(self._filled) > count:
                oldest = next(iter(self._filled))
                del self._filled[oldest]
                oldest.descriptor = None
