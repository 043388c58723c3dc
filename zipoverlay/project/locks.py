"""The project lock. It works across users and containers, and ends with its process."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server import mounts
from zipoverlay.server.control import TIMEOUT_SECONDS
from zipoverlay.yarn.project import Project

#: A command that only looks whether the project is in use holds its lock for less than this.
PROBE_SECONDS = 0.05


def shared_project_lock(project: Project) -> system.Lock:
    """Keep others from removing anything, until the lock is released."""
    held = system.lock(project.view.parent, shared=True, timeout=TIMEOUT_SECONDS)
    if held is None:
        raise ZipOverlayError(
            f"another process keeps {project.view.parent} locked: end it, and try again"
        )
    return held


@contextmanager
def exclusive_project_lock(project: Project, timeout: float = 0) -> Iterator[bool]:
    """Yields whether no server uses the project. If so, none can start until the block ends."""
    try:
        held = system.lock(project.view.parent, timeout=timeout)
    except FileNotFoundError:  # A server whose `.yarn` was deleted has no view to lead to.
        yield True
        return
    with held or nullcontext():
        yield held is not None


def is_served(project: Project) -> bool:
    """Whether any server shows the project, in whatever container and for whatever user."""
    with exclusive_project_lock(project) as unused:
        return not unused or mounts.serving(str(project.view)) is not None
