"""Removing what servers have put in a project, also after their death.

Run as a program, it is the guardian of a project's server.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from zipoverlay import system
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.migrations import layouts as old_layouts
from zipoverlay.project import links, redirect
from zipoverlay.project.locks import exclusive_project_lock
from zipoverlay.server import guardian, mounts
from zipoverlay.server.plan import MountPlan, is_within
from zipoverlay.yarn.project import Project, real_view, state_path
from zipoverlay.yarn.redirection import READY

# A dead server's guardian may be cleaning up too.
_LOCK_TIMEOUT_SECONDS = 1
#: The `shared_options` of an enabled project's own server.
_USUAL_OPTIONS = b"[null, false]"
#: Saved edits, and the records that tell an edit from build output. Any keeps the state folder.
_KEPT_BY_DISABLE = ("history", "conflicts", "unplugged")


def mounts_in(root: Path) -> list[mounts.Mount]:
    """The first mount of each server, which stands for all of its mounts."""
    view = str(real_view(root))
    found = [m for m in mounts.listed() if m.path == view or is_within(m.path, str(root))]
    return list({mount.source: mount for mount in reversed(found)}.values())


def recover(root: Path, *, within: float | None = None, after_end: bool = False) -> bool:
    """What every command does first. Returns whether there was a dead mount.

    Raises `NoAnswerError` for a server that is stopped or stuck. `after_end` says that a server has
    only just ended, and may still hold its lock.
    """
    had_dead = False
    for mount in mounts_in(root):
        had_dead |= mounts.clear_if_dead(mount, within=within)
    project = Project(root)
    was_sealed = projects.view_store(str(project.view)) and (project.view / READY).exists()
    take_back_if_unused(project, _LOCK_TIMEOUT_SECONDS if had_dead or after_end else 0)
    if was_sealed and not (project.view / READY).exists():
        with suppress(ZipOverlayError):  # Its server died. If this fails, the edits stay waiting.
            projects.sync_to_overlay(project, promptly=True)
    return had_dead


def take_back_if_unused(project: Project, timeout: float = 0) -> None:
    try:
        with exclusive_project_lock(project, timeout) as unused:
            if unused:
                take_back(project)
    except (OSError, ZipOverlayError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        warn(f"warning: cannot clear what a mount left in {project.root} ({reason})")


def take_back(project: Project) -> None:
    """Leave the project as it must be with no server. Needs the exclusive project lock.

    That is as stock Yarn has it, but for a copy, which stays. An enabled project also keeps its
    redirect, and the seal of a copy that shows the usual overlay.
    """
    stays = project.is_enabled() and not project.has_tree
    old_layouts.clear(project)
    was_lent = links.recorded_layout(project) is not None
    if was_lent and not project.has_tree:
        projects.drop(projects.tree_store(project), keep_folder=True)
    if was_lent or not stays:
        links.take_back(project)
    if not stays:
        redirect.take_back(project)
    elif was_lent:
        redirect.apply(project, replace=True)
    if mounts.at(str(project.view)) is None:
        with suppress(OSError):
            if not stays or sealed_options(project) != _USUAL_OPTIONS:
                os.unlink(project.view / READY)
        with suppress(OSError):  # In any container, this ends a mount on that folder.
            os.rmdir(project.view)
    with suppress(OSError):
        if os.listdir(state := state_path(project.root)) == [".gitignore"] and not stays:
            (state / ".gitignore").unlink()
            state.rmdir()


def remove_state(project: Project) -> None:
    """Delete the copy of the view and the state folder, unless a server still uses the project."""
    with exclusive_project_lock(project) as unused:
        if not unused:
            return
        projects.drop(projects.view_store(str(project.view)))
        state = state_path(project.root)
        if state.is_dir() and not any((state / name).exists() for name in _KEPT_BY_DISABLE):
            system.remove_tree(str(state))


def shared_options(plan: MountPlan) -> bytes:
    """What servers must agree on to share a copy. A container has the project elsewhere."""
    is_usual = plan.project is not None and plan.overlay == str(plan.project.overlay)
    return json.dumps([None if is_usual else plan.overlay, plan.options.read_only]).encode()


def sealed_options(project: Project) -> bytes | None:
    """The `shared_options` in the view's seal; None if it has none."""
    with suppress(OSError):
        return (project.view / READY).read_bytes().partition(b"\n")[2]
    return None


if __name__ == "__main__":
    if root := guardian.clean_up():
        take_back_if_unused(Project(Path(root)), _LOCK_TIMEOUT_SECONDS)
