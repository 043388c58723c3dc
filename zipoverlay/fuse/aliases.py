"""Showing a change that came through one alias of a directory in the others, before the reply.

Invalidating an entry needs the lock of its directory, while the request that waits for it holds the
lock of another alias. Two such requests would wait for each other. So once a directory with aliases
changes, the kernel may no longer cache *new* answers about it. Only the names that it had cached
before need invalidating, once each, and busy writers soon have nothing to wait for.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from zipoverlay.fuse.nodes import Nodes
from zipoverlay.fuse.notifier import Notifier, attributes_message, content_message, entry_message
from zipoverlay.fuse.places import DirectoryNode
from zipoverlay.overlay.index import Directory
from zipoverlay.vfs.control import Pending

# Only a cycle of locks through a third program takes this long, and the reply is what breaks it.
_TIMEOUT_SECONDS = 0.25


class Aliases:
    def __init__(self, nodes: Nodes, notifier: Notifier) -> None:
        self._nodes = nodes
        self._notifier = notifier
        self._lock = threading.Lock()
        #: The directories whose lock some reply is waiting for.
        self._wanted: Counter[int] = Counter()

    def attributes_changed(self, directory: Directory, through: int) -> None:
        for alias in self._nodes.aliases[directory]:
            if alias.id != through:
                self._notifier.send(attributes_message(alias.id))

    def entries_changed(
        self, entries: Sequence[tuple[DirectoryNode, bytes]], reply: Callable[[], bytes]
    ) -> bytes:
        """Returns the reply, or raises it as `Pending` if it must wait for invalidations."""
        stale: list[tuple[int, bytes]] = []
        for parent, name in entries:
            directory = parent.directory
            assert directory is not None
            stale += self._nodes.appeared(directory, name)
            aliases = self._nodes.aliases[directory]
            for alias in aliases if len(aliases) > 1 else ():
                if alias.cached is None:
                    made_up = alias.folder.entries if alias.folder else ()
                    own = (each for node, each in entries if node.directory is directory)
                    alias.cached = {*directory.names(), *made_up, *(alias.misses or ()), *own}
                if alias is not parent:
                    stale += self._invalidate(alias, directory, name)
        body = reply()
        with self._lock:
            if not stale:
                return body
            if any(parent.id in self._wanted for parent, _ in entries):
                for node, name in stale:
                    self._notifier.entry(node, name)
                return body
            self._wanted.update(node for node, _ in stale)
        raise Pending(partial(self._wait, stale, body), final=True)

    def _invalidate(
        self, alias: DirectoryNode, directory: Directory, name: bytes
    ) -> list[tuple[int, bytes]]:
        """Do what cannot block. Returns the entry if the reply has to wait for it."""
        assert alias.cached is not None
        self._notifier.send(content_message(alias.id))
        if name in alias.cached:
            alias.cached.remove(name)
            return [(alias.id, name)]
        # The kernel will ask again anyway. This only makes it let go of the name's last file.
        self._notifier.entry(alias.id, name, gently=name in directory.children)
        return []

    def _wait(self, stale: list[tuple[int, bytes]], body: bytes) -> bytes:
        def send() -> None:
            for node, name in stale:
                self._notifier.send(entry_message(node, name))
                self._notifier.send(content_message(node))
            with self._lock:
                self._wanted -= Counter(node for node, _ in stale)

        sender = threading.Thread(target=send, daemon=True)
        sender.start()
        sender.join(_TIMEOUT_SECONDS)
        return body
