"""Our mounts in the kernel's table. On a system that has no such table, there are none."""

import os
import re
import select
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

SUBTYPE = "zipoverlay"

_TABLE = "/proc/self/mountinfo"
_TYPE = f" - fuse.{SUBTYPE} ".encode()


class Mount(NamedTuple):
    path: str
    #: The name that the server gave all of its mounts.
    source: str
    #: Tells the mount from a bind mount of it, also after a move of the folders above it.
    number: int
    #: The number of its FUSE connection.
    connection: int
    #: False for a bind mount of something inside the filesystem.
    is_whole: bool


def listed() -> list[Mount]:
    """In the order in which they were mounted."""
    try:
        with open(_TABLE, "rb") as table:
            return [_parse(line) for line in table if _TYPE in line]
    except FileNotFoundError:
        return []


def at(path: str) -> Mount | None:
    return next((mount for mount in reversed(listed()) if mount.path == path), None)


def changes() -> Iterator[None]:
    """Yields at once, and then whenever anything has been mounted or unmounted."""
    with open(_TABLE, "rb") as table:
        poller = select.poll()
        poller.register(table, select.POLLPRI)
        while True:
            yield
            poller.poll()


@lru_cache(maxsize=4096)  # A server reads the table again for each of its mounts.
def _parse(line: bytes) -> Mount:
    before, _, after = line.partition(_TYPE)
    number, _, device, root, path = before.split(b" ")[:5]
    source, minor = after.partition(b" ")[0], device.partition(b":")[2]
    return Mount(_unescape(path), _unescape(source), int(number), int(minor), root == b"/")


def _unescape(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))
