"""Zips built field by field, for the shapes that `zipfile` will not write."""

import struct
import zlib
from dataclasses import dataclass

DOS, UNIX = 0, 3
ZSTD_HEADER = b"\x28\xb5\x2f\xfd\x00\x38"
YARN_DOS_TIME = (4 << 25 | 6 << 21 | 22 << 16) | (21 << 11 | 50 << 5)


@dataclass
class Member:
    """`payload`, `size` and `crc` follow from `data` unless they are given."""

    name: bytes
    data: bytes = b"content"
    method: int = 0
    host: int = UNIX
    flags: int = 0
    attributes: int = 0
    dos_time: int = YARN_DOS_TIME
    extra: bytes = b""
    local_extra: bytes = b""
    comment: bytes = b""
    payload: bytes | None = None
    size: int | None = None
    crc: int | None = None
    offset: int | None = None


def field(tag, body):
    return struct.pack("<HH", tag, len(body)) + body


def deflate(data):
    return zlib.compress(data, 1, wbits=-15)


def build(*members, comment=b"", zip64=False, descriptors=False, signature=b""):
    body, records = bytearray(), bytearray()
    for member in members:
        payload = member.payload
        if payload is None:
            payload = deflate(member.data) if member.method == 8 else member.data
        size = len(member.data) if member.size is None else member.size
        crc = zlib.crc32(member.data) if member.crc is None else member.crc
        offset = len(body) if member.offset is None else member.offset
        packed, extra = len(payload), member.extra
        if zip64:
            extra += field(1, struct.pack("<QQQ", size, packed, offset))
            size = packed = offset = 0xFFFFFFFF
        start = struct.pack(
            "<HHHI", 45, member.flags | 8 * descriptors, member.method, member.dos_time
        )
        sums = struct.pack("<III", crc, packed, size)

        if member.offset is None:
            body += b"PK\3\4" + start + (bytes(12) if descriptors else sums)
            body += struct.pack("<HH", len(member.name), len(member.local_extra))
            body += member.name + member.local_extra + payload
            body += b"PK\7\x08" + sums if descriptors else b""
        lengths = len(member.name), len(extra), len(member.comment)
        records += b"PK\1\2" + bytes([45, member.host]) + start + sums
        records += struct.pack("<HHH4xII", *lengths, member.attributes, offset)
        records += member.name + extra + member.comment
    if signature:
        records += b"PK\5\5" + struct.pack("<H", len(signature)) + signature
    return bytes(body + records) + ending(len(members), len(records), len(body), comment, zip64)


def ending(count, size, offset, comment=b"", zip64=False):
    end64 = b""
    if zip64:
        end64 = b"PK\6\6" + struct.pack("<QHH8xQQQQ", 44, 45, 45, count, count, size, offset)
        end64 += b"PK\6\7" + struct.pack("<IQI", 0, offset + size, 1)
        count, size, offset = 0xFFFF, 0xFFFFFFFF, 0xFFFFFFFF
    count &= 0xFFFF
    end = b"PK\5\6" + struct.pack("<4xHHIIH", count, count, size, offset, len(comment))
    return end64 + end + comment


def zstd_frame(data):
    """A zstd frame of uncompressed blocks, since the standard library has no encoder."""
    step = 1 << 17
    frame = ZSTD_HEADER
    for at in range(0, len(data), step):
        block = data[at : at + step]
        frame += (len(block) << 3 | (at + step >= len(data))).to_bytes(3, "little") + block
    return frame
