"""Connections between the processes of one user, found by a short key."""

import errno
import os
import select
import socket
import struct
import sys
import threading
from contextlib import suppress

from zipoverlay.system.portable import LineReader
from zipoverlay.system.runtime import runtime_folder

_BACKLOG = 128
_CREDENTIALS = struct.Struct("=iII")  # pid, uid, gid
_MACOS_SOL_LOCAL, _MACOS_LOCAL_PEERPID = 0, 2


class Connection(LineReader):
    """Lines in both directions. Any thread may send, and one at a time may receive."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)  # macOS's `send` waits even with MSG_DONTWAIT.
        self._socket = connected
        self._sending = threading.Lock()

    def send(self, line: bytes) -> None:
        """Best effort: a peer that has gone, or does not read, must not hold up the sender."""
        with suppress(OSError), self._sending:
            self._socket.send(line + b"\n")

    def peer(self) -> int | None:
        """The process at the other end, unless it is in another container or, on macOS, gone."""
        if sys.platform == "darwin":
            try:
                return self._socket.getsockopt(_MACOS_SOL_LOCAL, _MACOS_LOCAL_PEERPID)
            except OSError:  # ENOTCONN, or EINVAL after `hang_up`.
                return None
        return _credentials(self._socket)[0] or None

    def hang_up(self) -> None:
        """Unlike `close`, safe while another thread receives."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()

    def _read(self, timeout: float | None) -> bytes:
        if self._socket.fileno() >= 0 and not _readable([self._socket], timeout):
            raise TimeoutError
        try:
            return self._socket.recv(1 << 16)
        except OSError:
            return b""


class Listener:
    """Takes the connections to a key. Its maker holds a lock that keeps rivals from the key.

    On Linux it also has an abstract socket, outside the file tree, which no tmp cleaner deletes.
    """

    def __init__(self, key: str) -> None:
        """Raises `FileExistsError` if a process with another runtime folder listens there."""
        self._key = key
        self._stop, self._stopping = socket.socketpair()
        self._abstract = self._listen_abstract() if sys.platform == "linux" else []
        remove_endpoint(key)
        self._named = _listen(endpoint(key))

    def accept(self) -> Connection | None:
        """None once the listener is closed."""
        while True:
            ready = _readable([self._stop, self._named, *self._abstract], None)
            if self._stop in ready:
                for each in (self._stop, self._named, *self._abstract):
                    each.close()
                return None
            with suppress(OSError):
                accepted = ready[0].accept()[0]
                if ready[0] is self._named:
                    return Connection(accepted)
                if _credentials(accepted)[1] == os.geteuid():
                    self._restore_path()
                    return Connection(accepted)
                accepted.close()

    def close(self) -> None:
        remove_endpoint(self._key)
        for each in self._abstract:
            each.shutdown(socket.SHUT_RDWR)
        self._stopping.close()

    def _listen_abstract(self) -> list[socket.socket]:
        try:
            return [_listen(_abstract_name(self._key))]
        except OSError as error:
            if error.errno == errno.EADDRINUSE and (rival := _connect(_abstract_name(self._key))):
                rival.close()
                raise FileExistsError from None
            return []  # Anyone can take such a name, and the path serves without it.

    def _restore_path(self) -> None:
        with suppress(Exception):
            if not os.path.exists(endpoint(self._key)):
                old, self._named = self._named, _listen(endpoint(self._key))
                old.close()


def endpoint(key: str) -> str:
    """Where other programs reach the listener of `key`."""
    return f"{runtime_folder()}/{key}.sock"


def remove_endpoint(key: str) -> None:
    with suppress(OSError):
        os.unlink(endpoint(key))


def connect(key: str) -> Connection | None:
    """None if no process of this user listens there."""
    connected = _connect(endpoint(key))
    if connected is None and sys.platform == "linux":
        connected = _connect(_abstract_name(key))
    return None if connected is None else Connection(connected)


def _abstract_name(key: str) -> str:
    return f"\0zipoverlay-{os.geteuid()}-{key}"


def _listen(address: str) -> socket.socket:
    listening = socket.socket(socket.AF_UNIX)
    try:
        listening.bind(address)
        listening.listen(_BACKLOG)
    except OSError:
        listening.close()
        raise
    return listening


def _connect(address: str) -> socket.socket | None:
    connected = socket.socket(socket.AF_UNIX)
    connected.setblocking(False)  # A stopped listener's queue fills up, and then this would wait.
    is_public = address.startswith("\0")
    if connected.connect_ex(address) or (is_public and _credentials(connected)[1] != os.geteuid()):
        connected.close()
        return None
    return connected


def _credentials(connected: socket.socket) -> tuple[int, ...]:
    found = connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return _CREDENTIALS.unpack(found)


def _readable(sockets: list[socket.socket], timeout: float | None) -> list[socket.socket]:
    poller = select.poll()
    for each in sockets:
        poller.register(each, select.POLLIN)
    ready = {fd for fd, _ in poller.poll(None if timeout is None else timeout * 1000)}
    return [each for each in sockets if each.fileno() in ready]
