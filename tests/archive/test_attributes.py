import calendar
import struct

import pytest

from tests.archive.builder import DOS, UNIX, Member, build, field
from tests.archive.helpers import only_entry
from zipoverlay.archive import DEFAULT_MTIME_NS, IMPLIED

SECOND = 10**9


def dos_time(year, month, day, hour=0, minute=0, second=0):
    return (year - 1980) << 25 | month << 21 | day << 16 | hour << 11 | minute << 5 | second // 2


def timestamp(seconds):
    return field(0x5455, struct.pack("<BI", 1, seconds % 2**32))


def ntfs(ticks):
    return field(0x000A, bytes(4) + field(1, struct.pack("<QQQ", ticks, 0, 0)))


@pytest.fixture
def describe(load):
    def describe(*arguments, **fields):
        archive = load(build(Member(*arguments, **fields)))
        return archive.describe(only_entry(archive))

    return describe


@pytest.mark.parametrize("extra", [b"", field(0xCAFE, b"")])
@pytest.mark.parametrize(
    ("name", "host", "attributes", "mode"),
    [
        (b"f", UNIX, 0o100640 << 16, 0o100640),
        (b"f", UNIX, 0o107755 << 16, 0o100755),
        (b"f", UNIX, 0o600 << 16, 0o100600),
        (b"f", UNIX, 0, 0o100644),
        (b"f", UNIX, 0o120644 << 16, 0o120777),
        (b"f", UNIX, 0o060660 << 16, 0o100660),
        (b"f", UNIX, 0o010600 << 16, 0o100600),
        (b"f", DOS, 0o120777 << 16, 0o100644),
        (b"f", DOS, 0x21, 0o100444),
        (b"d/", UNIX, 0o42555 << 16, 0o40555),
        (b"d/", UNIX, 0o600 << 16, 0o40755),
        (b"d/", DOS, 0x11, 0o40755),
    ],
)
def test_modes(describe, name, host, attributes, mode, extra):
    size = 0 if name.endswith(b"/") else 3
    described = describe(name, b"abc", host=host, attributes=attributes, extra=extra)
    assert described == (mode, size, DEFAULT_MTIME_NS)


def test_an_implied_directory(load):
    archive = load(build())
    assert archive.describe(IMPLIED) == (0o40755, 0, 456789000 * SECOND)
    assert archive.read_all(IMPLIED) == archive.read(IMPLIED, 0, 1) == b""
    assert archive.checksum(IMPLIED) == 0


def test_dos_times_are_utc(load):
    times = [
        (year, month, day, 23, 59, 58)
        for year in range(1980, 2108)
        for month, day in ((1, 1), (2, 28), (3, 1), (year % 12 + 1, 15), (12, 31))
    ]
    members = [Member(b"%d" % n, dos_time=dos_time(*time)) for n, time in enumerate(times)]
    archive = load(build(*members))
    found = [archive.describe(entry)[2] for entry in archive.directories[b""].values()]
    assert found == [calendar.timegm(time) * SECOND for time in times]


@pytest.mark.parametrize(
    ("dos", "extra", "expected"),
    [
        (0, b"", 315532800 * SECOND),
        (0, timestamp(1_500_000_001), 1_500_000_001 * SECOND),
        (0, timestamp(-5), 0),
        (dos_time(2065, 1, 1), timestamp(3_000_000_001), 3_000_000_001 * SECOND),
        (0, field(0x5455, b"\2abcd"), 315532800 * SECOND),
        (0, field(0x5455, b""), 315532800 * SECOND),
        (0, field(0x5855, struct.pack("<II", 1, 77)), 77 * SECOND),
        (0, timestamp(9) + ntfs(116444736000000000 + 12_345_678), 1_234_567_800),
        (0, timestamp(9) + ntfs(0), 9 * SECOND),
        (0, timestamp(9) + ntfs(2**64 - 1), 9 * SECOND),
    ],
)
def test_the_best_time_is_taken(describe, dos, extra, expected):
    assert describe(b"f", dos_time=dos, extra=extra)[2] == expected
