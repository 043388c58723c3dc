"""`unmount`: which mount is meant, and ending it."""

import os
from contextlib import suppress
from pathlib import Path

from zipoverlay.commands.project import find_project
from zipoverlay.commands.wording import counted, near
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError
from zipoverlay.project import locks, recovery
from zipoverlay.server import client, mounts
from zipoverlay.server.control import NoAnswerError
from zipoverlay.server.plan import is_within
from zipoverlay.yarn.project import Project, locate, real_path, real_view

# With `force`, a server that takes longer than this to describe itself counts as alive.
_PROBE_SECONDS = 0.5
_VIEW, _CACHE = (os.path.join(os.sep, ".yarn", name) for name in ("view", "cache"))


def unmount(mountpoint: str | None, *, force: bool) -> str | None:
    """End the mount on `mountpoint`, or else the current project's. Returns any remark on that."""
    path, root = _find(mountpoint)
    mount, was_dead = mounts.serving(path), False
    if mount is not None and mounts.is_bind_mount(mount):
        mounts.detach(mount)
        return None
    if mount is not None:
        try:
            was_dead = mounts.clear_if_dead(mount, within=_PROBE_SECONDS if force else None)
        except NoAnswerError:
            if not force:
                raise
    runs = client.unmount(path, force=force)
    if root is not None and path == str(real_view(root)) and Project(root).has_tree:
        path = str(root / "node_modules")  # The view only names a tree's server.
    if root is not None and not runs:
        was_dead |= recovery.recover(root, after_end=runs is not None or was_dead)
        if runs is None and locks.is_served(Project(root)):
            raise ZipOverlayError(
                f"{path} is in use by another user or in another container: unmount it there"
            )
    if root is None and runs is None and (left := projects.view_store(path)):
        projects.drop(left, keep_folder=True)  # The copy of a plain mount whose server was killed.
        was_dead = True
    if runs:
        until = f"{counted(runs, 'running command')} {'ends' if runs == 1 else 'end'}"
        return f"{near(path)} stays until {until}: pass --force to unmount now"
    return f"{near(path)} is {'unmounted' if was_dead else 'not mounted'}" if runs is None else None


def _find(given: str | None) -> tuple[str, Path | None]:
    """The mount point that `unmount` means, and the root of its project if it has one."""
    if (mount := _mount_around(given or ".")) is not None:
        owner = os.path.dirname(os.path.dirname(mount.path))
        if os.path.basename(mount.path) == "node_modules" and not mounts.is_bind_mount(mount):
            with suppress(ZipOverlayError):
                view = str(real_view(root := locate(os.path.dirname(mount.path))))
                if (served := mounts.serving(view)) and served.source == mount.source:
                    return view, root
        return mount.path, Path(owner) if mount.path.endswith(_VIEW) else None
    start = given or "."
    real = str(real_path(start))
    if given is not None and not real.endswith((_VIEW, _CACHE)):
        if not os.path.lexists(real):
            raise ZipOverlayError(f"{given} does not exist: name the folder that is mounted")
        if _is_cache_of_this_project(real):
            start = "."
        elif not os.path.isdir(os.path.join(real, ".yarn")):
            return real, None
    root = _locate(start)
    view = str(real_view(root))
    # A plain mount on the project's own cache is the only other one that it can mean.
    cache = os.path.join(os.path.dirname(view), "cache")
    return cache if mounts.serving(view) is None and mounts.at(cache) else view, root


def _locate(start: str) -> Path:
    """A checkout or `rm -rf` may have taken the package.json from under a mount."""
    try:
        return locate(start)
    except ZipOverlayError:
        origin = real_path(start)
        for folder in (origin, *origin.parents):
            with suppress(OSError):
                if "view" in os.listdir(folder / ".yarn"):
                    return folder
        raise


def _mount_around(path: str) -> mounts.Mount | None:
    """Looks at no name inside a mount, whose server may be stopped."""
    listed, parts = mounts.listed(), Path(path).parts
    for count in range(len(parts) + 1):
        folder = real_path(Path(*parts[: max(count - 1, 0)]))
        real = os.path.normpath(folder.joinpath(*parts[count - 1 : count]))
        around = [mount for mount in listed if is_within(real, mount.path)]
        if around and ".." not in parts[count:]:
            return around[-1]
    real = str(real_path(path))
    return None if real == os.path.abspath(path) else _mount_around(real)


def _is_cache_of_this_project(folder: str) -> bool:
    with suppress(ZipOverlayError):
        return str(find_project().cache_folder()) == folder
    return False
