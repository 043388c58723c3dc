"""The checksummed records that the journal and the logs in a layer's metadata are made of.

A record is eight hex digits of CRC-32, its payload, and a NUL. No path holds a NUL, so damage to
one record never costs its neighbours.
"""

from zlib import crc32

_DIGITS = 8
_NOT_NAMES = frozenset((b"", b".", b".."))


def encode(payload: bytes) -> bytes:
    return b"%08x%b\0" % (crc32(payload), payload)


def decode(data: bytes) -> tuple[list[bytes], int, int]:
    """The good payloads, the offset just past the last one, and how many before it are damaged."""
    payloads: list[bytes] = []
    position = end = damaged = suspect = 0
    for record in data.split(b"\0")[:-1]:
        position += len(record) + 1
        payload = record[_DIGITS:]
        if payload and record[:_DIGITS] == b"%08x" % crc32(payload):
            payloads.append(payload)
            end, damaged = position, suspect
        elif record:
            suspect += 1
    return payloads, end, damaged


def is_path(payload: bytes) -> bool:
    """Whether these bytes are a relative path that cannot lead upwards."""
    return _NOT_NAMES.isdisjoint(payload.split(b"/"))
