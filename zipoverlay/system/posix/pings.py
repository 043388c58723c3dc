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
        try:
            self._listener.bind(self._path)
            self._listener.listen(128)
        except OSError:
            self._listener.close()
            raise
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
    """A connection to one server. After an `OSError` other than a timeout it is of no more use."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._late = False

    def ping(self, timeout: float) -> None:
        """Returns once the server has acted, or raises `TimeoutError`.

        It does not wait if `timeout` is 0, or while the server has yet to answer an earlier ping.
        """
        connection = self._connection
        with suppress(BlockingIOError):
            if self._late:
                self._receive(0)
        with suppress(BlockingIOError):  # A full socket holds pings enough.
            wait = timeout > 0 and not self._late
            connection.settimeout(0)
            connection.send(_WAIT if wait else _NUDGE)
            if wait:
                self._late = True
                self._receive(timeout)

    def _receive(self, timeout: float) -> None:
        self._connection.settimeout(timeout)
        if not self._connection.recv(1):
            raise ConnectionResetError
        self._late = False

    def close(self) -> None:
        self._connection.close()


def ping_clients(folder: str, skip: PingServer | None) -> list[PingClient]:
    """A connection to each live server in `folder`."""
    clients = []
    with suppress(FileNotFoundError):
        for name in os.listdir(folder):
            if name.endswith(_SUFFIX) and not (skip and name == skip.name):
                import socket

                connection = socket.socket(socket.AF_UNIX)
                connection.settimeout(0)
                if connection.connect_ex(f"{folder}/{name}"):
                    connection.close()
                else:
                    clients.append(PingClient(connection))
    return clients
