"""From the name in a record to a path that is safe to show."""

from zlib import crc32

from zipoverlay import system
from zipoverlay.archive.format import FIELD_UNICODE_PATH, FLAG_UTF8, UNIX_HOSTS, Record
from zipoverlay.archive.limits import MAX_NAME_BYTES

_UNICODE_PATH_VERSION = b"\1"


def decode_name(record: Record) -> bytes:
    """The record's name with `/` between its parts, in UTF-8 wherever its encoding is known."""
    name = _unicode_path(record) or record.name
    is_unix = record.host in UNIX_HOSTS
    may_be_bytes = system.HAS_BYTE_NAMES and (is_unix or record.flags & FLAG_UTF8)
    if not may_be_bytes and not _is_utf8(name):
        name = name.decode("cp437").encode()
    return name if is_unix else name.replace(b"\\", b"/")


def safe_path(name: bytes) -> bytes:
    """`name` below the root, without empty or `.` parts. Empty if no such path can stand for it."""
    parts = [part for part in name.split(b"/") if part and part != b"."]
    if not parts or b".." in parts or 0 in name or max(map(len, parts)) > MAX_NAME_BYTES:
        return b""
    return b"/".join(parts)


def _unicode_path(record: Record) -> bytes:
    field = record.fields.get(FIELD_UNICODE_PATH)
    if field is None:
        return b""
    # A tool that renames a member without knowing this field leaves it behind; the CRC shows that.
    current = field[:5] == _UNICODE_PATH_VERSION + crc32(record.name).to_bytes(4, "little")
    return field[5:] if current and _is_utf8(field[5:]) else b""


def _is_utf8(name: bytes) -> bool:
    try:
        name.decode()
    except UnicodeDecodeError:
        return False
    return True
