"""The bounded resources that all open zips share."""

import errno
import os
from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, Generic, TypeVar

from zipoverlay.system import open_for_reading

_BLOCK_BUDGET = 4 << 20
_STREAM_BUDGET = 40 << 20

Value = TypeVar("Value")


class Cache(Generic[Value]):
    """Bounded by the weight of its values, and thread-safe. The least recently used go."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._weight = 0
        self._values: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._lock = Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if key not in self._values:
                return None
            self._values.move_to_end(key)
            return self._values[key][0]

    def add(self, key: Hashable, value: Value, weight: int) -> Value:
        """Keeps `value` unless the key has one already, and returns the one that is kept."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key][0]
            self._values[key] = value, weight
            self._weight += weight
            while self._weight > self._budget:
                self._weight -= self._values.popitem(last=False)[1][1]
            return value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
            self._weight = 0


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


class Pool:
    """Keeps at most `limit` zips open, and holds their inflated blocks and their streams.

    The zip that was opened first is closed first: tracking use would tax every read, to save one
    `open` in every `limit`.
    """

    def __init__(self, limit: int = 128) -> None:
        self._limit = limit
        #: By each zip's key. Reading it needs no lock.
        self.descriptors: dict[object, Descriptor] = {}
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

    def keep(self, key: object, descriptor: Descriptor) -> None:
        with self._lock:
            self.descriptors[key] = descriptor
        self._shrink_to(self._limit)

    def close(self) -> None:
        """Closes every zip. A read that is under way finishes, and leaves nothing open."""
        self._limit = 0
        self._shrink_to(0)
        self.blocks.clear()
        self.streams.clear()

    def _shrink_to(self, count: int) -> None:
        with self._lock:
            while len(self.descriptors) > count:
                del self.descriptors[next(iter(self.descriptors))]
