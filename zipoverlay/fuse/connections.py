"""The mounts of one view, as the way to the kernel for its notifications."""

import os
from contextlib import suppress

from zipoverlay.fuse import protocol
from zipoverlay.view import ROOT

# Every notification starts with the id of its node.
_NODE_AT = protocol.OUT_HEADER.size


class Connections:
    def __init__(self) -> None:
        #: The id of each mount's top folder, by its descriptor. Replaced, so threads need no lock.
        self._tops: dict[int, int] = {}

    @property
    def are_several(self) -> bool:
        return len(self._tops) > 1

    @property
    def are_none(self) -> bool:
        return not self._tops

    def add(self, fd: int, top: int) -> None:
        self._tops = {**self._tops, fd: top}

    def remove(self, fd: int) -> None:
        self._tops = {each: top for each, top in self._tops.items() if each != fd}

    def notify(self, message: bytes) -> None:
        """Each mount gets it, since one that does not know the node ignores it."""
        (node,) = protocol.NODE.unpack_from(message, _NODE_AT)
        for fd, top in self._tops.items():
            if node == top or node != ROOT:
                with suppress(OSError):  # The kernel had nothing of it cached.
                    os.write(
                        fd, protocol.with_node(message, _NODE_AT, ROOT if node == top else node)
                    )
