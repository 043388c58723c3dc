"""A layer's append-only log of deletions."""

import os
from collections.abc import Iterable, Iterator, Set

from zipoverlay.overlay import records
from zipoverlay.overlay.metadata import Metadata
from zipoverlay.overlay.store import is_absent
from zipoverlay.system import write_all

NO_NAMES: Set[bytes] = frozenset()

_LOG = b"tombstones"
# The first record identifies this log file, so that a reader notices a rewrite. Its
# leading slash keeps it apart from every path.
_HEADER_SIZE = len(records.encode(b"/" + b"0" * 16))


def _new_header() -> bytes:
    return records.encode(b"/" + os.urandom(8).hex().encode())


class Tombstones:
    """Paths are relative to the archive's root. Call every method under the layer's lock."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._by_parent: dict[bytes, set[bytes]] = {}
        self._header = b""
        self._end = 0
        self._synced = True
        #: Unreadable records other than a torn tail. Each one is a deletion that came undone.
        self.damaged = 0

    def __iter__(self) -> Iterator[bytes]:
        for parent, names in self._by_parent.items():
            for name in names:
                yield parent + b"/" + name if parent else name

    def within(self, parent: bytes) -> Set[bytes]:
        return self._by_parent.get(parent, NO_NAMES)

    def clear(self) -> list[bytes]:
        """Forget the log, without touching it. Returns what it held."""
        paths = list(self)
        self._by_parent, self._header, self._end, self.damaged = {}, b"", 0, 0
        return paths

    def refresh(self) -> list[bytes]:
        """Read what others have logged. Returns the paths whose state may have changed."""
        try:
            fd = self._metadata.open(_LOG, os.O_RDONLY)
        except OSError as error:
            if is_absent(error):
                return self.clear()
            raise
        with open(fd, "rb", buffering=0) as log:
            header = log.read(_HEADER_SIZE)
            dropped = [] if header == self._header else self.clear()
            log.seek(self._end)
            payloads, length, damaged = records.decode(log.readall())
        self._header = header
        self._end += length
        self.damaged += damaged
        added = [path for path in payloads if records.is_path(path)]
        for path in added:
            self._remember(path)
        return dropped + added

    def add(self, path: bytes) -> None:
        fd = self._metadata.open(_LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        try:
            if os.fstat(fd).st_size != self._end:
                self.refresh()
                os.ftruncate(fd, self._end)
            header = b"" if self._end else _new_header()
            data = header + records.encode(path)
            write_all(fd, data)
        finally:
            os.close(fd)
        self._header = header or self._header
        self._end += len(data)
        self._remember(path)

    def sync(self) -> None:
        """Make every tombstone durable, ahead of a step that relies on one."""
        if not self._synced:
            self._metadata.sync(_LOG)
            self._synced = True

    def rewrite(self, paths: Iterable[bytes]) -> None:
        """Replace the log, in one step. The next `refresh` reports the difference."""
        self._metadata.replace(_LOG, _new_header() + b"".join(map(records.encode, sorted(paths))))

    def _remember(self, path: bytes) -> None:
        parent, _, name = path.rpartition(b"/")
        self._by_parent.setdefault(parent, set()).add(name)
        self._synced = False
