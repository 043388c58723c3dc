"""A `run` command's hold on the view, through its server or without reaching it."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.server import mounts
from zipoverlay.server.control import TIMEOUT_SECONDS, Channel
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.redirection import READY, is_redirected

_LOOK_SECONDS = 0.5
# A server that looked for borrowers just before we came has ended by then.
_SETTLE_SECONDS = 0.3
_GO_SECONDS, _GO_LOOK_SECONDS = 4, 0.02


class Lease:
    """Keeps a server up for the length of a `with` block, and passes on what it reports."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._releasing = False
        self._heard = 0.0
        #: Whether the server went away without having been released.
        self.was_lost = False
        #: Whether it did not answer at the end, so that the project's files may not either.
        self.is_stuck = False

    def __enter__(self) -> None:
        self._listener = system.start_listener(self._listen)

    def __exit__(self, *exception: object) -> None:
        self._releasing, self._heard = True, time.monotonic()
        self._channel.send_wish("release", take_in=True)
        pid = self._channel.server_pid
        while True:
            # Before the wait: a server that answers and then ends is not stuck.
            stuck = pid and system.process_state(pid) != "running"
            self._listener.join(_LOOK_SECONDS)
            if not self._listener.is_alive():
                return
            if stuck or time.monotonic() - self._heard > TIMEOUT_SECONDS:
                warn("the server does not answer, and is left: run `zipoverlay unmount --force`")
                self.is_stuck = True
                return

    def _listen(self) -> None:
        while (message := self._channel.receive()) is not None:
            self._heard = time.monotonic()
            if problem := message.get("notice") or message.get("error"):
                warn(problem)
            if "mounted" in message or "error" in message:
                return
        self.was_lost = True
        if not self._releasing:
            warn("the mount has ended, and the command goes on with stock Yarn")


@contextmanager
def keep_copy(project: Project) -> Iterator[None]:
    """Keep `gc` from a copy that a command works in, also if the command outlives its server."""
    with ExitStack() as held:
        with suppress(OSError):
            if lock := system.lock(os.path.realpath(project.view), shared=True):
                held.enter_context(lock)
        yield


def is_copy_in_use(project: Project) -> bool:
    """For a copy that has no server, and so can gain no new `run`."""
    view = os.path.realpath(project.view)
    if (lock := system.lock(view)) is None:
        return True
    lock.release()
    return system.is_worked_in(view)


@contextmanager
def borrow(project: Project) -> Iterator[None]:
    """Keep up a mount whose server is out of reach, such as a host's in its container."""
    from zipoverlay.fuse.borrowing import Wish, wishing

    if mount := mounts.at(str(project.view)):
        with wishing(mount, Wish.STAY):
            time.sleep(_SETTLE_SECONDS)
            if can_borrow(project):
                yield
                return
    raise ZipOverlayError(f"the mount on {project.view} has just ended: try again")


def ask_to_go(mount: mounts.Mount) -> bool:
    """Have a server that is out of reach end its mount. False if it does not: it is in use."""
    from zipoverlay.fuse.borrowing import Wish, wishing

    deadline = time.monotonic() + _GO_SECONDS
    with wishing(mount, Wish.GO):
        while mount in mounts.listed():
            if time.monotonic() > deadline:
                return False
            time.sleep(_GO_LOOK_SECONDS)
    return True


def can_borrow(project: Project) -> bool:
    """Whether Node, started by this process, would use the view that is mounted."""
    try:
        redirected = all(is_redirected(file.read_bytes()) for file in project.pnp_files)
    except OSError:
        return False
    return redirected and os.path.exists(project.view / READY)
