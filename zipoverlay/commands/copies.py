"""Dropping an unused copy, for `gc`. Its changes are saved first."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.copy import projects
from zipoverlay.project.locks import exclusive_project_lock
from zipoverlay.yarn.project import Project


class DroppedCopy(NamedTuple):
    path: str
    #: None if it stays, because it is in use.
    size: int | None


def drop_copy(project: Project, *, dry_run: bool) -> DroppedCopy | None:
    """None if there is no copy. That of an enabled project is always in use."""
    view = str(project.view)
    if (store := projects.view_store(view)) is None:
        return None
    from zipoverlay.copy import passes

    with exclusive_project_lock(project) as unused:
        if not unused or (project.is_enabled() and not project.has_tree) or _is_in_use(view):
            return DroppedCopy(view, None)
        size = passes.size(store)
        if not dry_run:
            passes.drop(store)
        return DroppedCopy(view, size)


@contextmanager
def keeping_copy(project: Project) -> Iterator[None]:
    """Stop `gc` from deleting the copy during a command, also one that outlives its server."""
    with ExitStack() as held:
        with suppress(OSError):
            if projects.view_store(view := str(project.view)) and (
                lock := system.lock(view, shared=True)
            ):
                held.enter_context(lock)
        yield


def _is_in_use(view: str) -> bool:
    if not os.path.isdir(view):
        return False
    if (lock := system.lock(view)) is None:
        return True
    lock.release()
    return system.is_worked_in(view)
