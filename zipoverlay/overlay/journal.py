"""The generation counter that an overlay's processes share, and the recent changes behind it.

The counter is the number of bytes ever written to a ring of change records. A reader compares it
through a memory map, without a system call, and rereads from disk only the paths that the new
records name. One that has fallen a whole ring behind rereads everything.
"""

from __future__ import annotations

import math
import mmap
import os
import struct
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress

from zipoverlay import system

#: The entry at a path appeared, or has new attributes.
CHANGED = 1
#: The file or directory at a path lost that name.
REMOVED = 2
#: It was renamed to the second path.
MOVED = 3
#: A file has new bytes.
WRITTEN = 4
#: A file is about to lose its name: open it now if someone may be using it.
UNLINKING = 5
#: Anything at or below a path may have changed.
REWORKED = 6

Change = tuple[int, bytes, bytes]

GENERATION, SERVERS = 0, 1
_HEADER_SIZE = 16
_RING_SIZE = 1 << 20
# A writer fills the ring before it bumps the counter, so readers keep this far from its tail.
_LARGEST_BATCH = _RING_SIZE // 4
_RECORD = struct.Struct("=BII")


class Journal:
    def __init__(self, overlay: str) -> None:
        self.folder = system.runtime_path(overlay)
        self._presence = self._join()
        self._file = os.open(f"{self.folder}/journal", os.O_RDWR | os.O_CREAT, 0o600)
        with self._locked():
            if os.fstat(self._file).st_size < _HEADER_SIZE:
                system.write_at(self._file, bytes(_HEADER_SIZE), 0)
        #: Indexed by GENERATION, and by SERVERS, which moves when a server comes or goes.
        self.counters = memoryview(mmap.mmap(self._file, _HEADER_SIZE)).cast("Q")
        #: The generation that this process has caught up on.
        self.seen = self.counters[GENERATION]
        # Where our own records lie among those that we have yet to read.
        self._own: dict[int, int] = {}

    def publish(self, changes: Iterable[Change]) -> None:
        data = b"".join(
            _RECORD.pack(kind, len(path), len(other)) + path + other
            for kind, path, other in changes
        )
        with self._locked():
            start = self.counters[GENERATION]
            # Skipping a whole ring makes every reader start afresh, which is always right.
            end = start + (len(data) if self._write(start, data) else _RING_SIZE)
            self.counters[GENERATION] = end
            if self.seen == start:
                self.seen = end
            else:
                self._own[start] = end

    def read(self) -> list[Change] | None:
        """The changes since the last call, or None if they are no longer known."""
        start, self.seen = self.seen, self.counters[GENERATION]
        own, self._own = self._own, {}
        if self.seen - start > _RING_SIZE - _LARGEST_BATCH:
            return None
        offset, size = start % _RING_SIZE, self.seen - start
        data = system.read_at(self._file, min(size, _RING_SIZE - offset), _HEADER_SIZE + offset)
        data += system.read_at(self._file, size - len(data), _HEADER_SIZE)
        if self.counters[GENERATION] - start > _RING_SIZE - _LARGEST_BATCH:
            return None
        changes, position = [], 0
        while position < size:
            if start + position in own:
                position = own[start + position] - start
                continue
            kind, first, second = _RECORD.unpack_from(data, position)
            middle = position + _RECORD.size + first
            position = middle + second
            changes.append((kind, data[middle - first : middle], data[middle:position]))
        return changes

    def announce_servers(self) -> None:
        with self._locked():
            self.counters[SERVERS] += 1

    def after_fork(self) -> None:
        """Take a lock of our own: an inherited one is the parent's too."""
        inherited, self._presence = self._presence, self._join()
        inherited.leave()

    def close(self) -> None:
        mapping = self.counters.obj
        self.counters.release()
        assert isinstance(mapping, mmap.mmap)
        mapping.close()
        os.close(self._file)
        with self._presence, suppress(OSError):
            if self._presence.is_last():
                for name in os.listdir(self.folder):
                    os.unlink(f"{self.folder}/{name}")
                os.rmdir(self.folder)

    def _locked(self) -> AbstractContextManager[object]:
        with suppress(FileNotFoundError):
            return system.lock(f"{self.folder}/journal", timeout=math.inf) or nullcontext()
        return nullcontext()

    def _join(self) -> system.Lock:
        while True:
            with suppress(FileExistsError):
                os.mkdir(self.folder, 0o700)
            with suppress(FileNotFoundError):
                if presence := system.lock(self.folder, shared=True, timeout=1):
                    return presence

    def _write(self, start: int, data: bytes) -> bool:
        if len(data) > _LARGEST_BATCH:
            return False
        offset = start % _RING_SIZE
        head, tail = data[: _RING_SIZE - offset], data[_RING_SIZE - offset :]
        try:
            written = system.write_at(self._file, head, _HEADER_SIZE + offset)
            if tail:
                written += system.write_at(self._file, tail, _HEADER_SIZE)
        except OSError:
            return False
        return written == len(data)
