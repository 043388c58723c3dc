"""The hook through which a writer tells live servers to read the journal, and waits for them.

A server listens on a socket beside the journal. A writer sends one byte. For `_WAIT`, the server
answers once the kernel has dropped whatever the changes made stale.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from zipoverlay.overlay.journal import SERVERS, Journal

if TYPE_CHECKING:
    import socket

_WAIT, _NUDGE = b"w", b"n"
_SUFFIX = ".server"
_TIMEOUT_SECONDS = 10
# Two servers may each hold, for a pending request, the kernel lock that the other's invalidation
# needs. Giving up is what ends that.
_SERVER_TIMEOUT_SECONDS = 0.2


class Servers:
    """The servers of one overlay, other than this process."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._epoch = 0
        self._connections: list[socket.socket] = []
        self._own_name = ""
        self._listener: socket.socket | None = None

    def any(self) -> bool:
        if self._epoch != self._journal.counters[SERVERS]:
            self._connect()
        return bool(self._connections)

    def tell(self) -> None:
        """A server does not wait here, on the thread that serves it, but in `wait`."""
        wait = self._listener is None
        for connection in self._connections:
            try:
                connection.send(_WAIT if wait else _NUDGE)
                if wait and not connection.recv(1):
                    self._epoch = -1
            except BlockingIOError:
                pass
            except OSError:
                self._epoch = -1

    def wait(self) -> None:
        """Until the other servers have caught up. Any thread may call this."""
        for connection in self._dial(_SERVER_TIMEOUT_SECONDS):
            with connection, suppress(OSError):
                connection.send(_WAIT)
                connection.recv(1)

    def listen(self, catch_up: Callable[[], None]) -> None:
        """Become a server. `catch_up` runs on a thread of its own for each writer."""
        import socket

        self._own_name = f"{os.urandom(4).hex()}{_SUFFIX}"
        self._listener = listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"{self._journal.folder}/{self._own_name}")
        listener.listen(128)
        self._journal.announce_servers()

        def answer(connection: socket.socket) -> None:
            with connection, suppress(OSError):
                while request := connection.recv(4096):
                    catch_up()
                    if _WAIT in request:
                        connection.send(_WAIT)

        def accept() -> None:
            with suppress(OSError):
                while True:
                    threading.Thread(target=answer, args=listener.accept()[:1], daemon=True).start()

        threading.Thread(target=accept, name="writers", daemon=True).start()

    def disconnect(self) -> None:
        self._epoch = -1
        while self._connections:
            self._connections.pop().close()

    def close(self) -> None:
        self.disconnect()
        if self._listener is not None:
            with suppress(OSError):
                os.unlink(f"{self._journal.folder}/{self._own_name}")
                self._listener.shutdown(2)
            self._listener.close()
            self._journal.announce_servers()

    def _connect(self) -> None:
        self.disconnect()
        self._epoch = self._journal.counters[SERVERS]
        self._connections = self._dial(0 if self._listener else _TIMEOUT_SECONDS)

    def _dial(self, timeout: float) -> list[socket.socket]:
        import socket

        connections = []
        with suppress(FileNotFoundError):
            for name in os.listdir(self._journal.folder):
                if name.endswith(_SUFFIX) and name != self._own_name:
                    connection = socket.socket(socket.AF_UNIX)
                    connection.settimeout(timeout)
                    if connection.connect_ex(f"{self._journal.folder}/{name}"):
                        connection.close()
                    else:
                        connections.append(connection)
        return connections
