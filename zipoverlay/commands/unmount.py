"""`unmount`: which mount is meant, and ending it."""

import os
from contextlib import suppress
from typing import NamedTuple

from zipoverlay.commands.project import clear_dead_mounts, find_project
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server import client, mounts
from zipoverlay.server.plan import is_within
from zipoverlay.yarn.project import locate, real_path


class Unmounted(NamedTuple):
    path: str
    #: Whether a server had it mounted.
    was_live: bool
    #: Whether a dead server's mount was cleared from it.
    was_dead: bool
    #: How many `run` commands keep the mount up for now.
    runs: int = 0


def unmount(mountpoint: str | None, *, force: bool) -> Unmounted:
    """End the mount on `mountpoint`, or else that of the project around the current folder."""
    path, cleared = _mounted_path(mountpoint)
    if mounts.at(path) is None:
        return Unmounted(path, was_live=False, was_dead=cleared)
    return Unmounted(path, was_live=True, was_dead=cleared, runs=client.unmount(path, force=force))


def _mounted_path(given: str | None) -> tuple[str, bool]:
    """The mount point that `unmount` means, and whether a dead mount was cleared from it."""
    start = given or "."
    real, listed = str(real_path(start)), mounts.listed()
    for mount in reversed(listed):
        if is_within(real, mount.path):
            first = next(each.path for each in listed if each.source == mount.source)
            return first, bool(mounts.clear_dead(first))
    if given is not None and not real.endswith(("/.yarn/view", "/.yarn/cache")):
        if not os.path.lexists(real):
            raise ZipOverlayError(f"{given} does not exist: name the folder that is mounted")
        if _is_cache_of_this_project(real):
            start = "."
        elif not os.path.isdir(f"{real}/.yarn"):
            return real, False
    cleared = bool(clear_dead_mounts(start))
    folder = os.path.realpath(locate(start) / ".yarn")
    # A plain mount on the project's own cache is the only other one that it can mean.
    if mounts.at(f"{folder}/view") is None and mounts.at(f"{folder}/cache") is not None:
        return f"{folder}/cache", cleared
    return f"{folder}/view", cleared


def _is_cache_of_this_project(folder: str) -> bool:
    with suppress(ZipOverlayError):
        return str(find_project().cache_folder()) == folder
    return False
