"""The redirect that changes nothing on disk: a FUSE mount on the manifest."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import warn
from zipoverlay.fuse.cover import Cover
from zipoverlay.server import mounts
from zipoverlay.server.fuse_backend import FuseBackend
from zipoverlay.server.swap import Redirector
from zipoverlay.yarn.project import Project, names_data_file
from zipoverlay.yarn.redirection import restore


class Covers:
    """The mounts on a project's manifest, and on its data file if it has one."""

    name = "cover"

    def __init__(
        self,
        project: Project,
        backend: FuseBackend,
        redirect: Redirector,
        on_write: Callable[[], None],
    ) -> None:
        """Raises, with nothing mounted, where a mount on a file is refused."""
        self._files = [_CoveredFile(path, redirect, on_write) for path in project.pnp_files]
        self._mounts: list[mounts.Mount] = []
        try:
            for file in self._files:
                mount, device = backend.mount(os.path.realpath(file.path), read_only=False)
                self._mounts.append(mount)
                backend.serve(Cover(device, file).session, partial(_close, device, file.fd))
        except BaseException:
            self.lift()
            for file in self._files[len(self._mounts) :]:
                os.close(file.fd)
            raise

    def is_whole(self) -> bool:
        """False once a cover has gone: another container replaced the file, or it was unmounted."""
        numbers = {(mount.number, mount.source) for mount in mounts.listed()}
        return all((mount.number, mount.source) in numbers for mount in self._mounts)

    def sync(self) -> None:
        for file in reversed(self._files):
            file.content()

    def poll(self) -> None:
        """Nothing: every read comes to us."""

    def lift(self) -> None:
        while self._mounts:
            mounts.detach(self._mounts.pop())


def _close(*descriptors: int) -> None:
    for fd in descriptors:
        os.close(fd)


class _CoveredFile:
    """The file under a cover, through a descriptor opened before it was covered."""

    def __init__(self, path: Path, redirect: Redirector, on_write: Callable[[], None]) -> None:
        self.path = path
        self._redirect = redirect
        self._on_write = on_write
        try:
            self.fd = os.open(path, os.O_RDWR)
        except OSError:
            self.fd = os.open(path, os.O_RDONLY)
        self._lock = threading.RLock()
        self._version: tuple[int, ...] = ()
        self._real = self._shown = b""

    def content(self) -> bytes:
        with self._lock:
            found = os.fstat(self.fd)
            if self._version != system.file_version(found):
                self._version = system.file_version(found)
                self._show(restore(system.read_at(self.fd, found.st_size, 0)))
            return self._shown

    def commit(self, written: bytes) -> None:
        with self._lock:
            self.content()
            if (real := restore(written)) != self._real:
                self._store(real)
                self._show(real)
        self._on_write()

    def _store(self, data: bytes) -> None:
        # A covered file cannot be replaced by a rename. Reserving the space first keeps a full
        # disk from tearing it.
        if len(data) > (old_size := os.fstat(self.fd).st_size):
            try:
                system.allocate(self.fd, 0, len(data))
            except OSError:
                os.ftruncate(self.fd, old_size)
                raise
        os.lseek(self.fd, 0, os.SEEK_SET)
        system.write_all(self.fd, data)
        os.ftruncate(self.fd, len(data))

    def _show(self, real: bytes) -> None:
        if real != self._real:
            if self._real and names_data_file(real) and not names_data_file(self._real):
                warn("the manifest has moved out of .pnp.cjs: unmount, and mount again")
            self._real, self._shown = real, self._redirect(self.path, real)
