"""Finding, starting and stopping servers, from the process of a command."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from zipoverlay import __version__, system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.fuse.mounting import NoFuseError, require_fuse
from zipoverlay.server import control, mounts
from zipoverlay.server.choice import MOUNT_WORKS
from zipoverlay.server.control import TIMEOUT_SECONDS, Channel, Message, NoAnswerError
from zipoverlay.server.plan import MountPlan, shared_plan
from zipoverlay.yarn.project import Project

if TYPE_CHECKING:
    from zipoverlay.server.service import Service

T = TypeVar("T")

_POLL_SECONDS = 0.01
_FORCE_SECONDS = 2
PROMPT_SECONDS = 3

#: Called before a server is started, with the plan that it gets. Gives the service for that.
Prepare = Callable[[MountPlan], "type[Service]"]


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
        key = control.key_for(self.plan.mountpoint, mounts.serving(self.plan.mountpoint))
        return system.endpoint(key) if self.channel else None


class Lease:
    """A `run` command's hold on its server, for the length of a `with` block."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._is_released = False
        #: Whether the server goes on for others.
        self.stays = False
        #: Whether it went away without having been released.
        self.was_lost = False
        #: Whether it did not answer at the end, so that the project's files may not either.
        self.is_stuck = False

    def __enter__(self) -> None:
        self._listener = system.start_listener(self._listen)

    def __exit__(self, *exception: object) -> None:
        self._is_released = True
        self._channel.request("release")
        self._listener.join()

    def _listen(self) -> None:
        try:
            self.stays = self._channel.answer() is not None
            self.was_lost = not (self.stays or self._channel.exited_cleanly)
        except ZipOverlayError as error:
            self.is_stuck = isinstance(error, NoAnswerError)
            warn(str(error))
        if self.was_lost and not self._is_released:
            warn("the mount has ended, and the command goes on without it")


def attach(plan: MountPlan, request: str, prepare: Prepare, *, stay: bool = False) -> Attached:
    """Get a "lease" on the plan's view, "mount" it, or only "start" it. Starts a server if need be.

    With `stay`, that server is the one of an enabled project.
    """
    system.hold_standard_descriptors()
    start = partial(_start_server, prepare, request, stay)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        mount = mounts.serving(plan.mountpoint)
        if channel := Channel.connect(plan.mountpoint, mount):
            with ExitStack() as closing:
                closing.enter_context(channel)
                state = channel.ask("describe")
                if state is not None and (mount is None or state["source"] == mount.source):
                    if attached := _join(plan, request, channel, state):
                        closing.pop_all()
                        return attached
                    mount = None
        if mount is not None:
            if not mounts.clear_if_dead(mount) and mounts.serving(plan.mountpoint) == mount:
                return Attached(None, started=False, plan=plan)
        elif not channel and (attached := _with_a_backend(plan, start)):
            return attached
        time.sleep(_POLL_SECONDS)
    raise NoAnswerError(plan.mountpoint)


def serve_here(plan: MountPlan, prepare: Prepare, on_ready: Callable[[MountPlan], None]) -> None:
    """Be the server, until a signal or `unmount`."""
    from zipoverlay.server.server import Server

    def serve(plan: MountPlan) -> bool:
        return Server(plan, prepare(plan)).run(None, lambda: on_ready(plan))

    system.hold_standard_descriptors()
    if mount := mounts.serving(plan.mountpoint):
        mounts.clear_if_dead(mount)
    is_taken = ask(plan.mountpoint, "replace") or mounts.serving(plan.mountpoint)
    if is_taken or not _with_a_backend(plan, serve):
        raise ZipOverlayError(
            f"{plan.mountpoint} is mounted already: run `zipoverlay unmount` first"
        )


def describe(mountpoint: str, *, within: float | None = None) -> Message | None:
    """What the server of a mount point says of itself; None if there is none that we may ask."""
    return ask(mountpoint, "describe", within=within)


def ask(mountpoint: str, request: str, *, within: float | None = None) -> Message | None:
    """One request, on a connection of its own. None if there is no server that we may ask."""
    if (channel := Channel.connect(mountpoint, mounts.serving(mountpoint))) is None:
        return None
    with channel:
        return channel.ask(request, within=within)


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
        is_ours = channel is not None or control.key_in(mount.source) == control.key_of(mountpoint)
        mounts.remove(mount.source, abort=is_ours and (force or channel is not None))
    return None if channel is None and mount is None else 0


def require_uncovered(project: Project) -> None:
    """Raise if a plain mount lies on the project's cache, where no zip can then be opened."""
    if mounts.at(cache := str(project.view.with_name("cache"))):
        raise ZipOverlayError(
            f"a plain mount covers the zips in {cache}: run `zipoverlay unmount` first"
        )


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
    variables = {name: value for name, value in os.environ.items() if name.startswith("ZIPOVERLAY")}
    answer = channel.ask(request, environment=variables if state["idle"] else None)
    return Attached(channel, started=False, plan=shared) if answer else None


def _matches_plan(plan: MountPlan, state: Message) -> bool:
    """Whether the server is what we would start."""
    options = plan.served_options._asdict()
    if plan.backend.may_fall_back:
        options["backend"] = state["backend"]
    return bool(state["mountpoint"] == plan.mountpoint and state["options"] == options)


def _with_a_backend(plan: MountPlan, start: Callable[[MountPlan], T]) -> T:
    """Try FUSE, then the copy. Seccomp or AppArmor may forbid a mount, so only trying tells."""
    if plan.project is not None:
        require_uncovered(plan.project)
    if (wanted := plan.backend).name != "copy":
        try:
            require_fuse()
            return start(plan._replace(backend=MOUNT_WORKS) if wanted.name == "auto" else plan)
        except NoFuseError as refusal:
            if plan.cache == plan.mountpoint:
                raise
            plan = plan._replace(backend=wanted.after(refusal))
    return start(plan)


def _start_server(prepare: Prepare, request: str, stay: bool, plan: MountPlan) -> Attached | None:
    """None if another server is starting or ending there."""
    from zipoverlay.server.server import serve_starter

    service = prepare(plan)
    with mounts.claim(control.key_of(plan.mountpoint)) as is_free:
        if not is_free:
            return None
    log = control.log_path(plan.mountpoint)
    with ExitStack() as closing:
        connection = system.start_detached(serve_starter, (plan, service), log)
        channel = closing.enter_context(Channel(connection, plan.mountpoint))
        if channel.ask(request, stay=stay) is not None:
            closing.pop_all()
            return Attached(channel, started=True, plan=plan)
    if not channel.exited_cleanly:
        raise ZipOverlayError(f"the server did not start: see {log}")
    return None
