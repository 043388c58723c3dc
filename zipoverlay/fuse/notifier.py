"""Telling the kernel what it must no longer believe."""

import os
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterable
from contextlib import suppress

from zipoverlay.fuse import protocol


class Notifier:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._changed = threading.Condition()
        #: Each unsent message, with the directory that it will have to lock, or 0.
        self._queue: OrderedDict[bytes, int] = OrderedDict()
        #: The same by directory, the message that is being sent included.
        self._locking: Counter[int] = Counter()
        self._thread: threading.Thread | None = None

    def entry(self, parent: int, name: bytes) -> None:
        """A directory's entry, and so its listing, has changed."""
        # Expiring an entry, unlike dropping it, spares a working directory that is still valid.
        body = protocol.INVAL_ENTRY_OUT.pack(parent, len(name), protocol.EXPIRE_ONLY)
        self._put(protocol.NOTIFY_INVAL_ENTRY, body + name + b"\0", parent)
        self.content(parent)

    def content(self, node: int) -> None:
        self._put(protocol.NOTIFY_INVAL_INODE, protocol.INVAL_INODE_OUT.pack(node, 0, 0))

    def attributes(self, node: int) -> None:
        self._put(protocol.NOTIFY_INVAL_INODE, protocol.INVAL_INODE_OUT.pack(node, -1, 0))

    def would_wait_for(self, nodes: Iterable[int]) -> bool:
        """Whether a request that has these directories locked holds up an unsent message."""
        with self._changed:
            return any(node in self._locking for node in nodes)

    def flush(self, timeout: float) -> None:
        """Wait until every message has taken effect."""
        with self._changed:
            self._changed.wait_for(lambda: not self._locking, timeout)

    def _put(self, code: int, body: bytes, locks: int = 0) -> None:
        message = protocol.OUT_HEADER.pack(protocol.OUT_HEADER.size + len(body), code, 0) + body
        with self._changed:
            # A repeat moves to the end, so that it still follows whatever it was meant to follow.
            if self._queue.pop(message, None) is None:
                self._locking[locks] += 1
            self._queue[message] = locks
            self._changed.notify_all()
            if self._thread is None:
                self._thread = threading.Thread(target=self._send, name="notifier", daemon=True)
                self._thread.start()

    def _send(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
                message, locks = self._queue.popitem(last=False)
            with suppress(OSError):  # The kernel had nothing of it cached.
                os.write(self._fd, message)
            with self._changed:
                self._locking[locks] -= 1
                if not self._locking[locks]:
                    del self._locking[locks]
                if not self._locking:
                    self._changed.notify_all()
