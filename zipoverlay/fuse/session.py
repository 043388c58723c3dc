"""One connection to the kernel: read a request, run its handler, write the reply."""

import errno
import io
import mmap
import os
import sys
import threading
import time
from collections import defaultdict
from typing import cast

from zipoverlay.errors import Pending, ZipOverlayError, warn
from zipoverlay.fuse import protocol
from zipoverlay.fuse.callers import has_urgent_signal
from zipoverlay.fuse.events import Events
from zipoverlay.fuse.protocol import IN_HEADER, OUT_HEADER, Handler, Op
from zipoverlay.view import ROOT, View

_BUFFER_SIZE = protocol.MAX_WRITE + 4096
_SIGNAL_POLL_SECONDS = 0.05
_UNANSWERED = frozenset((Op.FORGET, Op.BATCH_FORGET, Op.INTERRUPT))
# A READ's data is worth a second buffer; any shorter reply is quicker to join to its header.
_JOIN_BELOW = 16384
_SPIN_NS = 500_000
# After this many spins in a row have been for nothing, only every so many waits try again.
_MOST_MISSES = 16
_RETRY_EVERY = 16
_LOOK_AT_LOAD_NS = 10_000_000


class Session:
    """Requests are handled in order on one thread. Only `Pending` work moves to another."""

    def __init__(
        self, fd: int, view: View, top: int, handlers: dict[int, Handler], events: Events
    ) -> None:
        """`top` is the id of the folder that the mount shows."""
        self._fd = fd
        self._attempt = view.attempt
        self._top = top
        self._handlers = handlers
        self._events = events
        handlers[Op.INTERRUPT] = self._interrupt
        #: The calling thread of each request that may be interrupted. Whoever pops it replies.
        self._waiting: dict[int, int] = {}

    def serve(self, counts: defaultdict[int, int]) -> None:
        """Returns when the kernel has let go of the mount. Counts the requests by opcode."""
        # Unlike a bytearray, it takes memory only once a large write fills it. Mounts can be many.
        buffer = memoryview(mmap.mmap(-1, _BUFFER_SIZE, mmap.MAP_PRIVATE))
        receive = _Receiver(self._fd, buffer).receive
        while True:
            try:
                size = receive()
            except FileNotFoundError:  # The request was withdrawn.
                continue
            except OSError as error:
                if error.errno in (errno.ENODEV, errno.ECONNABORTED):
                    return
                raise
            request = buffer[:size].tobytes()
            opcode, unique, node = IN_HEADER.unpack_from(request)
            counts[opcode] += 1
            self._handle(opcode, unique, node, request)

    def _handle(self, opcode: int, unique: int, node: int, request: bytes) -> None:
        handler = self._handlers.get(opcode)
        if handler is None:
            self._reply(unique, b"", errno.ENOSYS)
            return
        if self._events.helper is not None:
            handler = self._events.intercept(opcode, request, handler)
        try:
            body = self._attempt(handler, self._top if node == ROOT else node, request)
        except Pending as pending:
            if pending.interruptible:
                self._waiting[unique] = protocol.CALLER.unpack_from(request)[2]
            arguments = (pending.with_traceback(None), request)
            threading.Thread(target=self._finish, args=arguments, daemon=True).start()
        except Exception as error:
            self._fail(opcode, unique, error)
        else:
            if body is not None:
                self._reply(unique, body)

    def _finish(self, pending: Pending, request: bytes) -> None:
        opcode, unique, node = IN_HEADER.unpack_from(request)
        result = failure = None
        try:
            result = pending.work()
        except Exception as error:
            failure = error
        if pending.interruptible and self._waiting.pop(unique, None) is None:
            return
        if failure is not None:
            self._fail(opcode, unique, failure)
        elif pending.final:
            self._reply(unique, cast("bytes | None", result) or b"")
        else:
            self._handle(opcode, unique, node, request)

    def _interrupt(self, node: int, request: bytes) -> None:
        (unique,) = protocol.INTERRUPT_IN.unpack_from(request)
        if unique in self._waiting:
            threading.Thread(target=self._release, args=(unique,), daemon=True).start()

    def _release(self, unique: int) -> None:
        # The kernel tells of a request's first signal only, and that one may not matter.
        while (thread := self._waiting.get(unique)) is not None:
            if has_urgent_signal(thread) and self._waiting.pop(unique, None) is not None:
                self._reply(unique, b"", errno.EINTR)
            time.sleep(_SIGNAL_POLL_SECONDS)

    def _fail(self, opcode: int, unique: int, error: Exception) -> None:
        if isinstance(error, ZipOverlayError):
            warn(str(error))
        elif not isinstance(error, OSError):
            warn(f"a bug made a {Op(opcode).name} request fail with EIO: {error!r}", error)
        code = error.errno if isinstance(error, OSError) else None
        if opcode not in _UNANSWERED:
            # ENOSYS would switch the opcode off for the life of the mount.
            self._reply(unique, b"", code if code and code != errno.ENOSYS else errno.EIO)

    def _reply(self, unique: int, body: bytes, code: int = 0) -> None:
        header = OUT_HEADER.pack(OUT_HEADER.size + len(body), -code, unique)
        try:
            if len(body) < _JOIN_BELOW:
                os.write(self._fd, header + body)
            else:
                os.writev(self._fd, (header, body))
        except OSError:  # The caller or the mount has gone, and that is all.
            return


class _Receiver:
    """Waits for the kernel's next request.

    A program that is loading packages sends it within a fraction of a millisecond. Going to sleep
    in between, and being woken, takes longer than serving it. So the server spins for a moment
    after each request, but only on a core that nobody else wants.
    """

    def __init__(self, fd: int, buffer: memoryview) -> None:
        self._fd = fd
        self._read = io.FileIO(fd, "r", closefd=False).readinto
        self._buffer = buffer
        self._blocks = os.get_blocking(fd)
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
            self._set_blocking(False)
            deadline = now + _SPIN_NS
            while time.monotonic_ns() < deadline:
                if size := read(buffer):
                    self._misses = 0
                    return size
        self._misses += 1
        self._set_blocking(True)
        return read(buffer)

    def _set_blocking(self, blocks: bool) -> None:
        """On a busy machine a blocking read is one system call, where `poll` would make three."""
        if blocks != self._blocks:
            os.set_blocking(self._fd, blocks)
            self._blocks = blocks


def _runnable() -> int:
    """How many threads want a core now, this one included."""
    try:
        with open("/proc/loadavg", "rb", buffering=0) as load:
            return int(load.read(100).split()[3].partition(b"/")[0])
    except OSError:  # `/proc` shows only processes, or no descriptor is free.
        return sys.maxsize
