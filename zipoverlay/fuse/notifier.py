"""Telling the kernel what it must no longer believe, in each mount of a view."""

import os
import threading
from collections import OrderedDict
from contextlib import suppress
from typing import NamedTuple

from zipoverlay.fuse import protocol
from zipoverlay.view import ROOT

_FLUSH_SECONDS = 5
_ALL_PAGES, _NO_PAGES = (protocol.INVAL_INODE_OUT.pack(offset, 0) for offset in (0, -1))

#: A notification's code, its node, and the rest of its body.
_Message = tuple[int, int, bytes]


class Connection(NamedTuple):
    mountpoint: str
    #: The id of the folder that the mount shows, and that its kernel calls `ROOT`.
    top: int


class Notifier:
    """Sends from its own thread. Only a thread that no kernel lock waits for may send `now`."""

    def __init__(self) -> None:
        #: The live mounts, by their descriptor.
        self.connections: dict[int, Connection] = {}
        self._changed = threading.Condition()
        self._queue: OrderedDict[_Message, None] = OrderedDict()
        self._sending = False
        threading.Thread(target=self._drain, name="notifier", daemon=True).start()

    def entry(self, parent: int, name: bytes, *, expire: bool = False, now: bool = False) -> None:
        """A directory's entry, and so its listing, has changed. This takes the directory's lock.

        To `expire` the entry of a directory that is there spares a working directory in it. Any
        other entry must go, or its file is never forgotten.
        """
        body = protocol.INVAL_ENTRY_OUT.pack(len(name), protocol.EXPIRE_ONLY if expire else 0)
        self._put((protocol.NOTIFY_INVAL_ENTRY, parent, body + name + b"\0"), now)
        self.content(parent, now=now)

    def content(self, node: int, *, now: bool = False) -> None:
        """For a file, waits for the pages being read or written. For a directory, for nothing."""
        self._put((protocol.NOTIFY_INVAL_INODE, node, _ALL_PAGES), now)

    def attributes(self, node: int, *, now: bool = False) -> None:
        self._put((protocol.NOTIFY_INVAL_INODE, node, _NO_PAGES), now)

    def flush(self, timeout: float = _FLUSH_SECONDS) -> bool:
        """Wait until every queued message has taken effect. False if time ran out."""
        with self._changed:
            return self._changed.wait_for(lambda: not (self._queue or self._sending), timeout)

    def _put(self, message: _Message, now: bool) -> None:
        if now:
            self._send(*message)
            return
        with self._changed:
            # A repeat moves to the end, so that it still follows whatever it was meant to follow.
            self._queue[message] = None
            self._queue.move_to_end(message)
            self._changed.notify_all()

    def _drain(self) -> None:
        while True:
            with self._changed:
                self._sending = False
                if not self._queue:
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._queue)
                message, _ = self._queue.popitem(last=False)
                self._sending = True
            self._send(*message)

    def _send(self, code: int, node: int, rest: bytes) -> None:
        """Each mount gets it, since one that does not know the node ignores it."""
        for fd, (_, top) in self.connections.copy().items():
            if node == top or node != ROOT:
                body = protocol.NODE.pack(ROOT if node == top else node) + rest
                header = protocol.OUT_HEADER.pack(protocol.OUT_HEADER.size + len(body), code, 0)
                with suppress(OSError):  # The kernel had nothing of it cached.
                    os.write(fd, header + body)
