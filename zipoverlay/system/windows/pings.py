"""Asking this user's servers to do one fixed thing. Each has an empty file that names its pipe."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from zipoverlay.system.windows.pipes import Pipe, PipeServer, address, open_pipe

_WAIT, _NUDGE = b"w", b"n"
_SUFFIX = ".server"


class PingServer:
    def __init__(self, folder: str, action: Callable[[], None]) -> None:
        self._server = PipeServer()
        self.name = self._server.name + _SUFFIX
        self._path = os.path.join(folder, self.name)
        self._action = action
        threading.Thread(target=self._accept, name="writers", daemon=True).start()
        with suppress(FileNotFoundError):
            open(self._path, "xb").close()

    def close(self) -> None:
        with suppress(OSError):
            os.unlink(self._path)
        self._server.close()

    def _accept(self) -> None:
        while pipe := self._server.accept():
            threading.Thread(target=self._answer, args=[pipe], daemon=True).start()

    def _answer(self, pipe: Pipe) -> None:
        with closing(pipe), suppress(OSError):
            while request := pipe.read(None):
                self._action()
                if _WAIT in request:
                    pipe.write(_WAIT)


class PingClient:
    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._late = False

    def ping(self, timeout: float) -> None:
        if self._late:
            with suppress(TimeoutError):
                self._receive(0)
        wait = timeout > 0 and not self._late
        if not self._pipe.write(_WAIT if wait else _NUDGE):
            raise BrokenPipeError
        if wait:
            self._late = True
            self._receive(timeout)

    def close(self) -> None:
        self._pipe.close()

    def _receive(self, timeout: float) -> None:
        if not self._pipe.read(timeout):
            raise ConnectionResetError
        self._late = False


def ping_clients(folder: str, skip: PingServer | None) -> list[PingClient]:
    try:
        names = {name for name in os.listdir(folder) if name.endswith(_SUFFIX)}
    except FileNotFoundError:
        return []
    others = names - {skip.name} if skip else names
    pipes = (open_pipe(address(name.removesuffix(_SUFFIX))) for name in others)
    return [PingClient(pipe) for pipe in pipes if pipe]
