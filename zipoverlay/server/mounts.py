"""Our mounts in the kernel's table, and clearing those whose server has died."""

from __future__ import annotations

import errno
import fcntl
import os
import re
import select
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse import mounting
from zipoverlay.server.control import remove_address
from zipoverlay.server.links import clear_leftovers
from zipoverlay.system import runtime_path
from zipoverlay.yarn.project import Project

TIMEOUT_SECONDS = 30
POLL_SECONDS = 0.01

_TYPE = f"fuse.{mounting.SUBTYPE}".encode()


class Mount(NamedTuple):
    path: str
    source: str


def new_source() -> str:
    return f"zipoverlay:{os.urandom(8).hex()}"


def listed() -> list[Mount]:
    """In the order in which they were mounted."""
    try:
        with open("/proc/self/mounts", "rb") as table:
            rows = [line.split(b" ") for line in table if _TYPE in line]
    except FileNotFoundError:
        return []
    return [Mount(_unescape(row[1]), _unescape(row[0])) for row in rows if row[2] == _TYPE]


def at(path: str) -> Mount | None:
    return next((mount for mount in reversed(listed()) if mount.path == path), None)


def is_dead(mount: Mount) -> bool:
    try:
        os.statvfs(mount.path)
    except OSError as error:
        return error.errno in (errno.ENOTCONN, errno.ECONNABORTED)
    return False


def remove(source: str) -> None:
    """Undo every mount of one server, last first, and its links."""
    for mount in reversed(listed()):
        if mount.source == source:
            try:
                mounting.unmount(mount.path)
            except ZipOverlayError:
                if mount in listed():
                    raise
            if mount.path.endswith("/.yarn/view"):
                clear_leftovers(Project(Path(mount.path).parents[1]))
                with suppress(OSError):
                    os.rmdir(mount.path)
    remove_address(source)


def wait_until_detached(source: str) -> None:
    """Returns once a mount of this server has left the table, even one that is still in use."""
    with open("/proc/self/mounts", "rb") as table:
        changes = select.poll()
        changes.register(table, select.POLLPRI)
        most = 0
        while (count := sum(mount.source == source for mount in listed())) >= max(most, 1):
            most = count
            changes.poll()


class Claim:
    """The right to mount on a path, and to clear it. Children that inherit `fd` share it."""

    def __init__(self, fd: int, file: str) -> None:
        self.fd = fd
        self._file = file

    @classmethod
    def take(cls, mountpoint: str) -> Claim | None:
        """None if another process has it."""
        file = runtime_path(f"{os.readlink('/proc/self/ns/mnt')} {mountpoint}") + ".lock"
        fd = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(fd), os.stat(file)):
                return cls(fd, file)
        os.close(fd)
        return None

    def release(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._file)
        os.close(self.fd)


def clear_dead(*paths: str) -> list[str]:
    """Undo the mounts of any dead server that has one on `paths`. Returns the paths it freed."""
    cleared = []
    for mount in listed():
        if mount.path in paths and is_dead(mount):
            _clear(mount)
            cleared.append(mount.path)
    return cleared


def _clear(dead: Mount) -> None:
    # Unmounting goes by path. Without the claim, it could hit a successor's mount.
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while own := [mount for mount in listed() if mount.source == dead.source]:
        claim = Claim.take(own[0].path)
        if claim is not None or time.monotonic() > deadline:
            try:
                remove(dead.source)
            finally:
                if claim is not None:
                    claim.release()
            return
        time.sleep(POLL_SECONDS)


def _unescape(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))
