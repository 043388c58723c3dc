"""What servers put in a project, and who may take it away.

Every server of a project holds a shared lock on its `.yarn` folder. That lock works across users
and containers, and ends with its process. So whoever can take it alone has proof that no server is
left, and only they remove anything.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.library import copies
from zipoverlay.server import links, swap
from zipoverlay.server.control import TIMEOUT_SECONDS
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.redirection import READY


def share(project: Project) -> system.Lock:
    """Keep others from removing anything, until the lock is released."""
    held = system.lock(project.view.parent, shared=True, timeout=TIMEOUT_SECONDS)
    if held is None:
        raise ZipOverlayError(
            f"another process keeps {project.view.parent} locked: end it, and try again"
        )
    return held


@contextmanager
def alone(project: Project, timeout: float = 0) -> Iterator[bool]:
    """Yields whether no server uses the project. If so, none can start until the block ends."""
    try:
        held = system.lock(project.view.parent, timeout=timeout)
    except FileNotFoundError:  # A server whose `.yarn` was deleted has no view to lead to.
        yield True
        return
    try:
        yield held is not None
    finally:
        if held is not None:
            held.release()


def clear(project: Project, timeout: float = 0, *, take_in: bool = True) -> None:
    """Give the project back to stock Yarn, unless a server still uses it.

    A copy stays. If its server was killed, its changes are taken in.
    """
    was_killed = False
    try:
        with alone(project, timeout) as unused:
            if unused:
                with suppress(OSError):
                    os.unlink(project.view / READY)
                    was_killed = True
                swap.restore_project(project)
                links.clear_leftovers(project)
                with suppress(OSError):  # In any container, this ends a mount on that folder.
                    os.rmdir(project.view)
    except OSError as error:
        warn(f"warning: cannot clear what a mount left in {project.root} ({error.strerror})")
    if was_killed and take_in:
        with suppress(ZipOverlayError):  # Whatever needs the changes tries again, and says why.
            copies.take_in_copy(str(project.view), promptly=True)
