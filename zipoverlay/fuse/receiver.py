"""Waiting for the kernel's next request."""

import io
import os
import select
import time

# A program that walks a tree sends its next request a few microseconds after our reply. Going to
# sleep in between, and being woken, takes longer than serving it.
_SPIN_NS = 100_000
# After this many spins in a row have been for nothing, only every so many waits try again.
_PATIENCE = 8
_RETRY_EVERY = 32


class Receiver:
    """Spins briefly while requests come back to back, and sleeps otherwise."""

    def __init__(self, fd: int, buffer: memoryview) -> None:
        os.set_blocking(fd, False)
        self._read = io.FileIO(fd, "r", closefd=False).readinto
        self._buffer = buffer
        self._poller = select.poll()
        self._poller.register(fd, select.POLLIN)
        # On a single core, spinning would only keep the caller from making its request.
        self._may_spin = len(os.sched_getaffinity(0)) > 1
        self._misses = 0

    def receive(self) -> int:
        """Fill the buffer with one request, and return its size."""
        read, buffer = self._read, self._buffer
        if self._may_spin and (self._misses < _PATIENCE or self._misses % _RETRY_EVERY == 0):
            deadline = time.monotonic_ns() + _SPIN_NS
            while time.monotonic_ns() < deadline:
                if size := read(buffer):
                    self._misses = 0
                    return size
        self._misses += 1
        while True:
            self._poller.poll()
            if size := read(buffer):
                return size
