"""The control channel: lines of JSON between a server and its clients, the Yarn plugin included.

A client sends `{"do": REQUEST}`. The server answers with its state, which has `"mounted": true`;
with `{"mounted": false}` once it has ended; or with `{"error": TEXT}`. Before that it may send
`{"notice": TEXT}` for the user, and `{"busy": true}` to show that it is still at work.

A writer sends `{"do": "catch up"}`, and gets `{}` once programs see what it has committed.
"""

import hashlib
import json
import math
import os
import time
from contextlib import suppress
from typing import Any, Self

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.fuse import table
from zipoverlay.fuse.mounting import NoFuseError

Message = dict[str, Any]

#: Where a command of `run` finds its server.
SERVER = "ZIPOVERLAY_SERVER"
#: How long a process that should be running may stay silent.
TIMEOUT_SECONDS = 30
_LOOK_SECONDS = 0.5


class NoAnswerError(ZipOverlayError):
    """A server that is stopped, stuck, or killed and not yet gone."""

    def __init__(self, mountpoint: str, pid: int | None = None, state: str = "running") -> None:
        self.pid, self.has_ended = pid, state == "ended"
        which = f" (process {pid}{', stopped' if state == 'stopped' else ''})" if pid else ""
        super().__init__(
            f"the server of {mountpoint}{which} does not answer: run `zipoverlay unmount --force`"
        )


def key_of(mountpoint: str) -> str:
    """The Yarn plugin works this out in the same way."""
    subject = f"{system.mount_namespace()} {mountpoint}"
    return hashlib.sha256(os.fsencode(subject)).hexdigest()[:16]


def new_source(key: str) -> str:
    return f"{table.SUBTYPE}:{key}-{os.urandom(4).hex()}"


def key_in(source: str) -> str:
    return source.partition(":")[2].partition("-")[0]


def key_for(mountpoint: str, mount: table.Mount | None) -> str:
    """`mount` is what is mounted there, which may have come from another namespace."""
    return key_in(mount.source) if mount else key_of(mountpoint)


def log_path(mountpoint: str) -> str:
    """Where a server in the background reports."""
    return system.runtime_path(mountpoint) + ".log"


class Channel:
    def __init__(self, connection: system.Connection, mountpoint: str) -> None:
        self.connection = connection
        self._mountpoint = mountpoint
        #: Whether the server has said that it ends, as one that crashes does not.
        self.exited_cleanly = False
        #: When the answer to the open request is overdue. None if there is no such request.
        self._deadline: float | None = None
        self._told_pid: int | None = None

    @classmethod
    def connect(cls, mountpoint: str, mount: table.Mount | None) -> Self | None:
        connection = system.connect(key_for(mountpoint, mount))
        return None if connection is None else cls(connection, mountpoint)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.connection.close()

    def send(self, **message: object) -> None:
        self.connection.send(json.dumps(message).encode())

    def receive(self, timeout: float | None = None) -> Message | None:
        """None once the peer has gone. Raises `TimeoutError` after `timeout` seconds of silence."""
        try:
            message = json.loads(self.connection.receive(timeout) or b"")
        except ValueError:
            return None
        return message if isinstance(message, dict) else None

    def ask(
        self, request: str, *, within: float | None = None, **details: object
    ) -> Message | None:
        """The server's state after the request; None if it has ended.

        A server that is at work is waited for, unless the answer is needed `within` some seconds.
        """
        self.request(request, within=within, **details)
        return self.answer(is_patient=within is None)

    def request(self, request: str, *, within: float | None = None, **details: object) -> None:
        self._deadline = time.monotonic() + (within or TIMEOUT_SECONDS)
        self.send(do=request, **details)

    def answer(self, *, is_patient: bool = True) -> Message | None:
        """Passes notices on until the answer comes. Another thread may make the request later."""
        while (answer := self._receive_in_time()) is not None and "mounted" not in answer:
            if "error" in answer:
                raise (NoFuseError if answer.get("no_fuse") else ZipOverlayError)(answer["error"])
            if "notice" in answer:
                warn(answer["notice"])
            if is_patient and self._deadline is not None:
                self._deadline = time.monotonic() + TIMEOUT_SECONDS
        self._deadline, self._told_pid = None, answer.get("pid") if answer else None
        self.exited_cleanly = answer is not None and not answer["mounted"]
        return answer if answer is not None and answer["mounted"] else None

    def _receive_in_time(self) -> Message | None:
        # The peer is None in another container, and this process for a server that it has started.
        peer, state = self.connection.peer(), "running"
        pid = self._told_pid if peer == os.getpid() else peer
        while state == "running" and time.monotonic() < (self._deadline or math.inf):
            if pid and self._deadline:  # Before the wait: one that answers and ends is not stuck.
                state = system.process_state(pid)
            with suppress(TimeoutError):
                return self.receive(_LOOK_SECONDS)
        raise NoAnswerError(self._mountpoint, pid, state)
