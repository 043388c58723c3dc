"""How an earlier export is recognised: by an empty file, which is an archive's first member.

An image is recognised by how its UUID starts.
"""

import os
import stat
import zlib
from typing import Literal

from zipoverlay.archive.format import LOCAL

MARK = b".zipoverlay-export"
#: How the name of the folder starts in which an export is put together.
STAGING_PREFIX = b".zipoverlay-exporting-"
UUID_MARK = b"zipovl"

Format = Literal["zip", "tar.gz", "erofs"]

_FORMATS: dict[bytes, Format] = {
    b".zip": "zip",
    b".tar.gz": "tar.gz",
    b".tgz": "tar.gz",
    b".erofs": "erofs",
}
_UUID_OFFSET = 1024 + 48

_HEAD_SIZE = 4096
_GZIP = 16 + zlib.MAX_WBITS


def format_of(path: bytes) -> Format | None:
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
