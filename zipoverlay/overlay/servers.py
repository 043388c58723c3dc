"""How a writer tells live servers to read the journal, and waits for them.

A server answers once its back end has dropped whatever the changes made stale.
"""

from collections.abc import Callable
from contextlib import closing, suppress

from zipoverlay.overlay.journal import SERVERS, Journal
from zipoverlay.system import PingClient, PingServer, ping_clients

_TIMEOUT_SECONDS = 10
# Two servers may each hold, for a pending request, the kernel lock that the other's invalidation
# needs. Giving up is what ends that.
_SERVER_TIMEOUT_SECONDS = 0.2


class Servers:
    """The servers of one overlay, other than this process."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._epoch = 0
        self._clients: list[PingClient] = []
        self._own: PingServer | None = None

    def any(self) -> bool:
        if self._epoch != self._journal.counters[SERVERS]:
            self.disconnect()
            self._epoch = self._journal.counters[SERVERS]
            timeout = 0 if self._own else _TIMEOUT_SECONDS
            self._clients = ping_clients(self._journal.folder, timeout, self._own)
        return bool(self._clients)

    def tell(self) -> None:
        """A server does not wait here, on the thread that serves it, but in `wait`."""
        for client in self._clients if self.any() else ():
            try:
                client.nudge() if self._own else client.ping()
            except OSError:
                self._epoch = -1

    def wait(self) -> None:
        """Until the other servers have caught up. Any thread may call this."""
        for client in ping_clients(self._journal.folder, _SERVER_TIMEOUT_SECONDS, self._own):
            with closing(client), suppress(OSError):
                client.ping()

    def listen(self, catch_up: Callable[[], None]) -> None:
        """Become a server. `catch_up` runs on a thread of its own for each writer."""
        self._own = PingServer(self._journal.folder, catch_up)
        self._journal.announce_servers()

    def disconnect(self) -> None:
        self._epoch = -1
        while self._clients:
            self._clients.pop().close()

    def close(self) -> None:
        self.disconnect()
        if self._own is not None:
            self._own.close()
            self._journal.announce_servers()
