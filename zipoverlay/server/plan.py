"""What to mount, where and how, checked before anything is."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server.choice import Choice, wanted_backend
from zipoverlay.view.backend import Site
from zipoverlay.yarn.preferences import Preferences, read_preferences
from zipoverlay.yarn.project import Project

if TYPE_CHECKING:
    from zipoverlay.remote.address import Remote


class Options(NamedTuple):
    """What the user's flags ask for. A running server is shared unless it differs in these."""

    overlay: str | None = None
    read_only: bool = False
    allow_other: bool = False
    #: A layout's name. None leaves it to `package.json`, and "" asks for none.
    node_modules: str | None = None
    #: Without its secrets, because a server tells its options to whoever asks.
    remote: str | None = None
    allow_unverified: bool = False
    backend: str | None = None


class MountPlan(NamedTuple):
    """Every path is absolute, with no symlink in it."""

    #: For a project this is `.yarn/view`, which names its server also if nothing lies there.
    mountpoint: str
    overlay: str
    #: With the defaults of the environment and of `package.json` filled in.
    options: Options
    #: The options that flags have set. A default only counts for starting a server.
    explicit: frozenset[str]
    #: `auto` until a server is started or joined.
    backend: Choice
    #: The folder of zips, for a plain mount.
    cache: str | None = None
    project: Project | None = None
    remote: Remote | None = None

    @property
    def served_options(self) -> Options:
        """The options as a server tells them: with the overlay and the back end that it uses."""
        return self.options._replace(overlay=self.overlay, backend=self.backend.name)

    @property
    def site(self) -> Site:
        if self.project is not None and (self.project.has_tree or self.options.node_modules):
            return Site(str(self.project.root), is_project=True, in_place=True)
        return Site(self.mountpoint, is_project=self.project is not None)


def project_plan(project: Project, options: Options, remote: Remote | None = None) -> MountPlan:
    options = options._replace(
        remote=str(remote) if remote else None,
        allow_unverified=remote is not None and remote.allow_unverified,
    )
    defaults = read_preferences(project.root)
    if project.has_tree:
        # Yarn's own `node_modules` is there for every program, so one command cannot change it.
        if options.read_only or options.overlay not in (None, str(project.overlay)):
            flag = "--read-only" if options.read_only else "--overlay"
            raise ZipOverlayError(f"{flag} needs Plug'n'Play, and nodeLinker is {project.linker}")
        options = options._replace(node_modules=None, overlay=None)
        defaults = defaults._replace(node_modules=None)
    plan = _plan(str(project.view), str(project.overlay), options, defaults)
    if plan.options.node_modules and plan.backend.may_fall_back and project.is_yarn_3():
        # Each install ends with an rmdir of node_modules. Yarn 4 allows for EBUSY there.
        copy = Choice("copy", "Yarn 3 cannot install while node_modules is a mount point")
        plan = plan._replace(backend=copy, options=plan.options._replace(backend=copy.name))
    return plan._replace(project=project, remote=remote)


def plain_plan(cache: str, mountpoint: str, options: Options) -> MountPlan:
    for name in ("node_modules", "remote", "allow_unverified"):
        if getattr(options, name):
            raise ZipOverlayError(f"{_flag(name)} needs a Yarn project: leave out the MOUNTPOINT")
    sibling = os.path.realpath(os.path.join(os.path.dirname(os.path.abspath(cache)), "overlay"))
    plan = _plan(os.path.realpath(mountpoint), sibling, options, Preferences())
    return plan._replace(cache=os.path.realpath(cache))


def _plan(mountpoint: str, usual_overlay: str, given: Options, defaults: Preferences) -> MountPlan:
    explicit = frozenset(
        name for name, value in given._asdict().items() if value not in (None, False, "auto")
    )
    layout = defaults.node_modules if given.node_modules is None else given.node_modules
    backend = wanted_backend(given.backend, defaults)
    options = given._replace(node_modules=layout or None, backend=backend.name)
    return MountPlan(mountpoint, given.overlay or usual_overlay, options, explicit, backend)


def shared_plan(plan: MountPlan, state: Mapping[str, Any]) -> MountPlan:
    """The plan of the server that describes itself as `state`. Raises if ours cannot share it."""
    theirs = Options(*map(state["options"].get, Options._fields))
    differing = [
        _flag(name)
        for name in Options._fields
        if name in plan.explicit and getattr(plan.options, name) != getattr(theirs, name)
    ]
    if plan.cache != state["cache"]:
        differing.append("CACHE")
    if differing:
        raise ZipOverlayError(
            f"{plan.mountpoint} is mounted already, with a different {' and '.join(differing)}: "
            "run `zipoverlay unmount` first"
        )
    backend = Choice(state["backend"], state["reason"])
    return plan._replace(overlay=str(theirs.overlay), options=theirs, backend=backend)


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def check(plan: MountPlan) -> None:
    """Raise for whatever would make the mount useless, or make its server wait for itself."""
    mountpoint, cache = plan.mountpoint, plan.cache
    if is_within(plan.overlay, mountpoint) or is_within(mountpoint, plan.overlay):
        raise ZipOverlayError(
            f"the overlay {plan.overlay} and the mount point {mountpoint} overlap: "
            "name another overlay with --overlay"
        )
    runtime = system.runtime_folder()
    if is_within(runtime, mountpoint):
        raise ZipOverlayError(f"a mount on {mountpoint} would hide {runtime}: mount elsewhere")
    if cache is not None and not os.path.isdir(cache):
        raise ZipOverlayError(f"{cache} is not a folder: name the folder that holds the zips")
    if cache is not None and cache != mountpoint and is_within(cache, mountpoint):
        raise ZipOverlayError(f"{mountpoint} holds the zips' folder: mount somewhere else")
    if os.path.islink(mountpoint) or (os.path.exists(mountpoint) and not os.path.isdir(mountpoint)):
        raise ZipOverlayError(f"cannot mount on {mountpoint}, which is no folder: move it away")
    if not plan.options.read_only:
        _require_writable(plan.overlay)
    for folder in filter(None, (cache, plan.overlay)):
        if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK):
            raise ZipOverlayError(f"cannot read {folder}: give yourself access to it")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _require_writable(overlay: str) -> None:
    nearest = overlay
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest) or not os.access(nearest, os.W_OK | os.X_OK):
        raise ZipOverlayError(
            f"cannot write to the overlay {overlay}: make {nearest} a folder that you can write "
            "to, or pass --overlay DIR or --read-only"
        )
