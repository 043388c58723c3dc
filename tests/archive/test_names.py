import struct
import zlib

import pytest

from tests.archive.builder import DOS, Member, build, field
from tests.archive.helpers import contents, entries


def unicode_path(original, name):
    return field(0x7075, struct.pack("<BI", 1, zlib.crc32(original)) + name)


@pytest.mark.parametrize(
    ("member", "expected"),
    [
        (Member("世界".encode(), host=DOS, flags=0x800), "世界".encode()),
        (Member("世界".encode(), host=DOS), "世界".encode()),
        (Member("世界".encode()), "世界".encode()),
        (Member(b"\x84\x94", host=DOS), "äö".encode()),
        (Member(b"\x84\x94"), b"\x84\x94"),
        (Member(b"_", host=DOS, extra=unicode_path(b"_", "€".encode())), "€".encode()),
        (Member(b"renamed", extra=unicode_path(b"_", "€".encode())), b"renamed"),
        (Member(b"_", extra=unicode_path(b"_", b"\xff")), b"_"),
        (Member(b"d\\file", host=DOS), b"d/file"),
        (Member(b"d\\file"), b"d\\file"),
        (Member(b"/file"), b"file"),
        (Member(b"//d/file"), b"d/file"),
        (Member(b"./d/.//file"), b"d/file"),
        (Member(b"C:\\file", host=DOS), b"C:/file"),
        (Member(b"..."), b"..."),
        (Member(b"d/" + b"n" * 255), b"d/" + b"n" * 255),
    ],
)
def test_how_a_name_is_shown(load, member, expected):
    files = {path: data for path, data in contents(load(build(member))).items() if data}
    assert files == {expected: b"content"}


@pytest.mark.parametrize(
    "member",
    [
        *map(Member, [b"", b".", b"..", b"/", b"../x", b"d/..", b"d/../x", b"d/a\0b", b"n" * 256]),
        Member(b"n" * 256 + b"/file"),
        Member(b"..\\x", host=DOS),
        Member(b"\x84" * 128, host=DOS),
        Member(b"_", extra=unicode_path(b"_", b"../x")),
    ],
)
def test_a_name_that_cannot_be_shown_safely_is_left_out(load, member):
    archive = load(build(Member(b"d/kept"), member))
    assert contents(archive) == {b"d": None, b"d/kept": b"content"}


def test_the_last_duplicate_wins(load):
    archive = load(build(Member(b"a", b"1"), Member(b"./a", b"2"), Member(b"a", b"3")))
    assert contents(archive) == {b"a": b"3"}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("mode", [0o100644, 0o120777])
@pytest.mark.parametrize("inside", [b"a/", b"a/b"])
def test_a_directory_wins_over_a_file_or_symlink(load, order, mode, inside):
    members = [Member(b"a", b"/etc", attributes=mode << 16), Member(inside, b"")]
    assert contents(load(build(*members[::order])))[b"a"] is None


@pytest.mark.parametrize(
    "member",
    [
        Member(b"d", b"", attributes=0o40755 << 16),
        Member(b"d", b"", host=DOS, attributes=0x10),
        Member(b"d\\", b"", host=DOS),
        Member(b"d/", b"data"),
    ],
)
def test_other_ways_to_say_directory(load, member):
    archive = load(build(member))
    assert archive.directories[b"d"] == {}
    assert archive.describe(entries(archive)[b"d"])[:2] == (0o40755, 0)
