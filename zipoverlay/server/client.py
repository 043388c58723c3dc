"""Finding, starting and stopping servers, from the process of a command."""

from __future__ import annotations

import os
import socket
import sys
import time
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.fuse import mounting
from zipoverlay.server import mounts
from zipoverlay.server.control import Channel, Message, log_path
from zipoverlay.server.plan import Options, Plan, check
from zipoverlay.server.server import Server
from zipoverlay.yarn.project import Project


class Attached(NamedTuple):
    channel: Channel
    #: Whether this call started the server.
    started: bool
    #: The plan with the options of the server, which may be another command's.
    plan: Plan


def attach(plan: Plan, wish: str) -> Attached:
    """Get a "lease" on, or "keep", the plan's mount. Starts a server if there is none."""
    _hold_standard_descriptors()
    deadline = time.monotonic() + mounts.TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        if channel := _connect(plan.mountpoint):
            try:
                state = _ask(channel, "describe")
                if state is not None:
                    _require_compatible(plan, state)
                    if _ask(channel, wish) is not None:
                        options = Options(**state["options"])
                        shared = plan._replace(options=options, overlay=state["options"]["overlay"])
                        return Attached(channel, started=False, plan=shared)
            except BaseException:
                channel.close()
                raise
            channel.close()
        elif claim := _claim(plan):
            return Attached(_start(plan, claim, wish), started=True, plan=plan)
        time.sleep(mounts.POLL_SECONDS)
    raise _stuck(plan.mountpoint)


def serve_here(plan: Plan, on_ready: Callable[[], None]) -> None:
    """Be the server, until a signal or `unmount`."""
    _hold_standard_descriptors()
    deadline = time.monotonic() + mounts.TIMEOUT_SECONDS
    while (claim := _claim(plan)) is None:
        if describe(plan.mountpoint) is not None:
            raise ZipOverlayError(
                f"{plan.mountpoint} is mounted already: run `zipoverlay unmount` first"
            )
        if time.monotonic() > deadline:
            raise _stuck(plan.mountpoint)
        time.sleep(mounts.POLL_SECONDS)
    Server(plan, claim, foreground=True).run(None, on_ready)


def describe(mountpoint: str) -> Message | None:
    """What the server of a mount says of itself; None if there is none that we may ask."""
    return _ask_once(mountpoint, "describe")


def unmount(mountpoint: str, *, force: bool) -> int:
    """Returns how many `run` commands still keep the mount up."""
    mount = mounts.at(mountpoint)
    state = _ask_once(mountpoint, "unmount", force=force)
    if state is not None:
        return int(state["runs"])
    if mount is not None:
        mounts.remove(mount.source)  # Another user's, which root may do.
    return 0


def require_uncovered(project: Project, listed: list[mounts.Mount]) -> None:
    """Raise if a plain mount lies on the project's cache, where no zip can then be opened."""
    cache = str(project.view.with_name("cache"))
    if any(mount.path == cache for mount in listed):
        raise ZipOverlayError(
            f"a plain mount covers the zips in {cache}: run `zipoverlay unmount` first"
        )


def _hold_standard_descriptors() -> None:
    """Keep our sockets off 0, 1 and 2 when the caller closed those. A command finds them closed."""
    if None in (sys.stdin, sys.stdout, sys.stderr):
        while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        os.close(fd)


def _connect(mountpoint: str) -> Channel | None:
    mount = mounts.at(mountpoint)
    return None if mount is None else Channel.connect(mount.source)


def _ask(channel: Channel, wish: str, **details: object) -> Message | None:
    """The server's state after the wish; None if it has unmounted."""
    channel.socket.settimeout(mounts.TIMEOUT_SECONDS)
    channel.send(do=wish, **details)
    while (answer := channel.receive()) is not None and "notice" in answer:
        warn(answer["notice"])
    channel.socket.settimeout(None)
    if answer is not None and "error" in answer:
        raise (mounting.NoFuseError if answer["no_fuse"] else ZipOverlayError)(answer["error"])
    return answer if answer is not None and answer["mounted"] else None


def _ask_once(mountpoint: str, wish: str, **details: object) -> Message | None:
    channel = _connect(mountpoint)
    if channel is None:
        return None
    try:
        return _ask(channel, wish, **details)
    finally:
        channel.close()


def _claim(plan: Plan) -> mounts.Claim | None:
    """The claim on a mount point that is fit to mount on; None while another process has it."""
    mounting.require_fuse()
    mounts.clear_dead(plan.mountpoint)
    claim = mounts.Claim.take(plan.mountpoint)
    if claim is None:
        return None
    try:
        listed = mounts.listed()
        if any(mount.path == plan.mountpoint for mount in listed):
            raise ZipOverlayError(
                f"{plan.mountpoint} is mounted by another user or with another runtime folder: "
                "run `zipoverlay unmount` as the user who mounted it"
            )
        if plan.project is not None:
            require_uncovered(plan.project, listed)
        check(plan)
    except BaseException:
        claim.release()
        raise
    return claim


def _require_compatible(plan: Plan, state: Message) -> None:
    differing = [
        f"--{name.replace('_', '-')}"
        for name, value in plan.options._asdict().items()
        if value and value != state["options"].get(name)
    ]
    if plan.cache != state["cache"]:
        differing.append("CACHE")
    if differing:
        raise ZipOverlayError(
            f"{plan.mountpoint} is mounted already, with a different {' and '.join(differing)}: "
            "run `zipoverlay unmount` first"
        )


def _start(plan: Plan, claim: mounts.Claim, wish: str) -> Channel:
    # A fork, not a new interpreter: everything that the server needs is imported already.
    ours, theirs = socket.socketpair()
    log = os.open(log_path(plan.mountpoint), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    if (child := os.fork()) == 0:
        try:
            os.setsid()
            if os.fork() == 0:
                ours.close()
                _become_server(plan, claim, Channel(theirs), log)
        finally:
            os._exit(0)
    theirs.close()
    os.close(log)
    os.close(claim.fd)
    os.waitpid(child, 0)
    channel = Channel(ours)
    if _ask(channel, wish) is None:
        raise ZipOverlayError(f"the server did not start: see {log_path(plan.mountpoint)}")
    return channel


def _become_server(plan: Plan, claim: mounts.Claim, starter: Channel, log: int) -> NoReturn:
    try:
        nothing = os.open(os.devnull, os.O_RDWR)
        for source, standard in ((nothing, 0), (nothing, 1), (log, 2)):
            os.dup2(source, standard)
        sys.stderr = sys.stderr or open(2, "w", errors="backslashreplace")  # noqa: SIM115
        # An inherited pipe would keep whoever reads the command's output waiting for the server.
        for fd in map(int, os.listdir("/proc/self/fd")):
            if fd > 2 and fd not in (claim.fd, starter.socket.fileno()):
                os.closerange(fd, fd + 1)
        Server(plan, claim, foreground=False).run(starter)
    except (ZipOverlayError, OSError) as error:
        starter.send(error=str(error), no_fuse=isinstance(error, mounting.NoFuseError))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
    finally:
        os._exit(0)


def _stuck(mountpoint: str) -> ZipOverlayError:
    return ZipOverlayError(
        f"the server of {mountpoint} does not answer: end that process, and try again"
    )
