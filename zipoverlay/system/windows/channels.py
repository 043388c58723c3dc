"""Connections between one user's processes. A file in the runtime folder names a key's pipe."""

from __future__ import annotations

import os
import threading
from contextlib import suppress

from zipoverlay.system.portable import LineReader
from zipoverlay.system.windows.atomic import atomic_replace
from zipoverlay.system.windows.entries import remove_file
from zipoverlay.system.windows.files import open_for_reading
from zipoverlay.system.windows.pipes import Pipe, PipeServer, address, open_pipe
from zipoverlay.system.windows.runtime import runtime_folder


class Connection:
    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._lines = LineReader(pipe.read)
        self._sending = threading.Lock()

    def send(self, line: bytes) -> None:
        with self._sending:
            self._pipe.write(line + b"\n")

    def receive(self, timeout: float | None = None) -> bytes | None:
        return self._lines.next(timeout)

    def peer(self) -> int | None:
        return self._pipe.peer

    def close(self) -> None:
        self._pipe.close()

    hang_up = close


class Listener:
    def __init__(self, key: str) -> None:
        self._key = key
        self._server = PipeServer()
        with atomic_replace(_pointer(key)) as file:
            file.write(address(self._server.name).encode())

    def accept(self) -> Connection | None:
        pipe = self._server.accept()
        return None if pipe is None else Connection(pipe)

    def close(self) -> None:
        remove_endpoint(self._key)
        self._server.close()


def endpoint(key: str) -> str:
    """Empty if nobody listens."""
    try:
        with open(open_for_reading(_pointer(key)), "rb") as file:
            return file.read().decode("ascii", "ignore")
    except OSError:
        return ""


def remove_endpoint(key: str) -> None:
    with suppress(OSError):
        remove_file(_pointer(key))


def connect(key: str) -> Connection | None:
    path = endpoint(key)
    pipe = open_pipe(path) if path.startswith(address("")) else None
    return None if pipe is None else Connection(pipe)


def _pointer(key: str) -> str:
    return os.path.join(runtime_folder(), f"{key}.pipe")
