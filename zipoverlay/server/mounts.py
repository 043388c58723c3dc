"""Undoing a server's mounts, and telling whether it has died."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse import mounting
from zipoverlay.fuse.table import Mount, at, listed
from zipoverlay.server.control import NoAnswerError, key_in

__all__ = ["Mount", "at", "claim", "detach", "is_bind_mount", "is_dead", "listed", "remove"]

_PROBE_SECONDS = 2
_CLAIM_SECONDS = 1


@contextmanager
def claim(key: str, timeout: float = 0) -> Iterator[bool]:
    """Yields whether we have the right to mount, and to unmount, for the server with this key."""
    path = os.path.join(system.runtime_folder(), f"{key}.lock")
    held = system.lock(path, timeout=timeout, create=True)
    try:
        yield held is not None
    finally:
        if held is not None:
            with suppress(OSError):
                system.remove_file(path)
            held.release()


def is_dead(mount: Mount) -> bool:
    """Raises `NoAnswerError` for a mount that is neither dead nor served."""
    errors: list[int | None] = []

    def probe() -> None:
        try:
            system.disk_status(mount.path)
        except OSError as error:
            errors.append(error.errno)

    prober = threading.Thread(target=probe, daemon=True)
    prober.start()
    prober.join(_PROBE_SECONDS)
    if prober.is_alive():
        raise NoAnswerError(mount.path)
    return errno.ENOTCONN in errors or errno.ECONNABORTED in errors


def is_bind_mount(mount: Mount) -> bool:
    """Whether someone has bound a view, or a part of it, here. Its server made the first mount."""
    first = next((each for each in listed() if each.connection == mount.connection), mount)
    return first != mount or not mount.is_whole


def detach(mount: Mount, *, abort: bool = False) -> None:
    """Take a mount out of the file tree, wherever it is by now, unless it has gone already."""
    for each in listed():
        if (each.number, each.source) == (mount.number, mount.source):
            try:
                mounting.unmount(each.path, abort=each.connection if abort else None)
            except ZipOverlayError:
                if each in listed():
                    raise


def remove(source: str, *, abort: bool = False) -> None:
    """Undo every mount of a server that cannot do so itself, last first.

    With `abort`, programs that wait for it get an error, where the system lets us do that.
    """
    # Unmounting goes by path. Without the claim, it could hit a successor's mount.
    with claim(key_in(source), _CLAIM_SECONDS) as claimed:
        for mount in reversed(listed()):
            if mount.source == source:
                detach(mount, abort=abort)
        if claimed:
            system.remove_endpoint(key_in(source))
