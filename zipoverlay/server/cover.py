"""The manifest under a cover: what its readers get, and how writes reach it."""

import os
from collections import deque
from collections.abc import Callable
from pathlib import Path

from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import REAL_MANIFEST_FLAG

# A saved copy of an earlier rewritten manifest can still be put back.
_REMEMBERED_MANIFESTS = 4


class RealManifest:
    """The file under the cover, through a descriptor opened before it was covered."""

    real_flag = REAL_MANIFEST_FLAG

    def __init__(self, path: Path, parse: Callable[[bytes], Manifest]) -> None:
        self._parse = parse
        try:
            self.fd = os.open(path, os.O_RDWR)
        except OSError:
            self.fd = os.open(path, os.O_RDONLY)
        self._stamp: tuple[int, int] | None = None
        self._versions: deque[Manifest] = deque(maxlen=_REMEMBERED_MANIFESTS)
        self.on_change: Callable[[Manifest], None] = lambda manifest: None
        #: Gets the writer's process id, also if the bytes were the same, as after an idle install.
        self.on_write: Callable[[int], None] = lambda writer: None

    def current(self) -> Manifest:
        found = os.fstat(self.fd)
        if self._stamp != (found.st_ctime_ns, found.st_size):
            self._stamp = found.st_ctime_ns, found.st_size
            self._become(os.pread(self.fd, found.st_size, 0))
        return self._versions[0]

    def content(self, real: bool) -> bytes:
        manifest = self.current()
        return manifest.data if real else manifest.rewritten()

    def commit(self, written: bytes, writer: int) -> None:
        old = self.current().data
        for version in self._versions:
            written = version.restore(written)
        if written != old:
            self._store(written, len(old))
        self.on_write(writer)

    def _store(self, written: bytes, old_size: int) -> None:
        # A covered file cannot be replaced by a rename. Reserving the space first keeps a full
        # disk from tearing it.
        if len(written) > old_size:
            try:
                os.posix_fallocate(self.fd, 0, len(written))
            except OSError:
                os.ftruncate(self.fd, old_size)
                raise
        offset = 0
        while offset < len(written):
            offset += os.pwrite(self.fd, written[offset:], offset)
        os.ftruncate(self.fd, len(written))
        self._become(written)

    def _become(self, data: bytes) -> None:
        if not self._versions or data != self._versions[0].data:
            self._versions.appendleft(self._parse(data))
            self.on_change(self._versions[0])
