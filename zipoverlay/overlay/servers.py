"""How a writer has live servers read the journal, and waits until their back ends show it.

A server registers its control key as an empty file in the runtime folder, and a writer asks it to
"catch up" over the control channel. A server with another runtime folder is not asked: it hears
of the change from its watcher a moment later, and reads the journal before it changes anything.
"""

import os
import time
from contextlib import suppress

from zipoverlay import system
from zipoverlay.errors import warn
from zipoverlay.overlay.doorbell import SERVERS, new_token

_REQUEST = b'{"do": "catch up"}'
_TIMEOUT_SECONDS = 3
# Two servers may each hold, for a pending request, the kernel lock that the other's invalidation
# needs. Giving up is what ends that.
_SERVER_TIMEOUT_SECONDS = 0.2


class _Peer:
    """A connection to one server, which answers each request with one line, in order."""

    def __init__(self, connection: system.Connection) -> None:
        self.connection = connection
        self._unanswered = 0

    def catch_up(self, timeout: float) -> None:
        """Raises `TimeoutError`, or `ConnectionError` if the server has ended.

        It does not wait for a server that has yet to answer an earlier request.
        """
        with suppress(TimeoutError):
            while self._unanswered:
                self._receive(0)
        # Of two requests the second has not been started, so it stands for this one too.
        if self._unanswered < 2:
            self.connection.send(_REQUEST)
            self._unanswered += 1
        if self._unanswered == 1:
            self._receive(timeout)

    def _receive(self, timeout: float) -> None:
        if self.connection.receive(timeout) is None:
            raise ConnectionResetError
        self._unanswered -= 1


class Servers:
    """The servers of one overlay, other than the one that this tree belongs to."""

    def __init__(self, overlay: str, bells: memoryview) -> None:
        self._overlay = overlay
        self._bells = bells
        #: The doorbell's token when `_peers` were connected.
        self._token = -1
        self._peers: list[_Peer] = []
        #: In a server: its control key, and the file that registers it.
        self._own_key: str | None = None
        self._registration: str | None = None

    def any(self) -> bool:
        if self._token != self._bells[SERVERS]:
            self.disconnect()
            self._token = self._bells[SERVERS]
            self._peers = self._connect()
        return bool(self._peers)

    def tell(self) -> None:
        """A server does not wait here, on the thread that serves it, but in `wait`."""
        if not self.any():
            return
        if self._own_key is not None:
            self._ask(self._peers, 0)
        elif not self._ask(self._peers, _TIMEOUT_SECONDS):
            warn(
                f"a mount of {self._overlay} has not answered for {_TIMEOUT_SECONDS} seconds, and "
                "will show this change late: if it is stuck, run `zipoverlay unmount --force`"
            )

    def wait(self) -> None:
        """Until the other servers have caught up. Any thread may call this."""
        peers = self._connect()
        self._ask(peers, _SERVER_TIMEOUT_SECONDS)
        for peer in peers:
            peer.connection.close()

    def register(self, key: str) -> None:
        """Become a server, which answers "catch up" at the control key `key`, until `close`."""
        self._own_key = key
        with suppress(OSError):  # If this fails, its watcher remains.
            os.makedirs(folder := self._registry(), 0o700, exist_ok=True)
            # A server that is ending must not remove the file of its successor at the same key.
            with open(f"{folder}/{key}.{os.urandom(4).hex()}", "xb") as file:
                self._registration = file.name
        self._bells[SERVERS] = new_token()

    def disconnect(self) -> None:
        self._token = -1
        while self._peers:
            self._peers.pop().connection.close()

    def close(self) -> None:
        self.disconnect()
        if self._registration is not None:
            with suppress(OSError):
                os.unlink(self._registration)
            self._bells[SERVERS] = new_token()

    def _ask(self, peers: list[_Peer], timeout: float) -> bool:
        """False if time ran out."""
        deadline, in_time = time.monotonic() + timeout, True
        for peer in peers:
            try:
                peer.catch_up(max(0, deadline - time.monotonic()))
            except TimeoutError:
                in_time = False
            except ConnectionError:
                self._token = -1
        return in_time

    def _connect(self) -> list[_Peer]:
        """A killed server's file stays behind, but nothing listens at its key."""
        keys = set()
        with suppress(OSError):
            keys = {name.partition(".")[0] for name in os.listdir(self._registry())}
        connections = [system.connect(key) for key in keys if key != self._own_key]
        return [_Peer(each) for each in connections if each is not None]

    def _registry(self) -> str:
        return system.runtime_path(f"servers of {self._overlay}")
