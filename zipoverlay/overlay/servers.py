"""How a writer has live servers read the journal, and waits until their back ends show it.

A server registers its control key as an empty file in the doorbell's folder, and a writer asks it
to "catch up" over the control channel. A server with another runtime folder is not asked: it hears
of the change from its watcher a moment later, and reads the journal before it changes anything.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

from zipoverlay import system
from zipoverlay.errors import warn
from zipoverlay.overlay.doorbell import SERVERS, Doorbell

_REQUEST = b'{"do": "catch up"}'
_SUFFIX = ".server"
_TIMEOUT_SECONDS = 3
# Two servers may each hold, for a pending request, the kernel lock that the other's invalidation
# needs. Giving up is what ends that.
_SERVER_TIMEOUT_SECONDS = 0.2


class Servers:
    """The servers of one overlay, other than the one that this tree belongs to."""

    def __init__(self, overlay: str, doorbell: Doorbell) -> None:
        self._overlay = overlay
        self._doorbell = doorbell
        #: The doorbell's token when `_peers` were connected.
        self._token = 0
        self._peers: list[_Peer] = []
        #: In a server: its control key, and the file that registers it.
        self._own_key: str | None = None
        self._registration: str | None = None

    def any(self) -> bool:
        if self._token != self._doorbell.tokens[SERVERS]:
            self._disconnect()
            self._token = self._doorbell.tokens[SERVERS]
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
            peer.close()

    def register(self, key: str) -> None:
        """Become a server, which answers "catch up" at the control key `key`, until `close`."""
        self._own_key = key
        if self._doorbell.folder is not None:
            # A server that is ending must not remove the file of its successor at the same key.
            path = f"{self._doorbell.folder}/{key}.{os.urandom(4).hex()}{_SUFFIX}"
            with suppress(OSError), open(path, "xb"):  # If that fails, its watcher remains.
                self._registration = path
        self._doorbell.tokens[SERVERS] = self._doorbell.next_token()

    def after_fork(self) -> None:
        self._disconnect()

    def close(self) -> None:
        self._disconnect()
        if self._registration is not None:
            with suppress(OSError):
                os.unlink(self._registration)
            self._doorbell.tokens[SERVERS] = self._doorbell.next_token()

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
        names: list[str] = []
        if self._doorbell.folder is not None:
            with suppress(FileNotFoundError):
                names = os.listdir(self._doorbell.folder)
        keys = {name.partition(".")[0] for name in names if name.endswith(_SUFFIX)}
        connections = [system.connect(key) for key in keys if key != self._own_key]
        return [_Peer(each) for each in connections if each is not None]

    def _disconnect(self) -> None:
        self._token = -1
        while self._peers:
            self._peers.pop().close()


class _Peer:
    """A connection to one server, which answers each request with one line, in order."""

    def __init__(self, connection: system.Connection) -> None:
        self._connection = connection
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
            self._connection.send(_REQUEST)
            self._unanswered += 1
        if self._unanswered == 1:
            self._receive(timeout)

    def close(self) -> None:
        self._connection.close()

    def _receive(self, timeout: float) -> None:
        if self._connection.receive(timeout) is None:
            raise ConnectionResetError
        self._unanswered -= 1
