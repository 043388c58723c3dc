"""The copy's sources, places and skeleton as plain data, and the paths that name them."""

import stat
from typing import NamedTuple

from zipoverlay.archive import InstalledModes

#: The file types that are synced. Sockets, pipes and devices count as absent.
SYNCED_TYPES = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


class CopySource(NamedTuple):
    layer: str
    """Empty for a real folder."""
    path: str | None
    """Of the zip or the real folder. None for a layer that has no zip."""
    is_user_source: bool = False
    """Whether it is the user's own folder, from which nothing may be deleted through the view."""
    modes: InstalledModes | None = None

    @property
    def is_zip(self) -> bool:
        return bool(self.layer and self.path)


class Place(NamedTuple):
    """A folder of the skeleton that shows a folder of a source."""

    top: bytes
    """The path of that folder in the source; empty for the whole source."""
    skip: frozenset[bytes]
    """Names directly in the place that are not the source's: the skeleton's, and masked ones."""


#: By path in the copy.
Places = dict[bytes, Place]


class Generated(NamedTuple):
    """A folder, link or file of the skeleton."""

    mode: int
    content: bytes = b""
    """A link's target, or a file's bytes."""


FOLDER = Generated(stat.S_IFDIR)

#: By path in the copy, each folder before what it holds.
Skeleton = dict[bytes, Generated]


def join(folder: bytes, name: bytes) -> bytes:
    """Either may be empty."""
    return folder + b"/" + name if folder and name else folder or name


def parent_of(path: bytes) -> bytes:
    return path.rpartition(b"/")[0]


def to_text(name: bytes) -> str:
    """For JSON and for messages. Unlike `os.fsdecode`, it is the same in every locale."""
    return name.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
