"""Finding, starting and stopping servers, from the process of a command."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from zipoverlay import __version__, system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse.mounting import NoFuseError, require_fuse
from zipoverlay.server import mounts
from zipoverlay.server.choice import MOUNT_WORKS, fall_back
from zipoverlay.server.control import (
    SETTINGS,
    TIMEOUT_SECONDS,
    Channel,
    Message,
    NoAnswerError,
    key_for,
    key_in,
    key_of,
    log_path,
)
from zipoverlay.server.plan import MountPlan, shared_plan
from zipoverlay.yarn.project import Project

if TYPE_CHECKING:
    from zipoverlay.server.service import Service

_POLL_SECONDS = 0.01
_FORCE_SECONDS = 2
PROMPT_SECONDS = 3

#: Called before a server is started, with the plan that it gets. Gives the service for that.
Prepare = Callable[[MountPlan], "type[Service]"]
_Start = Callable[[MountPlan, "type[Service]"], "Attached | None"]


class Attached(NamedTuple):
    #: None for a mount whose server is out of reach: another user's, or another container's.
    channel: Channel | None
    #: Whether this call started the server.
    started: bool
    #: The plan with the options of the server, which may be another command's.
    plan: MountPlan

    @property
    def endpoint(self) -> str | None:
        """Where other programs reach the server."""
        place = self.plan.mountpoint
        return system.endpoint(key_for(place, mounts.serving(place))) if self.channel else None


def attach(plan: MountPlan, request: str, prepare: Prepare, *, stay: bool = False) -> Attached:
    """Get a "lease" on the plan's view, "mount" it, or only "start" it. Starts a server if need be.

    With `stay`, that server is the one of an enabled project.
    """
    system.hold_standard_descriptors()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        mount = mounts.serving(plan.mountpoint)
        if channel := Channel.connect(plan.mountpoint, mount):
            try:
                state = channel.ask("describe")
                if state is not None and (mount is None or state["source"] == mount.source):
                    if attached := _join(plan, request, channel, state):
                        return attached
                    mount = None
            except BaseException:
                channel.connection.close()
                raise
            channel.connection.close()
        if mount is not None:
            if not mounts.clear_if_dead(mount.source) and mounts.serving(plan.mountpoint) == mount:
                return Attached(None, started=False, plan=plan)
        elif not channel and (attached := _with_a_backend(plan, prepare, _starter(request, stay))):
            return attached
        time.sleep(_POLL_SECONDS)
    raise NoAnswerError(plan.mountpoint)


def serve_here(plan: MountPlan, prepare: Prepare, on_ready: Callable[[MountPlan], None]) -> None:
    """Be the server, until a signal or `unmount`."""
    from zipoverlay.server.server import Server

    def serve(plan: MountPlan, service: type[Service]) -> Attached | None:
        served = Server(plan, service).run(None, lambda: on_ready(plan))
        return Attached(None, started=True, plan=plan) if served else None

    system.hold_standard_descriptors()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        if mount := mounts.serving(plan.mountpoint):
            mounts.clear_if_dead(mount.source)
        if _ask_once(plan.mountpoint, "replace") or mounts.serving(plan.mountpoint):
            raise ZipOverlayError(
                f"{plan.mountpoint} is mounted already: run `zipoverlay unmount` first"
            )
        if _with_a_backend(plan, prepare, serve):
            return
        time.sleep(_POLL_SECONDS)
    raise NoAnswerError(plan.mountpoint)


def describe(mountpoint: str, *, within: float | None = None) -> Message | None:
    """What the server of a mount point says of itself; None if there is none that we may ask."""
    return _ask_once(mountpoint, "describe", within=within)


def sync(mountpoint: str) -> Message | None:
    """Have the server, if there is one, show the project as it is now."""
    return _ask_once(mountpoint, "sync")


def unmount(mountpoint: str, *, force: bool) -> int | None:
    """Returns how many commands still keep the mount up; None if nothing was mounted.

    With `force`, a server that does not end at once is killed. That loses nothing: every write that
    it has acknowledged is on disk.
    """
    mount = mounts.serving(mountpoint)
    channel = Channel.connect(mountpoint, mount)
    if channel is not None:
        try:
            with channel:
                state = channel.ask(
                    "unmount", within=_FORCE_SECONDS if force else None, force=force
                )
            if state is not None:
                return max(1, int(state["runs"]))
        except NoAnswerError as error:
            if not (force or error.has_ended):
                raise
            if error.pid is not None:
                system.kill_process(error.pid)
    if mount is not None:
        # Its server is out of reach, or gone. One in another container must keep its own mount.
        is_ours = channel is not None or key_in(mount.source) == key_of(mountpoint)
        mounts.remove(mount.source, abort=is_ours and (force or channel is not None))
    return None if channel is None and mount is None else 0


def require_uncovered(project: Project, listed: list[mounts.Mount]) -> None:
    """Raise if a plain mount lies on the project's cache, where no zip can then be opened."""
    cache = str(project.view.with_name("cache"))
    if any(mount.path == cache for mount in listed):
        raise ZipOverlayError(
            f"a plain mount covers the zips in {cache}: run `zipoverlay unmount` first"
        )


def _ask_once(mountpoint: str, request: str, *, within: float | None = None) -> Message | None:
    channel = Channel.connect(mountpoint, mounts.serving(mountpoint))
    if channel is None:
        return None
    with channel:
        return channel.ask(request, within=within)


def _join(plan: MountPlan, request: str, channel: Channel, state: Message) -> Attached | None:
    """None if the server has ended, or has made way for one with our plan."""
    linker = plan.project and plan.project.linker
    if state["version"] != __version__ or state["linker"] != linker:
        if state["kept"] or state["runs"]:
            raise ZipOverlayError(
                f"{plan.mountpoint} is mounted by zipoverlay {state['version']}, or for another "
                "linker: run `zipoverlay unmount` first"
            )
        channel.ask("unmount")
        return None
    if request == "start":  # That client only needs the view, with whatever options it has.
        shared = shared_plan(plan._replace(explicit=frozenset()), state)
        return Attached(channel, False, shared) if channel.ask(request) else None
    if state["idle"] and not _matches_plan(plan, state) and channel.ask("replace") is None:
        return None
    shared = shared_plan(plan, state)
    environment = {name: os.environ.get(name) for name in SETTINGS} if state["idle"] else None
    answer = channel.ask(request, environment=environment)
    return Attached(channel, started=False, plan=shared) if answer else None


def _matches_plan(plan: MountPlan, state: Message) -> bool:
    """Whether the server is what we would start."""
    backend = state["backend"] if plan.backend.name == "auto" else plan.backend.name
    options = plan.options._replace(overlay=plan.overlay, backend=backend)._asdict()
    return bool(state["mountpoint"] == plan.mountpoint and state["options"] == options)


def _with_a_backend(plan: MountPlan, prepare: Prepare, start: _Start) -> Attached | None:
    """Try FUSE, then the copy. Seccomp or AppArmor may forbid a mount, so only trying tells."""
    if plan.project is not None:
        require_uncovered(plan.project, mounts.listed())
    wanted = plan.backend
    if wanted.name != "copy":
        try:
            require_fuse()
            mounted = plan._replace(backend=MOUNT_WORKS) if wanted.name == "auto" else plan
            return start(mounted, prepare(mounted))
        except NoFuseError as refusal:
            if wanted.name == "fuse" or plan.cache == plan.mountpoint:
                raise
            plan = plan._replace(backend=fall_back(refusal))
    return start(plan, prepare(plan))


def _starter(request: str, stay: bool) -> _Start:
    def start(plan: MountPlan, service: type[Service]) -> Attached | None:
        """None if another server is starting or ending there."""
        from zipoverlay.server.server import serve_starter

        with mounts.claim(key_of(plan.mountpoint)) as is_free:
            if not is_free:
                return None
        log = log_path(plan.mountpoint)
        connection = system.start_detached(serve_starter, (plan, service), log)
        channel = Channel(connection, plan.mountpoint)
        try:
            if channel.ask(request, stay=stay) is not None:
                return Attached(channel, started=True, plan=plan)
            if not channel.exited_cleanly:
                raise ZipOverlayError(f"the server did not start: see {log}")
        except BaseException:
            channel.connection.close()
            raise
        channel.connection.close()
        return None

    return start
