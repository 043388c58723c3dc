"""What in the user's own folders never goes into an export: tooling, stores and earlier exports.

An earlier export is recognised by an empty file, which is an archive's first member. An image is
recognised by how its UUID starts.
"""

import os
import stat
import zlib
from collections.abc import Iterable

from zipoverlay import system
from zipoverlay.archive.format import LOCAL

MARK = b".zipoverlay-export"
#: The prefix of the folder in which an export is put together.
STAGING_PREFIX = b".zipoverlay-exporting-"
UUID_MARK = b"zipovl"

_FORMATS = {b".zip": "zip", b".tar.gz": "tar.gz", b".tgz": "tar.gz", b".erofs": "erofs"}
_UUID_OFFSET = 1024 + 48
_HEAD_SIZE = 4096
_GZIP = 16 + zlib.MAX_WBITS

# These can hold a registry's token, and are of no use without an installer.
_SETTINGS = (b".yarnrc.yml", b".yarnrc", b".env.yarn", b".npmrc")
_NAMES = frozenset({b".git", b".yarn", b"node_modules", MARK, *_SETTINGS})
_PREFIXES = (b".pnp.", STAGING_PREFIX)


def format_of(path: bytes) -> str | None:
    """By the end of the name. None stands for a folder."""
    return next((kind for end, kind in _FORMATS.items() if path.lower().endswith(end)), None)


def is_export(path: bytes) -> bool:
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            return os.path.lexists(path + b"/" + MARK)
        if not (stat.S_ISREG(mode) and format_of(path)):
            return False
        with open(path, "rb") as file:
            head = file.read(_HEAD_SIZE)
        if format_of(path) == "erofs":
            return head.startswith(UUID_MARK, _UUID_OFFSET)
        if head.startswith(b"PK"):
            return head.startswith(MARK, LOCAL.size)
        return zlib.decompressobj(_GZIP).decompress(head, len(MARK)) == MARK
    except (OSError, zlib.error):
        return False


class Exclusions:
    """`stores` are excluded also as a link's target. `workspaces` only stay out of listings."""

    def __init__(self, stores: Iterable[str], workspaces: Iterable[str]) -> None:
        self._stores = {system.encode_path(path) for path in stores}
        self._workspaces = {system.encode_path(path) for path in workspaces}

    def is_excluded(self, path: bytes) -> bool:
        name = os.path.basename(path)
        is_tooling = name in _NAMES or name.startswith(_PREFIXES)
        return is_tooling or path in self._stores or is_export(path)

    def is_unlisted(self, path: bytes) -> bool:
        return self.is_excluded(path) or path in self._workspaces or self._holds_nothing_else(path)

    def _holds_nothing_else(self, path: bytes) -> bool:
        """Whether all in a folder is excluded. One that holds only earlier exports is left out."""
        if not system.is_real_folder(path):
            return False
        names = os.listdir(path)
        return bool(names) and all(self.is_unlisted(path + b"/" + name) for name in names)
