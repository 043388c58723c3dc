"""Waiting for the kernel's next request.

A program that is loading packages sends its next request within a fraction of a millisecond. Going
to sleep in between, and being woken, takes longer than serving it. So the server spins for a moment
after each request, but only on a core that nobody else wants.
"""

import io
import os
import select
import sys
import time

_SPIN_NS = 500_000
# After this many spins in a row have been for nothing, only every so many waits try again.
_MOST_MISSES = 16
_RETRY_EVERY = 16
_LOOK_AT_LOAD_NS = 10_000_000


class Receiver:
    def __init__(self, fd: int, buffer: memoryview) -> None:
        os.set_blocking(fd, False)
        self._read = io.FileIO(fd, "r", closefd=False).readinto
        self._buffer = buffer
        self._poller = select.poll()
        self._poller.register(fd, select.POLLIN)
        self._cores = len(os.sched_getaffinity(0))
        self._has_core = False
        self._next_look = 0
        self._misses = 0

    def receive(self) -> int:
        """Fill the buffer with one request, and return its size."""
        read, buffer, now = self._read, self._buffer, time.monotonic_ns()
        if now > self._next_look:
            self._has_core = self._cores > 1 and _runnable() <= self._cores
            self._next_look = now + _LOOK_AT_LOAD_NS
        if self._has_core and (self._misses < _MOST_MISSES or self._misses % _RETRY_EVERY == 0):
            deadline = now + _SPIN_NS
            while time.monotonic_ns() < deadline:
                if size := read(buffer):
                    self._misses = 0
                    return size
        self._misses += 1
        while not (size := read(buffer)):
            self._poller.poll()
        return size


def _runnable() -> int:
    """How many threads want a core now, this one included."""
    try:
        with open("/proc/loadavg", "rb", buffering=0) as load:
            return int(load.read(100).split()[3].partition(b"/")[0])
    except OSError:  # `/proc` shows only processes, or no descriptor is free.
        return sys.maxsize
