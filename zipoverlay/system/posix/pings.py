"""Asking the servers of this user and machine to do one fixed thing, and waiting until they have.

A server listens on a socket in a folder. A client sends one byte, and the server answers `_WAIT`.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import socket

_WAIT, _NUDGE = b"w", b"n"
_SUFFIX = ".server"


class PingServer:
    def __init__(self, folder: str, action: Callable[[], None]) -> None:
        """`action` runs for each ping, on a thread of its own for each client."""
        import socket

        self.name = f"{os.urandom(4).hex()}{_SUFFIX}"
        self._path = f"{folder}/{self.name}"
        self._action = action
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self._path)
        self._listener.listen(128)
        threading.Thread(target=self._accept, name="writers", daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            os.unlink(self._path)
        with suppress(OSError):
            self._listener.shutdown(2)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._answer, args=[connection], daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            while request := connection.recv(4096):
                self._action()
                if _WAIT in request:
                    connection.send(_WAIT)


class PingClient:
    """A connection to one server. After an `OSError` it is of no more use."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def nudge(self) -> None:
        """Ping without waiting. The connection must have no timeout."""
        with suppress(BlockingIOError):  # It has pings enough to read.
            self._connection.send(_NUDGE)

    def ping(self) -> None:
        """Returns once the server has acted. Raises `TimeoutError` if that takes too long."""
        self._connection.send(_WAIT)
        if not self._connection.recv(1):
            raise ConnectionResetError

    def close(self) -> None:
        self._connection.close()


def ping_clients(folder: str, timeout: float, skip: PingServer | None) -> list[PingClient]:
    """A connection to each live server in `folder`."""
    clients = []
    with suppress(FileNotFoundError):
        for name in os.listdir(folder):
            if name.endswith(_SUFFIX) and not (skip and name == skip.name):
                import socket

                connection = socket.socket(socket.AF_UNIX)
                connection.settimeout(timeout)
                if connection.connect_ex(f"{folder}/{name}"):
                    connection.close()
                else:
                    clients.append(PingClient(connection))
    return clients
