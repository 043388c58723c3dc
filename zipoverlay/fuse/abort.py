"""Ending the connection of a server that was killed but cannot finish dying.

A thread that invalidates a file waits, unkillably, for the pages that a request has locked. If the
thread that would answer that request is dead, the process never ends and the kernel never closes
its connection. Failing the requests frees the thread.
"""

import errno
import os
import select
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from zipoverlay.fuse.protocol import IN_HEADER, MAX_WRITE, OUT_HEADER

# The kernel numbers requests in steps of two.
_STEP = 2
_GUESSES_A_ROUND = 4096
_ROUND_SECONDS = 0.005
_TIMEOUT_SECONDS = 20


def fail_all_requests(devices: Mapping[int, str], until_closed: int) -> None:
    """`fail_requests` for each connection, by its descriptor. Any of them may hold the thread."""
    threads = [
        threading.Thread(target=fail_requests, args=(device, mountpoint, until_closed))
        for device, mountpoint in devices.items()
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def fail_requests(device: int, mountpoint: str, until_closed: int) -> None:
    """Answer every request with an error, until the pipe `until_closed` closes.

    `device` is a duplicate of the dead server's descriptor, so this needs no privilege.
    """
    deadline, buffer = time.monotonic() + _TIMEOUT_SECONDS, bytearray(MAX_WRITE + 4096)
    older: int | None = None
    os.set_blocking(device, False)
    while not select.select([until_closed], [], [], _ROUND_SECONDS)[0]:
        if time.monotonic() > deadline:
            return
        with suppress(OSError):
            while os.readv(device, [buffer]):
                _fail(device, unique := IN_HEADER.unpack_from(buffer)[1])
                older = unique if older is None else older
        if older is None:
            threading.Thread(target=_provoke_request, args=(mountpoint,), daemon=True).start()
            continue
        # The server took some requests with it. Their numbers lie below that of any new one.
        for _ in range(min(_GUESSES_A_ROUND, older // _STEP)):
            _fail(device, older := older - _STEP)


def _fail(device: int, unique: int) -> None:
    with suppress(OSError):
        os.write(device, OUT_HEADER.pack(OUT_HEADER.size, -errno.ENOTCONN, unique))


def _provoke_request(mountpoint: str) -> None:
    with suppress(OSError):
        os.statvfs(mountpoint)
