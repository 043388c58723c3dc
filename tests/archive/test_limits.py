import errno
import zlib

import pytest

from tests.archive.builder import Member, build, ending
from tests.archive.helpers import only_entry, packed, refused, run_python
from zipoverlay.archive import limits

# ru_maxrss would start from the size of the process that spawned this one.
PEAK_MEGABYTES = """
with open("/proc/self/status") as status:
    print(int(status.read().split("VmHWM:")[1].split()[0]) // 1024)
"""


def too_many_entries():
    record = build(Member(b"f", b"", offset=0))[:-22]
    count = limits.MAX_ENTRIES + 1
    return record * count + ending(count, len(record) * count, 0)


def directory_too_large():
    size = limits.MAX_DIRECTORY_BYTES + 1
    return b"PK\1\2".ljust(size, b"\0") + ending(1, size, 0)


def many_deep_paths(part):
    return build(*(Member(b"%d/" % number + part * 250 + b"f") for number in range(500)))


def overlapping_entries():
    first = packed(b"first", bytes(1 << 20), "deflate")
    copies = [
        Member(b"%d" % n, method=8, payload=first.payload, size=1 << 20, offset=0) for n in range(9)
    ]
    return build(first, *copies)


@pytest.mark.parametrize(
    ("make", "code", "words"),
    [
        (too_many_entries, errno.EFBIG, "500,000 entries"),
        (directory_too_large, errno.EFBIG, "64 MiB"),
        (lambda: many_deep_paths(b"d" * 14 + b"/"), errno.EFBIG, "paths together"),
        (
            lambda: build(*(Member(b"%d/" % n + b"d/" * 20 + b"f") for n in range(5000))),
            errno.EFBIG,
            "100,000 directories",
        ),
        (lambda: build(Member(b"d/" * 257 + b"f")), errno.EFBIG, "deeper than"),
        (lambda: build(Member((b"d" * 255 + b"/") * 16 + b"f")), errno.EFBIG, "4,095 bytes"),
        (lambda: build(Member(b"f", method=8, size=1 << 60), zip64=True), errno.EFBIG, "16 GiB"),
        (
            lambda: build(*(Member(b"%d" % n, method=8, size=1 << 31) for n in range(9))),
            errno.EFBIG,
            "16 GiB",
        ),
        (overlapping_entries, errno.EIO, "overlap"),
    ],
)
@pytest.mark.needs("linux")
def test_a_zip_past_a_limit_is_refused_in_little_memory(zip_path, make, code, words):
    zip_path.write_bytes(make())
    program = """
import sys
from zipoverlay.archive import Archive, ArchiveError, Pool
try:
    Archive(sys.argv[1], Pool())
except ArchiveError as error:
    print(error.errno, error)
"""
    message, peak = run_python(program + PEAK_MEGABYTES, zip_path).splitlines()
    zip_path.unlink()
    assert message.startswith(f"{code} pkg.zip: ")
    assert words in message
    assert int(peak) < 100


def test_the_deepest_directory_is_accepted(load):
    archive = load(build(Member(b"d/" * limits.MAX_DEPTH + b"f")))
    assert len(archive.directories) == limits.MAX_DEPTH + 1


@pytest.mark.parametrize("method", ["lzma", "xz"])
def test_an_entry_that_could_fill_a_huge_dictionary_is_refused(load, method):
    archive = load(build(packed(b"f", b"x", method, size=limits.MAX_LZMA_BYTES + 1)))
    with refused(errno.EFBIG, f"128 MiB for {method}"):
        archive.read(only_entry(archive), 0, 1)


def repeated(name, piece, count, **fields):
    """A deflated member of `piece` over and over. A full flush makes its bytes stand alone."""
    deflater = zlib.compressobj(9, wbits=-15)
    block = deflater.compress(piece) + deflater.flush(zlib.Z_FULL_FLUSH)
    return Member(name, method=8, payload=block * count + deflater.flush(), **fields)


@pytest.mark.needs("linux")
def test_a_payload_is_not_inflated_past_its_recorded_size(zip_path):
    zip_path.write_bytes(build(repeated(b"f", bytes(1 << 20), 200, size=10)))
    program = """
import sys
from zipoverlay.archive import Archive, ArchiveError, Pool
archive = Archive(sys.argv[1], Pool())
try:
    archive.read_all(archive.directories[b""][b"f"])
except ArchiveError as error:
    print(error)
"""
    message, peak = run_python(program + PEAK_MEGABYTES, zip_path).splitlines()
    assert "recorded size" in message
    assert int(peak) < 100


@pytest.mark.needs("linux")
def test_two_gigabytes_stream_in_bounded_memory(zip_path):
    # The odd length keeps the pattern out of step with blocks, so a misplaced block shows.
    piece, count = bytes(range(251)) * 4200, 2040
    crc = 0
    for _ in range(count):
        crc = zlib.crc32(piece, crc)
    assert len(piece) * count > 2 << 30
    zip_path.write_bytes(build(repeated(b"f", piece, count, size=len(piece) * count, crc=crc)))
    program = """
import random, sys
from zipoverlay.archive import Archive, Pool
archive = Archive(sys.argv[1], Pool())
entry = archive.directories[b""][b"f"]
size, step = archive.describe(entry)[1], 128 << 10
pattern = bytes(range(251)) * 600
for offset in [*range(0, size, step), *random.Random(0).sample(range(size), 10)]:
    start = offset % 251
    assert archive.read(entry, offset, step) == pattern[start : start + min(step, size - offset)]
"""
    assert int(run_python(program + PEAK_MEGABYTES, zip_path)) < 100
