"""How an earlier export is known: by an empty file, which is an archive's first member."""

import os
import stat
import zlib

from zipoverlay.archive.format import LOCAL

MARK = b".zipoverlay-export"
#: How the name of the folder starts in which an export is put together.
STAGING_PREFIX = b".zipoverlay-exporting-"

ZIP_ENDINGS = (b".zip",)
TAR_ENDINGS = (b".tar.gz", b".tgz")

_HEAD_SIZE = 4096
_GZIP = 16 + zlib.MAX_WBITS


def has_archive_name(path: bytes) -> bool:
    return path.lower().endswith(ZIP_ENDINGS + TAR_ENDINGS)


def is_export(path: bytes) -> bool:
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            return os.path.lexists(path + b"/" + MARK)
        if not (stat.S_ISREG(mode) and has_archive_name(path)):
            return False
        with open(path, "rb") as file:
            head = file.read(_HEAD_SIZE)
        if head.startswith(b"PK"):
            return head.startswith(MARK, LOCAL.size)
        return zlib.decompressobj(_GZIP).decompress(head, len(MARK)) == MARK
    except (OSError, zlib.error):
        return False
