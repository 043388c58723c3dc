"""Seeded mutations: whatever the bytes, the result is a sound tree or an `ArchiveError`."""

import random
import stat
import struct
import zlib
from contextlib import suppress

import pytest

from tests.archive.builder import DOS, Member, build, field
from tests.archive.helpers import METHODS, entries, noise, packed
from zipoverlay.archive import ArchiveError

ROUNDS = 1000
UNICODE_PATH = field(0x7075, struct.pack("<BI", 1, zlib.crc32(b"_")) + "é/è".encode())
MEMBERS = (
    Member(b"d/", b"", attributes=0o40755 << 16),
    Member(b"d/link", b"../x", attributes=0o120777 << 16, extra=field(0x5455, b"\1abcd")),
    Member(b"w\\\x84", host=DOS, extra=field(0x000A, bytes(4) + field(1, b"\1" * 24))),
    Member(b"_", extra=UNICODE_PATH, comment=b"note"),
    *(packed(b"d/" + method.encode(), noise(60), method) for method in METHODS),
)
SEEDS = {
    "plain": build(*MEMBERS),
    "zip64": build(*MEMBERS, zip64=True),
    "wrapped": b"prefix" + build(*MEMBERS, descriptors=True, comment=build(Member(b"x"))),
    "streams": build(*(packed(m.encode(), b"ab" * 140_000, m) for m in ("deflate", "xz"))),
}
TOKENS = b"\0", b"\xff" * 2, b"\xff" * 4, b"\xff" * 8, bytes(4), b"/", b"/../", b"\\", b"PK\5\6"


def mutate(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data))
        kind = chance.random()
        if kind < 0.5:
            data[at] ^= 1 << chance.randrange(8)
        elif kind < 0.92:
            token = chance.choice(TOKENS)
            data[at : at + len(token)] = token
        else:
            data[at : at + chance.randrange(9)] = chance.randbytes(chance.randrange(9))
    return data


def check_tree(archive):
    found = entries(archive)
    assert set(archive.directories) - {b""} <= set(found)
    for names in archive.directories.values():
        for name in names:
            assert name not in (b"", b".", b"..")
            assert len(name) <= 255 and b"/" not in name and b"\0" not in name
    for path, entry in found.items():
        mode, size, mtime_ns = archive.describe(entry)
        assert mode & ~0o777 in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        assert stat.S_ISDIR(mode) == (path in archive.directories)
        assert 0 <= size < 2**63 and 0 <= mtime_ns < 2**63
    assert len(archive.fingerprint()) == 32


def check_reads(archive, entry):
    """Returns how many reads gave content, so that refusing everything does not pass."""
    size, crc, succeeded = archive.describe(entry)[1], archive.checksum(entry), 0
    archive.is_slow(entry, 1, 9)  # The request loop asks this first, and expects no error.
    with suppress(ArchiveError):
        assert len(archive.read(entry, size // 2, 9)) == min(9, size - size // 2)
    for read in (archive.read_all, lambda entry: b"".join(archive.chunks(entry))):
        with suppress(ArchiveError):
            data = read(entry)
            assert (len(data), zlib.crc32(data)) == (size, crc)
            succeeded += bool(data)
    return succeeded


@pytest.mark.parametrize("seed", SEEDS)
def test_mutated_zips(load, seed):
    chance = random.Random(seed)
    opened = read = 0
    for _ in range(ROUNDS):
        try:
            archive = load(mutate(SEEDS[seed], chance))
        except ArchiveError as error:
            assert str(error).isprintable()
            continue
        opened += 1
        check_tree(archive)
        for entry in entries(archive).values():
            read += check_reads(archive, entry)
    assert ROUNDS // 10 < opened < ROUNDS
    assert read > opened // 2
