"""What every command does first: undo what a dead server has left in the project."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path

from zipoverlay.errors import ZipOverlayError
from zipoverlay.library.copies import is_copy
from zipoverlay.server import leftovers, mounts
from zipoverlay.server.control import Channel, NoAnswerError
from zipoverlay.server.plan import is_within
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.redirection import READY

# A dead server's guardian may be at the same work.
_LOCK_TIMEOUT_SECONDS = 1


def view_of(root: Path) -> str:
    """A project's view, found without reading anything that a mount may cover."""
    return os.path.join(os.path.realpath(root / ".yarn"), "view")


def mounts_in(root: Path) -> list[mounts.Mount]:
    view = view_of(root)
    return [m for m in mounts.listed() if m.path == view or is_within(m.path, str(root))]


def recover(root: Path, *, within: float | None = None, after_end: bool = False) -> bool:
    """Returns whether there was a dead mount. Afterwards the project's files can be read.

    Raises `NoAnswerError` if they cannot, because the server is stopped or stuck. `after_end` says
    that a server has only just ended, and may still hold its lock.
    """
    had_dead = False
    for source in dict.fromkeys(mount.source for mount in mounts_in(root)):
        had_dead |= clear_if_dead(source, within=within)
    _end_server_left_behind(view_of(root))
    leftovers.clear(Project(root), _LOCK_TIMEOUT_SECONDS if had_dead or after_end else 0)
    return had_dead


def _end_server_left_behind(view: str) -> None:
    """A copy's idle server sleeps through a move of its project, and keeps that locked."""
    with suppress(OSError, ValueError, ZipOverlayError):
        if is_copy(view):
            served = json.loads(Path(view, READY).read_bytes().partition(b"\n")[2])
            if not os.path.lexists(served) and (channel := Channel.connect(served, None)):
                with channel:
                    channel.ask("give way", within=_LOCK_TIMEOUT_SECONDS)


def clear_if_dead(source: str, *, within: float | None = None) -> bool:
    dead = is_dead(source, within=within)
    if dead:
        mounts.remove(source, abort=True)
    return dead


def is_dead(source: str, *, within: float | None = None) -> bool:
    """Whether the server that made some mounts has died. Raises `NoAnswerError` if it hangs."""
    mount = next((each for each in mounts.listed() if each.source == source), None)
    if mount is None:
        return False
    channel = Channel.connect(mount.path, mount)
    if channel is not None:
        try:
            with channel:
                state = channel.ask("describe", within=within)
        except NoAnswerError as error:
            if error.has_ended:
                return True
            raise
        if state is not None and state["source"] == source:
            return False
    return mounts.is_dead(mount)
