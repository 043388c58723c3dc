"""Telling the kernel what it must no longer believe."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from zipoverlay.fuse import protocol


def entry_message(parent: int, name: bytes, *, expire_only: bool = False) -> bytes:
    """Takes the directory's lock. `expire_only` keeps the entry of a directory that is there.

    That spares a working directory in it. Any other entry must go, or its file is never forgotten.
    """
    body = protocol.INVAL_ENTRY_OUT.pack(
        parent, len(name), protocol.EXPIRE_ONLY if expire_only else 0
    )
    return _message(protocol.NOTIFY_INVAL_ENTRY, body + name + b"\0")


def content_message(node: int) -> bytes:
    """For a file, waits for pages that are being read or written. For a directory, for nothing."""
    return _message(protocol.NOTIFY_INVAL_INODE, protocol.INVAL_INODE_OUT.pack(node, 0, 0))


def attributes_message(node: int) -> bytes:
    return _message(protocol.NOTIFY_INVAL_INODE, protocol.INVAL_INODE_OUT.pack(node, -1, 0))


class Notifier:
    def __init__(self, notify: Callable[[bytes], None]) -> None:
        self._notify = notify
        self._changed = threading.Condition()
        self._queue: OrderedDict[bytes, None] = OrderedDict()
        self._sending = False
        self._thread: threading.Thread | None = None

    def entry(self, parent: int, name: bytes, *, expire_only: bool = False) -> None:
        """A directory's entry, and so its listing, has changed."""
        self._put(entry_message(parent, name, expire_only=expire_only))
        self.content(parent)

    def content(self, node: int) -> None:
        self._put(content_message(node))

    def attributes(self, node: int) -> None:
        self._put(attributes_message(node))

    def send(self, message: bytes) -> None:
        """On this thread, which must not be one that the kernel's locks are waiting for."""
        self._notify(message)

    def flush(self, timeout: float) -> None:
        """Wait until every queued message has taken effect."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._queue or self._sending), timeout)

    def _put(self, message: bytes) -> None:
        with self._changed:
            # A repeat moves to the end, so that it still follows whatever it was meant to follow.
            self._queue[message] = None
            self._queue.move_to_end(message)
            self._changed.notify_all()
            if self._thread is None:
                self._thread = threading.Thread(target=self._drain, name="notifier", daemon=True)
                self._thread.start()

    def _drain(self) -> None:
        while True:
            with self._changed:
                self._sending = False
                if not self._queue:
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._queue)
                message, _ = self._queue.popitem(last=False)
                self._sending = True
            self.send(message)


def _message(code: int, body: bytes) -> bytes:
    return protocol.OUT_HEADER.pack(protocol.OUT_HEADER.size + len(body), code, 0) + body
