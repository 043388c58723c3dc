import struct
import zlib

import pytest
import xxhash

from tests.archive.builder import Member, build

MEMBERS = Member(b"d/b", b"two"), Member(b"d.js", b"one!")
PINNED = "529b1f65fbbbaa886d80a2cd4a35a963"


def test_it_follows_its_definition(load):
    lines = [
        b"d.js\0" + struct.pack("<QI", 4, zlib.crc32(b"one!")),
        b"d/\0" + bytes(12),
        b"d/b\0" + struct.pack("<QI", 3, zlib.crc32(b"two")),
    ]
    assert (
        load(build(*MEMBERS)).fingerprint() == xxhash.xxh3_128_hexdigest(b"".join(lines)) == PINNED
    )


def test_packing_does_not_count(load):
    repacked = build(
        Member(b"d.js", b"one!", method=8, dos_time=0, attributes=0o100755 << 16),
        Member(b"d/", b""),
        Member(b"d/b", b"two", method=8),
        zip64=True,
    )
    assert load(repacked).fingerprint() == PINNED


@pytest.mark.parametrize(
    "members",
    [
        [MEMBERS[0]],
        [MEMBERS[0], Member(b"e.js", b"one!")],
        [MEMBERS[0], Member(b"d.js", b"one?")],
        [*MEMBERS, Member(b"empty/", b"")],
    ],
)
def test_names_and_content_count(load, members):
    assert load(build(*members)).fingerprint() != PINNED
