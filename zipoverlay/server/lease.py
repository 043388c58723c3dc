"""A `run` command's hold on its server."""

from collections.abc import Callable

from zipoverlay.server import mounts
from zipoverlay.server.control import Channel
from zipoverlay.system.posix.foreground import start_listener


class Lease:
    """Keeps a mount up for the length of a `with` block, and passes on what its server reports."""

    def __init__(self, channel: Channel, report: Callable[[str], None]) -> None:
        self._channel = channel
        self._report = report
        self._releasing = False

    def __enter__(self) -> None:
        self._listener = start_listener(self._listen)

    def __exit__(self, *exception: object) -> None:
        self._releasing = True
        self._channel.send(do="release")
        self._listener.join(mounts.TIMEOUT_SECONDS)

    def _listen(self) -> None:
        while (message := self._channel.receive()) is not None:
            if "notice" not in message:
                return
            self._report(message["notice"])
        if not self._releasing:
            self._report("the mount has ended, and the command goes on with stock Yarn")
