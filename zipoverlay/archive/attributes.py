"""A member's mode and time, from what its maker recorded."""

import stat
from functools import lru_cache

from zipoverlay.archive import format
from zipoverlay.archive.format import Record, split_fields

_SECOND = 10**9
# 1984-06-22 21:50 UTC, the time that Yarn gives every member.
DEFAULT_MTIME_NS = 456789000 * _SECOND
DEFAULT_FOLDER_MODE = stat.S_IFDIR | 0o755

_DOS_READ_ONLY = 0x01
_DOS_DIRECTORY = 0x10
_DAYS_BEFORE_MONTH = (0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334)
_DAYS_TO_1980 = 3652
_NTFS_TIMES = 1
_NTFS_TICKS_TO_1970 = 116_444_736_000_000_000


def file_mode(host: int, attributes: int) -> int:
    """The mode of a member that is no directory. A device, fifo or socket becomes a plain file."""
    mode = _unix_mode(host, attributes)
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK | 0o777
    if mode:
        return stat.S_IFREG | mode & 0o777
    return stat.S_IFREG | (0o444 if attributes & _DOS_READ_ONLY else 0o644)


def folder_mode(host: int, attributes: int) -> int:
    # Some writers give a directory a file's default mode, which would let nobody enter it.
    mode = _unix_mode(host, attributes)
    return stat.S_IFDIR | mode & 0o777 if stat.S_ISDIR(mode) else DEFAULT_FOLDER_MODE


def marks_folder(host: int, attributes: int) -> bool:
    mode = _unix_mode(host, attributes)
    return stat.S_ISDIR(mode) if mode else bool(attributes & _DOS_DIRECTORY)


@lru_cache(maxsize=256)
def file_mode_and_time(host: int, attributes: int, dos_time: int) -> tuple[int, int]:
    """For a record without extra fields. A whole Yarn cache has only a handful of answers."""
    return file_mode(host, attributes), _dos_seconds(dos_time) * _SECOND


def mtime_ns(record: Record) -> int:
    """The most precise time that the record offers, and never one before 1970."""
    fields = record.fields
    if format.FIELD_NTFS in fields:
        times = split_fields(fields[format.FIELD_NTFS][4:]).get(_NTFS_TIMES, b"")
        precise = (int.from_bytes(times[:8], "little") - _NTFS_TICKS_TO_1970) * 100
        if 0 <= precise < 1 << 63:
            return precise

    seconds = _dos_seconds(record.dos_time)
    timestamp = fields.get(format.FIELD_TIMESTAMP, b"\0")
    has_mtime = timestamp and timestamp[0] & 1
    unix = timestamp[1:5] if has_mtime else fields.get(format.FIELD_OLD_UNIX, b"")[4:8]
    if len(unix) == 4:
        # Writers disagree on the sign of these 32 bits. The DOS date tells which 136 years to take.
        seconds += (int.from_bytes(unix, "little") - seconds + (1 << 31)) % (1 << 32) - (1 << 31)
    return max(seconds, 0) * _SECOND


def _unix_mode(host: int, attributes: int) -> int:
    return attributes >> 16 if host in format.UNIX_HOSTS else 0


def _dos_seconds(dos_time: int) -> int:
    """A DOS date and time as UTC. Impossible ones, such as all zeros, give a nearby time."""
    years = dos_time >> 25
    month = min(max(dos_time >> 21 & 15, 1), 12)
    day = max(dos_time >> 16 & 31, 1)
    februaries = years + (month > 2)
    # Every fourth year from 1980 to 2107 is a leap year, except 2100.
    leap_days = (februaries + 3) // 4 - (februaries > 120)
    days = _DAYS_TO_1980 + years * 365 + leap_days + _DAYS_BEFORE_MONTH[month - 1] + day - 1
    hour, minute, second = dos_time >> 11 & 31, dos_time >> 5 & 63, (dos_time & 31) * 2
    return ((days * 24 + hour) * 60 + minute) * 60 + second
