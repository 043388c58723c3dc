"""Dropping a copy that nobody uses, for `gc` and `unmount`. Its changes are taken in first."""

from typing import NamedTuple

from zipoverlay.library import copies
from zipoverlay.server import client, lease, leftovers
from zipoverlay.yarn.project import Project


class DroppedCopy(NamedTuple):
    path: str
    #: None if it stays, because it is in use.
    size: int | None


def drop_copy(project: Project, *, dry_run: bool) -> DroppedCopy | None:
    """None if there is no copy."""
    view = str(project.view)
    if not copies.is_copy(view):
        return None
    from zipoverlay import copy

    client.end_if_idle(view)
    with leftovers.alone(project) as unused:
        if not unused or (copies.is_copy(view) and lease.is_copy_in_use(project)):
            return DroppedCopy(view, None)
        return DroppedCopy(view, copy.drop(view, dry_run=dry_run))


def drop_plain_copy(folder: str) -> bool:
    """Whether the killed server of a plain mount had left one there."""
    if not copies.is_copy(folder):
        return False
    from zipoverlay import copy

    copy.drop(folder, keep_folder=True)
    return True
