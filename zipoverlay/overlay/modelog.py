"""The log of modes that a process which is not root has widened for a moment.

The overlay's files carry the modes that the view shows. Yet a copy-up has to enter a 0555
directory, and git writes to files that it created as 0444. So the owner's bits are widened for one
step. The true modes are logged first, and whoever next locks the layer restores them after a crash.

Windows keeps no modes. It logs the zip's and leaves the log, so that an edited program is
executable again when the overlay comes to another system.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from zipoverlay import system
from zipoverlay.archive import Archive
from zipoverlay.overlay import records
from zipoverlay.overlay.metadata import Metadata

_LOG = b"modes"
_NEVER_LOST = (stat.S_IFREG | 0o644, stat.S_IFDIR | 0o755, stat.S_IFLNK | 0o777)


class ModeLog:
    """Call every method under the layer's lock."""

    def __init__(self, metadata: Metadata) -> None:
        self._store = metadata.store
        self._metadata = metadata
        self._depth = 0

    @contextmanager
    def widening(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            self.restore()

    def record(self, path: bytes, mode: int) -> None:
        """Log that `path` is to have `mode` once the outermost `widening` ends."""
        with open(self._metadata.open(_LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND), "wb") as log:
            log.write(_encode(path.partition(b"/")[2], mode))

    def record_originals(self, archive: Archive) -> None:
        """Where the disk keeps no modes: log those that copies of the zip's entries would lose."""
        if self._store.probe(self._metadata.path, _LOG):
            return
        modes = {
            path + b"/" + name if path else name: archive.describe(entry)[0]
            for path, entries in archive.directories.items()
            for name, entry in entries.items()
        }
        lost = [_encode(path, mode) for path, mode in modes.items() if mode not in _NEVER_LOST]
        if lost:
            self._metadata.replace(_LOG, b"".join(lost))

    def restore(self) -> None:
        data = self._metadata.read(_LOG) if system.HAS_MODES and not self._depth else None
        if data is None:
            return
        for record in reversed(records.decode(data)[0]):
            mode, _, inner = record.partition(b" ")
            if b".." not in inner.split(b"/"):
                with suppress(OSError, ValueError):
                    self._set_mode(self._metadata.layer + b"/" + inner, int(mode, 8))
        self._store.directory(self._metadata.path).unlink(_LOG)

    def widen(self, path: bytes) -> None:
        """Within `widening`, give the owner full access to `path` and its ancestors."""
        names = path.split(b"/")
        for depth in range(1, len(names) + 1):
            step = b"/".join(names[:depth])
            found = self._store.probe(*_place(step))
            if found is None or found.st_uid != self._store.uid:
                continue
            wanted = 0o700 if stat.S_ISDIR(found.st_mode) else 0o600
            if found.st_mode & wanted != wanted:
                self.record(step, found.st_mode)
                self._set_mode(step, found.st_mode | wanted)

    def _set_mode(self, path: bytes, mode: int) -> None:
        directory, name = _place(path)
        self._store.directory(directory).set_mode(name, mode)


def _encode(inner: bytes, mode: int) -> bytes:
    return records.encode(b"%o %b" % (stat.S_IMODE(mode), inner))


def _place(path: bytes) -> tuple[bytes, bytes]:
    directory, _, name = path.rpartition(b"/")
    return (directory, name or b".") if directory else (name, b".")
