"""Finding, starting and stopping servers, from the process of a command."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from zipoverlay import __version__, system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse.mounting import NoFuseError, require_fuse
from zipoverlay.server import leftovers, mounts, recovery
from zipoverlay.server.choice import MOUNT_WORKS, fall_back
from zipoverlay.server.control import (
    TIMEOUT_SECONDS,
    Channel,
    Message,
    NoAnswerError,
    is_of_first_release,
    key_for,
    key_in,
    key_of,
    log_path,
)
from zipoverlay.server.lease import ask_to_go, can_borrow
from zipoverlay.server.plan import Plan, shared_plan
from zipoverlay.yarn.project import Project

_POLL_SECONDS = 0.01
_FORCE_SECONDS = 2
PROMPT_SECONDS = 3

#: Called before a server is started, with the plan that it gets.
Prepare = Callable[[Plan], None]


class Attached(NamedTuple):
    #: None for a mount whose server is out of reach, which can only be borrowed.
    channel: Channel | None
    #: Whether this call started the server.
    started: bool
    #: The plan with the options of the server, which may be another command's.
    plan: Plan

    @property
    def endpoint(self) -> str | None:
        """Where other programs reach the server."""
        place = self.plan.mountpoint
        return system.endpoint(key_for(place, mounts.at(place))) if self.channel else None


def attach(plan: Plan, wish: str, prepare: Prepare) -> Attached:
    """Get a "lease" on the plan's view, "keep" it, or have it "linger".

    Starts a server if there is none.
    """
    system.hold_standard_descriptors()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        mount = mounts.at(plan.mountpoint)
        if channel := Channel.connect(plan.mountpoint, mount):
            try:
                state = channel.ask("describe")
                if state is not None and (mount is None or state["source"] == mount.source):
                    if attached := _join(plan, wish, channel, state):
                        return attached
                    mount = None
            except BaseException:
                channel.connection.close()
                raise
            channel.connection.close()
        if mount is not None:
            if _is_to_borrow(plan, wish, mount):
                return Attached(None, started=False, plan=plan)
        elif not channel and (attached := _with_a_backend(plan, prepare, _starter(wish))):
            return attached
        time.sleep(_POLL_SECONDS)
    raise NoAnswerError(plan.mountpoint)


def serve_here(plan: Plan, prepare: Prepare, on_ready: Callable[[Plan], None]) -> None:
    """Be the server, until a signal or `unmount`."""
    from zipoverlay.server.server import Server

    def serve(plan: Plan) -> Attached | None:
        served = Server(plan, foreground=True).run(None, lambda: on_ready(plan))
        return Attached(None, started=True, plan=plan) if served else None

    system.hold_standard_descriptors()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        if mount := mounts.at(plan.mountpoint):
            recovery.clear_if_dead(mount.source)
        if _ask_once(plan.mountpoint, "give way") or mounts.at(plan.mountpoint):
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


def describe_promptly(root: Path) -> Message | None:
    """For a command that must answer whatever state the server is in. Raises if that hangs."""
    recovery.recover(root, within=PROMPT_SECONDS)
    return describe(recovery.view_of(root), within=PROMPT_SECONDS)


def is_in_use(project: Project) -> bool:
    """Whether any server shows the project's view, in whatever container and for whatever user."""
    with leftovers.alone(project) as unused:
        return not unused or mounts.at(str(project.view)) is not None


def end_if_idle(mountpoint: str) -> None:
    _ask_once(mountpoint, "give way")


def unmount(mountpoint: str, *, force: bool) -> int | None:
    """Returns how many commands still keep the mount up; None if nothing was mounted.

    With `force`, a server that does not end at once is killed. That loses nothing: every write that
    it has acknowledged is on disk.
    """
    mount = mounts.at(mountpoint)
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


def _ask_once(mountpoint: str, wish: str, *, within: float | None = None) -> Message | None:
    channel = Channel.connect(mountpoint, mounts.at(mountpoint))
    if channel is None:
        return None
    with channel:
        return channel.ask(wish, within=within)


def _join(plan: Plan, wish: str, channel: Channel, state: Message) -> Attached | None:
    """None if the server has ended, or has given way to one with our plan."""
    if state["idle"] and not _is_just_ours(plan, state) and channel.ask("give way") is None:
        return None
    shared = shared_plan(plan, state)
    return Attached(channel, started=False, plan=shared) if channel.ask(wish) else None


def _is_just_ours(plan: Plan, state: Message) -> bool:
    """Whether the server is what we would start."""
    backend = state["backend"] if plan.backend.name == "auto" else plan.backend.name
    options = plan.options._replace(overlay=plan.overlay, backend=backend)._asdict()
    ours = {"version": __version__, "mountpoint": plan.mountpoint, "options": options}
    return all(state[name] == value for name, value in ours.items())


def _is_to_borrow(plan: Plan, wish: str, mount: mounts.Mount) -> bool:
    """For a mount whose server is out of reach. False once it is out of the way."""
    if recovery.clear_if_dead(mount.source) or mounts.at(plan.mountpoint) != mount:
        return False
    if is_of_first_release(mount.source):
        raise ZipOverlayError(
            f"{plan.mountpoint} was mounted by zipoverlay 0.1: run `zipoverlay unmount` first"
        )
    if plan.project is not None:
        if wish != "keep" and not plan.explicit and can_borrow(plan.project):
            return True
        if ask_to_go(mount):
            return False
    raise ZipOverlayError(
        f"{plan.mountpoint} is mounted by another user or in another container: "
        "run `zipoverlay unmount` as the user who mounted it"
    )


def _with_a_backend(
    plan: Plan, prepare: Prepare, start: Callable[[Plan], Attached | None]
) -> Attached | None:
    """Capabilities, seccomp and AppArmor each have a say, so only a mount tells if one works."""
    if plan.project is not None:
        require_uncovered(plan.project, mounts.listed())
    wanted = plan.backend
    if wanted.name != "copy":
        try:
            require_fuse()
            prepare(
                mounted := plan._replace(backend=MOUNT_WORKS) if wanted.name == "auto" else plan
            )
            return start(mounted)
        except NoFuseError as refusal:
            if wanted.name == "fuse" or plan.cache == plan.mountpoint:
                raise
            plan = plan._replace(backend=fall_back(refusal))
    prepare(plan)
    return start(plan)


def _starter(wish: str) -> Callable[[Plan], Attached | None]:
    def start(plan: Plan) -> Attached | None:
        """None if another server is starting or ending there."""
        from zipoverlay.server.server import serve_starter

        with mounts.claim(key_of(plan.mountpoint)) as is_free:
            if not is_free:
                return None
        log = log_path(plan.mountpoint)
        channel = Channel(system.start_detached(serve_starter, plan, log), plan.mountpoint)
        try:
            if channel.ask(wish) is not None:
                return Attached(channel, started=True, plan=plan)
            if not channel.heard_farewell:
                raise ZipOverlayError(f"the server did not start: see {log}")
        except BaseException:
            channel.connection.close()
            raise
        channel.connection.close()
        return None

    return start
