"""The decoder of bzip2, lzma, xz and zstd members, through libarchive.

libarchive can only walk a zip from its start, so it is shown a zip that holds just one member: a
local header made from the record, then the payload.
"""

import struct
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from zipoverlay.archive import limits
from zipoverlay.archive.faults import REPACK, Fault, damaged, too_big
from zipoverlay.archive.format import (
    END,
    END_SIGNATURE,
    FIELD_ZIP64,
    FLAG_LZMA_END_MARKER,
    LOCAL,
    LOCAL_SIGNATURE,
    SEE_ZIP64,
    Record,
)
from zipoverlay.archive.native import find_libarchive
from zipoverlay.archive.payload import Payload

METHODS = {12: "bzip2", 14: "lzma", 93: "zstd", 95: "xz"}
# What a decoder takes at these methods' usual settings.
CODEC_BYTES = 10 << 20
_INPUT_SIZE = 64 << 10
_VERSION_NEEDED = 63


class Codec:
    def __init__(self, payload: Payload, record: Record) -> None:
        method = METHODS[record.method]
        if method in ("lzma", "xz") and record.size > limits.MAX_LZMA_BYTES:
            mebibytes = limits.MAX_LZMA_BYTES >> 20
            raise too_big(f"the entry is over the limit of {mebibytes} MiB for {method}")
        self._method = method
        self._left = record.size
        self._libarchive = _load(method)
        self._feed = _Feed(payload, record)
        self._members = _members(self._libarchive, self._feed)
        self._member: Any = None

    def read(self, size: int) -> bytes:
        """The next `size` bytes of content. Fewer mean the end, or damage: they may be garbage."""
        try:
            if self._member is None:
                self._member = next(self._members)
            block: bytes = next(self._member.get_blocks(size), b"")
        except self._libarchive.ArchiveError as error:
            if self._feed.failure is not None:
                raise self._feed.failure from None
            # libarchive trips after the last byte of some sound payloads: lzma whose end marker
            # straddles two inputs, and zstd whose size is a multiple of 128 KiB.
            if not self._left:
                return b""
            if "Unsupported ZIP compression" in str(error.msg):
                raise Fault(f"this libarchive cannot decode {self._method}", REPACK) from None
            raise damaged(f"the {self._method} data is damaged ({error.msg})") from None
        self._left -= len(block)
        return block


class _Feed:
    """The one-member zip, as the file object that libarchive-c reads."""

    def __init__(self, payload: Payload, record: Record) -> None:
        self.failure: BaseException | None = None
        self._payload = payload
        self._header = _local_header(record)
        self._trailer = END_SIGNATURE.ljust(END.size, b"\0")

    def seekable(self) -> bool:
        return False

    def readinto(self, buffer: memoryview) -> int:
        try:
            data, self._header = self._header or self._payload.read(len(buffer)), b""
        except BaseException as failure:
            # An exception cannot cross libarchive's C frames; `Codec.read` raises it afterwards.
            self.failure = failure
            return -1
        if not data:
            data, self._trailer = self._trailer, b""
        buffer[: len(data)] = data
        return len(data)


def _local_header(record: Record) -> bytes:
    name = b"member"
    extra = struct.pack("<HHQQ", FIELD_ZIP64, 16, record.size, record.packed_size)
    flags = record.flags & FLAG_LZMA_END_MARKER
    values = flags, record.method, 0, record.crc, SEE_ZIP64, SEE_ZIP64, len(name), len(extra)
    return LOCAL.pack(LOCAL_SIGNATURE, _VERSION_NEEDED, *values) + name + extra


def _members(libarchive: ModuleType, feed: _Feed) -> Iterator[object]:
    """A generator, so that libarchive's memory is freed whenever a cursor is dropped."""
    with libarchive.stream_reader(feed, "zip", "none", _INPUT_SIZE) as members:
        yield from members


def _load(method: str) -> ModuleType:
    if (libarchive := find_libarchive()) is None:
        cause = f"{method} needs libarchive, which cannot be loaded"
        raise Fault(cause, "install it (libarchive13 on Debian and Ubuntu)")
    # It logs the damage that we report, which Python would print if nobody listened.
    logger = libarchive.ffi.logger
    if not logger.handlers:
        from logging import NullHandler

        logger.addHandler(NullHandler())
    return libarchive
