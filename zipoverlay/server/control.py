"""The control channel: lines of JSON, on a socket in the user's private runtime folder."""

from __future__ import annotations

import json
import os
import socket
import threading
from contextlib import suppress
from typing import Any

from zipoverlay.system import runtime_path

Message = dict[str, Any]

_LONGEST_LINE = 1 << 20


def address(source: str) -> str:
    return runtime_path(source) + ".control"


def remove_address(source: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(address(source))


def log_path(mountpoint: str) -> str:
    """Where a server in the background reports."""
    return runtime_path(mountpoint) + ".log"


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._lines = connection.makefile("rb")
        self._sending = threading.Lock()

    @classmethod
    def connect(cls, source: str) -> Channel | None:
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(address(source)):
            connection.close()
            return None
        return cls(connection)

    def send(self, **message: object) -> None:
        """Best effort: a peer that has gone, or does not read, must not hold up the sender."""
        try:
            with self._sending:
                self.socket.send(json.dumps(message).encode() + b"\n", socket.MSG_DONTWAIT)
        except OSError:
            return

    def receive(self) -> Message | None:
        """None once the peer has gone."""
        try:
            message = json.loads(self._lines.readline(_LONGEST_LINE))
        except (OSError, ValueError):
            return None
        return message if isinstance(message, dict) else None

    def hang_up(self) -> None:
        """Unlike `close`, safe while another thread receives."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._lines.close()
        self.socket.close()
