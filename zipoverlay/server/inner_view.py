"""Moves the view into the root's `node_modules` for the `pnpm` layout, and back again.

Some tools take a file for the project's own unless its real path starts with that folder. The view
keeps its usual name, as a link. Yarn's install spares a folder whose name starts with a dot.
"""

import os
from contextlib import suppress

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server.link_set import make_folders
from zipoverlay.yarn.project import Project, inner_view

LAYOUT = "pnpm"


def is_inside(project: Project) -> bool:
    return system.link_destination(str(project.view)) == inner_view(project.root)


def move_in(project: Project) -> None:
    """Only while no other server uses the project."""
    inner = inner_view(project.root)
    base = os.path.dirname(inner)
    if system.is_link(base) or os.path.isfile(base):
        return  # The layout will say that this is in the way.
    try:
        make_folders(str(project.view))
        make_folders(base)
        os.rename(project.view, inner)
        system.place_link(str(project.view), inner)
    except OSError as error:
        raise ZipOverlayError(
            f"cannot move {project.view} into {base} ({error.strerror}): "
            "use --node-modules=isolated, which leaves it where it is"
        ) from None


def keep_room(project: Project) -> None:
    """Make the folder again after `rm -rf node_modules`."""
    if is_inside(project):
        make_folders(inner_view(project.root))


def move_back(project: Project) -> None:
    """Only while no server uses the project. It also completes a move that a crash has cut."""
    inner = inner_view(project.root)
    if is_inside(project):
        system.remove_link(str(project.view))
    if not system.is_link(os.path.dirname(inner)) and os.path.isdir(inner):
        make_folders(str(project.view.parent))
        os.rename(inner, project.view)
        with suppress(OSError):
            os.rmdir(os.path.dirname(inner))
