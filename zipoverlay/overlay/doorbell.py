"""How the processes of one user and container learn at once, with no system call, of a change.

They map one small file in the runtime folder. It only saves time: a process without that folder
learns of changes from its watcher a moment later, and reads the journal before it changes anything.
"""

import mmap
import os
from contextlib import suppress
from zlib import crc32

from zipoverlay import system

#: Rung after each change, and when a server comes or goes.
CHANGES, SERVERS = 0, 1
# An overlay's path picks its pair of bells. Two that share a pair only look at their journals more.
_PAIRS, _PAIR_SIZE = 4096, 16


def open_bells(overlay: str) -> memoryview:
    """An overlay's two bells, as integers in shared memory. The caller releases the view."""
    start = crc32(os.fsencode(os.path.normcase(overlay))) % _PAIRS * _PAIR_SIZE
    return memoryview(_map(_PAIRS * _PAIR_SIZE))[start : start + _PAIR_SIZE].cast("Q")


def new_token() -> int:
    """A value to store in a bell, which rings it. It is random, so ringing needs no lock."""
    return int.from_bytes(os.urandom(7))


def _map(size: int) -> mmap.mmap:
    """Private memory if the runtime folder's disk is full or read-only."""
    with suppress(OSError), open(f"{system.runtime_folder()}/doorbells", "a+b", 0) as file:
        # Appending gives the pages real storage, and overwrites nobody's ring.
        if os.fstat(file.fileno()).st_size < size:
            system.write_all(file.fileno(), bytes(size))
        return mmap.mmap(file.fileno(), size)
    return mmap.mmap(-1, size)
