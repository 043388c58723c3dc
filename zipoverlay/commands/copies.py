"""Dropping the copy of a project's view, for `gc`."""

from typing import NamedTuple

from zipoverlay.library import copies
from zipoverlay.server import client, leftovers
from zipoverlay.yarn.project import Project


class DroppedCopy(NamedTuple):
    path: str
    #: None if it stays, because it is in use.
    size: int | None


def drop_copy(project: Project, *, dry_run: bool) -> DroppedCopy | None:
    """Its changes are taken in first. None if there is no copy."""
    view = str(project.view)
    if not copies.may_be_copy(view):
        return None
    from zipoverlay import copy

    if not copy.exists(view):
        return None
    client.end_if_idle(view)
    with leftovers.alone(project) as unused:
        return DroppedCopy(view, copy.drop(view, dry_run=dry_run) if unused else None)
