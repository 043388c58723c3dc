"""Giving up on a transport that stalls or trickles.

A socket's timeout starts again with every byte, and a disk has none. So the transport runs on a
thread of its own, which can be left behind wherever it is stuck.
"""

import threading
import time
from contextlib import closing, suppress
from queue import Empty, Queue

from zipoverlay.remote.transport import Chunks, timed_out

#: How much must arrive within each timeout.
STRIDE_BYTES = 64 << 10

_CHUNKS_AHEAD = 4


def paced(chunks: Chunks, *, first: float, timeout: float) -> Chunks:
    """`chunks`, of which the first may take `first` seconds, and each stride `timeout`."""
    queue: Queue[bytes | Exception] = Queue(_CHUNKS_AHEAD)
    abandoned = threading.Event()

    def pump() -> None:
        try:
            with closing(chunks):
                for chunk in chunks:
                    if abandoned.is_set():
                        return
                    queue.put(chunk)
            queue.put(b"")
        except Exception as error:
            queue.put(error)

    threading.Thread(target=pump, name="transport", daemon=True).start()
    deadline, received, next_stride = time.monotonic() + first, 0, 1
    try:
        while item := queue.get(timeout=max(0, deadline - time.monotonic())):
            if isinstance(item, Exception):
                raise item
            yield item
            received += len(item)
            if received >= next_stride:
                deadline, next_stride = time.monotonic() + timeout, received + STRIDE_BYTES
    except Empty:
        raise timed_out(general=not received) from None
    finally:
        abandoned.set()
        with suppress(Empty):  # Makes room for whatever the thread still has to put.
            while True:
                queue.get_nowait()
