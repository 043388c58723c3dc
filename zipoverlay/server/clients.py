"""A server's connections: each has a thread, which hands its requests to the main one."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.errors import printable
from zipoverlay.server.control import Channel, Message

_BUSY_SECONDS = 1
# A tool that probes a damaged zip meets the same error hundreds of times.
_REPEAT_SECONDS = 30


class Request(NamedTuple):
    channel: Channel
    #: `{"do": "leave"}` stands for a closed connection.
    message: Message
    answered: threading.Event

    def answer(self, **fields: object) -> None:
        self.channel.send(**fields)
        self.answered.set()


class Clients:
    def __init__(
        self,
        mountpoint: str,
        submit: Callable[[Request], None],
        describe: Callable[[], Message],
        catch_up: Callable[[], None],
    ) -> None:
        """`describe` and `catch_up` are answered at once, however busy the main thread is."""
        #: Those that keep the server up.
        self.leases: set[Channel] = set()
        #: The one whose request is being carried out.
        self.asking: Channel | None = None
        self._mountpoint = mountpoint
        self._submit = submit
        self._describe = describe
        self._catch_up = catch_up
        self._connected: set[Channel] = set()
        self._dismissed = False
        self._reported: dict[str, float] = {}

    def accept(self, listener: system.Listener) -> None:
        def accept() -> None:
            while (connection := listener.accept()) is not None:
                self.add(Channel(connection, self._mountpoint))

        threading.Thread(target=accept, name="control", daemon=True).start()

    def add(self, channel: Channel, unanswered: Request | None = None) -> None:
        self._connected.add(channel)
        threading.Thread(target=self._listen, args=(channel, unanswered), daemon=True).start()

    def report(self, message: str, details: str) -> None:
        """To the log, and to the terminal of every client that is waiting or has a lease."""
        now = time.monotonic()
        if now - self._reported.get(message, -_REPEAT_SECONDS) < _REPEAT_SECONDS:
            return
        self._reported = {m: t for m, t in self._reported.items() if now - t < _REPEAT_SECONDS}
        self._reported[message] = now
        with suppress(OSError):
            sys.stderr.write(f"zipoverlay: {printable(message)}\n{details}")
            sys.stderr.flush()
        for channel in filter(None, {*self.leases, self.asking}):
            channel.send(notice=message)

    def dismiss(self) -> None:
        """Hang up on every client. One whose request came too late starts a new server."""
        self._dismissed = True
        for channel in list(self._connected):
            if channel not in self.leases:
                channel.send(mounted=False)
            channel.connection.hang_up()

    def _listen(self, channel: Channel, request: Request | None) -> None:
        with channel:
            while not self._dismissed:
                while request and not request.answered.wait(_BUSY_SECONDS) and not self._dismissed:
                    channel.send(busy=True)
                if (message := channel.receive()) is None:
                    break
                if message.get("do") == "describe":
                    channel.send(**self._describe())
                elif message.get("do") == "catch up":
                    self._catch_up()
                    channel.send()
                else:
                    self._submit(request := Request(channel, message, threading.Event()))
            self._connected.discard(channel)
        self._submit(Request(channel, {"do": "leave"}, threading.Event()))
