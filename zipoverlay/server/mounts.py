"""Undoing a server's mounts, and telling whether it has died."""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from zipoverlay import system
from zipoverlay.fuse.mounting import detach
from zipoverlay.fuse.table import Mount, at, listed
from zipoverlay.server.control import Channel, NoAnswerError, key_in, key_of

# These are passed on, so that callers need only this module.
__all__ = ["Mount", "at", "detach", "listed"]

_VIEW = "/.yarn/view"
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


def _is_dead(mount: Mount) -> bool:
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


def serving(mountpoint: str) -> Mount | None:
    """A mount of the server for this mount point. A project's may be on `node_modules` instead."""
    key, places = key_of(mountpoint), {mountpoint}
    if mountpoint.endswith(_VIEW):
        places.add(mountpoint.removesuffix(_VIEW) + "/node_modules")
    return next((m for m in listed() if m.path in places or key_in(m.source) == key), None)


def is_borrowed(source: str) -> bool:
    """Whether a `run` that cannot reach the server is using its mounts."""
    if (mount := next((each for each in listed() if each.source == source), None)) is None:
        return False
    from zipoverlay.fuse import borrowing  # Only Linux has its module of locks.

    return borrowing.is_borrowed(mount)


def clear_if_dead(mount: Mount, *, within: float | None = None) -> bool:
    if dead := has_died(mount, within=within):
        remove(mount.source, abort=True)
    return dead


def has_died(mount: Mount, *, within: float | None = None) -> bool:
    """Whether a mount's server has died. Raises `NoAnswerError` if it hangs."""
    channel = Channel.connect(mount.path, mount)
    if channel is not None:
        try:
            with channel:
                state = channel.ask("describe", within=within)
        except NoAnswerError as error:
            if error.has_ended:
                return True
            raise
        if state is not None and state["source"] == mount.source:
            return False
    return _is_dead(mount)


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
