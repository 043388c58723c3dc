import errno
import os
import random
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.archive.builder import ZSTD_HEADER, Member, build, deflate, zstd_frame
from tests.archive.helpers import (
    METHODS,
    contents,
    entries,
    noise,
    only_entry,
    packed,
    refused,
)
from zipoverlay import system
from zipoverlay.archive import Archive, reader, streams
from zipoverlay.archive.streams import BLOCK_SIZE

LINK = 0o120777 << 16
WHOLE_READS = {
    "read_all": lambda archive, entry: archive.read_all(entry),
    "read": lambda archive, entry: archive.read(entry, 0, 1 << 30),
    "chunks": lambda archive, entry: b"".join(archive.chunks(entry)),
}


@pytest.fixture
def decoded(monkeypatch):
    """The index of every block that gets decoded."""
    indexes = []
    advance = streams.Cursor.advance

    def counting(cursor):
        indexes.append(cursor.index)
        return advance(cursor)

    monkeypatch.setattr(streams.Cursor, "advance", counting)
    return indexes


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [1, 1000, BLOCK_SIZE, BLOCK_SIZE + 1, 2 * BLOCK_SIZE])
def test_any_range_of_any_method(load, method, size):
    data = noise(size)
    archive = load(build(packed(b"f", data, method)))
    entry = only_entry(archive)
    for offset in (size - 1, 0, size // 2, BLOCK_SIZE - 1, size, size + 9):
        for length in (0, 2, size):
            assert archive.read(entry, offset, length) == data[offset : offset + length]
    for read in WHOLE_READS.values():
        assert read(archive, entry) == data


def test_lzma_whose_end_marker_straddles_two_inputs(load):
    data = random.Random(0).randbytes(1 << 16)
    overhead = len(packed(b"f", data[:64_600], "lzma").payload) - 64_600
    members = [packed(b"%d" % n, data[: n - overhead], "lzma") for n in range(-6, 12, 2)]
    assert any(0 < len(member.payload) - (1 << 16) < 5 for member in members)
    archive = load(build(*members))
    assert contents(archive) == {member.name: member.data for member in members}


def test_zstd_that_ends_exactly_with_the_decoders_buffer(load):
    # One last block, of the type that repeats a byte.
    payload = ZSTD_HEADER + (1 << 17 << 3 | 0b011).to_bytes(3, "little") + b"z"
    archive = load(build(Member(b"f", b"z" * (1 << 17), 93, payload=payload)))
    assert contents(archive) == {b"f": b"z" * (1 << 17)}


def test_zstd_in_several_frames(load):
    parts = [noise(size, size) for size in (5, BLOCK_SIZE - 5, 70_000)]
    archive = load(
        build(Member(b"f", b"".join(parts), 93, payload=b"".join(map(zstd_frame, parts))))
    )
    assert contents(archive) == {b"f": b"".join(parts)}


def test_lzma_without_an_end_marker_ends_at_its_recorded_size(load):
    member = packed(b"f", noise(5000), "lzma")
    member.flags, member.payload = 0, member.payload[:-1]
    assert contents(load(build(member))) == {b"f": member.data}


@pytest.mark.parametrize("method", ["bzip2", "lzma", "xz", "zstd"])
def test_the_rarer_methods_need_no_system_library(load, monkeypatch, method):
    monkeypatch.setitem(sys.modules, "libarchive", None)
    assert contents(load(build(packed(b"f", b"data", method)))) == {b"f": b"data"}


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_file(load, method):
    archive = load(build(packed(b"f", b"", method)))
    assert {read(archive, only_entry(archive)) for read in WHOLE_READS.values()} == {b""}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [100, BLOCK_SIZE + 100])
@pytest.mark.parametrize("lie", ["crc", "longer", "shorter"])
def test_content_that_differs_from_its_record_fails_alone(load, method, size, lie):
    data = noise(size)
    fields = {
        "crc": {"crc": 1},
        # An lzma payload needs no end marker, so there the recorded size is the end.
        "longer": {"size": size - 1, "crc": zlib.crc32(data if method == "lzma" else data[:-1])},
        "shorter": {"size": size + 1},
    }[lie]
    archive = load(build(packed(b"bad", data, method, **fields), Member(b"good")))
    found = entries(archive)
    for read in WHOLE_READS.values():
        with refused(errno.EIO, "^pkg.zip: bad: .*; delete the zip"):
            read(archive, found[b"bad"])
    if method != "stored":
        with refused(errno.EIO, "^pkg.zip: bad: "):
            archive.read(found[b"bad"], size - 10, 5)
    assert archive.read_all(found[b"good"]) == b"content"


def test_a_stream_survives_its_damaged_end(load):
    data = noise(6 * BLOCK_SIZE)
    archive = load(build(Member(b"f", data, 8, payload=deflate(data)[:-100])))
    entry = only_entry(archive)
    for _ in range(2):
        with refused(errno.EIO, "recorded size"):
            archive.read(entry, len(data) - 1, 1)
        assert archive.read(entry, 5, 5) == data[5:10]


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (Member(b"f", method=9, payload=b"packed"), "deflate64 compression is not supported"),
        (Member(b"f", method=98, payload=b"packed"), "method 98 compression is not supported"),
        (Member(b"f", flags=1), "the entry is encrypted"),
        (Member(b"f", flags=1, method=99), "the entry is encrypted"),
    ],
)
def test_what_cannot_be_read_is_listed_and_explained(load, member, cause):
    archive = load(build(member))
    entry = only_entry(archive)
    assert archive.describe(entry)[1] == 7
    for read in (*WHOLE_READS.values(), lambda archive, entry: archive.read(entry, 1, 1)):
        with refused(errno.EIO, f"^pkg.zip: f: {cause}; pack the zip again"):
            read(archive, entry)


def test_a_message_is_one_printable_line(tmp_path, descriptors):
    path = tmp_path / "a\nb.zip"
    path.write_bytes(build(Member(b"\x1b[2J\xff\r", flags=1)))
    archive = Archive(str(path), descriptors)
    with refused(errno.EIO, r"^a\\nb\.zip: \\x1b\[2J\\xff\\r: the entry is encrypted"):
        archive.read_all(only_entry(archive))


@pytest.mark.parametrize(
    ("target", "code"),
    [(b"x" * 4096, errno.EFBIG), (b"a\0b", errno.EIO), (b"", errno.EIO)],
    ids=str,
)
def test_an_impossible_symlink_target_is_refused(load, target, code):
    longest = Member(b"longest", b"x" * 4095, attributes=LINK)
    archive = load(build(longest, Member(b"bad", target, attributes=LINK)))
    assert archive.read_all(entries(archive)[b"longest"]) == longest.data
    with refused(code, "symlink's target"):
        archive.read_all(entries(archive)[b"bad"])


def test_a_disk_error_names_the_zip(load, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    archive = load(build(Member(b"f")))
    monkeypatch.setattr(system, "read_at", fail)
    monkeypatch.setattr(reader, "read_at", fail)
    with refused(errno.EIO, "^pkg.zip: f: the zip cannot be read"):
        archive.read_all(only_entry(archive))


@pytest.mark.parametrize("method", ["stored", "deflate"])
def test_a_small_file_costs_one_system_call(load, monkeypatch, method):
    archive = load(build(packed(b"f", noise(1000), method, local_extra=bytes(28))))
    calls = []
    pread = os.pread
    monkeypatch.setattr(reader, "read_at", lambda *given: calls.append(given) or pread(*given))
    monkeypatch.setattr(reader.ArchiveFile, "read", None)
    assert archive.read(only_entry(archive), 0, 4096) == noise(1000)
    assert len(calls) == 1


@pytest.mark.parametrize("method", ["deflate", "zstd"])
def test_reads_slightly_out_of_order_decode_each_block_once(load, decoded, method):
    data = noise(12 * BLOCK_SIZE)
    archive = load(build(packed(b"f", data, method)))
    step = BLOCK_SIZE // 2
    for number in range(24):
        offset = (number ^ 3) * step
        assert archive.read(only_entry(archive), offset, step) == data[offset : offset + step]
    assert decoded == list(range(12))


def test_a_seek_back_starts_from_a_checkpoint(load, descriptors, decoded):
    data = noise(40 * BLOCK_SIZE)
    archive = load(build(packed(b"f", data, "deflate")))
    entry = only_entry(archive)
    assert archive.read(entry, len(data) - 1, 1) == data[-1:]
    for index in (34, 2, 19, 16):
        descriptors.blocks.clear()
        decoded.clear()
        offset = index * BLOCK_SIZE
        assert archive.read(entry, offset, 9) == data[offset : offset + 9]
        assert len(decoded) <= 4


def test_threads_share_a_stream(load, descriptors):
    data = noise(10 * BLOCK_SIZE)
    archive = load(build(packed(b"f", data, "deflate")))

    def read(seed):
        descriptors.blocks.clear()
        offset = random.Random(seed).randrange(len(data))
        return archive.read(only_entry(archive), offset, 70_000) == data[offset : offset + 70_000]

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(read, range(60)))


def test_which_reads_are_slow(load):
    members = (
        packed(b"stored", bytes(5 << 20), "stored"),
        packed(b"small", bytes(100_000), "deflate"),
        packed(b"large", bytes(5 << 20), "deflate"),
        packed(b"bzip2", b"tiny", "bzip2"),
    )
    archive = load(build(*members))
    found = entries(archive)
    slow = {name for name, entry in found.items() if archive.is_slow(entry, 0, 1 << 17)}
    assert slow == {b"large", b"bzip2"}
    assert archive.is_slow(found[b"stored"], 0, 5 << 20)

    archive.read(found[b"large"], 0, 1)
    assert not archive.is_slow(found[b"large"], 0, BLOCK_SIZE)
    assert archive.is_slow(found[b"large"], 1, BLOCK_SIZE)
