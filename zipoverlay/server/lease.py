"""A `run` command's hold on its server."""

import time

from zipoverlay import system
from zipoverlay.errors import warn
from zipoverlay.server.control import TIMEOUT_SECONDS, Channel

_LOOK_SECONDS = 0.5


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
        #: Whether it goes on for others.
        self.stays = False

    def __enter__(self) -> None:
        self._listener = system.start_listener(self._listen)

    def __exit__(self, *exception: object) -> None:
        self._releasing, self._heard = True, time.monotonic()
        self._channel.send(do="release")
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
                self.stays = bool(message.get("mounted"))
                return
        self.was_lost = True
        if not self._releasing:
            warn("the mount has ended, and the command goes on without it")
