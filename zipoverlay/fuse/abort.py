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
    """Answer every request with an error, until the pipe `until_closed` closes.

    `devices` maps duplicates of the dead server's descriptors to their mount points, so this needs
    no privilege. The server's last thread may be waiting on any one of them.
    """
    deadline, buffer = time.monotonic() + _TIMEOUT_SECONDS, bytearray(MAX_WRITE + 4096)
    #: For each device, the lowest number of a request that has been failed.
    oldest: dict[int, int] = {}
    while not select.select([until_closed], [], [], _ROUND_SECONDS)[0]:
        if time.monotonic() > deadline:
            return
        for device, mountpoint in devices.items():
            with suppress(OSError):
                os.set_blocking(device, False)
                while os.readv(device, [buffer]):
                    _fail(device, unique := IN_HEADER.unpack_from(buffer)[1])
                    oldest.setdefault(device, unique)
            if device not in oldest:
                threading.Thread(target=_provoke_request, args=(mountpoint,), daemon=True).start()
                continue
            # The server took some requests with it. Their numbers lie below that of any new one.
            for _ in range(min(_GUESSES_A_ROUND, oldest[device] // _STEP)):
                oldest[device] -= _STEP
                _fail(device, oldest[device])


def _fail(device: int, unique: int) -> None:
    with suppress(OSError):
        os.write(device, OUT_HEADER.pack(OUT_HEADER.size, -errno.ENOTCONN, unique))


def _provoke_request(mountpoint: str) -> None:
    with suppress(OSError):
        os.statvfs(mountpoint)
