import bz2
import lzma
import random
import stat
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.archive.builder import Member, deflate, zstd_frame
from zipoverlay.archive import ArchiveError


def _zip_lzma(data):
    # The .lzma container is five bytes of settings, eight of size, then the stream.
    alone = lzma.compress(data, lzma.FORMAT_ALONE, preset=0)
    return b"\x09\x14\x05\x00" + alone[:5] + alone[13:]


METHODS = {
    "stored": (0, bytes),
    "deflate": (8, deflate),
    "bzip2": (12, bz2.compress),
    "lzma": (14, _zip_lzma),
    "zstd": (93, zstd_frame),
    "xz": (95, lambda data: lzma.compress(data, preset=0)),
}


def packed(name, data, method, **fields):
    number, compress = METHODS[method]
    flags = 2 if method == "lzma" else 0
    return Member(name, data, number, flags=flags, payload=compress(data), **fields)


def noise(size, seed=0):
    """Bytes that compress to about half, and never repeat."""
    return random.Random(seed).randbytes(size // 2 + 1).hex().encode()[:size]


def entries(archive):
    """Every entry by its whole path."""
    return {
        (directory + b"/" + name if directory else name): entry
        for directory, names in archive.directories.items()
        for name, entry in names.items()
    }


def contents(archive):
    """Every path's bytes; None for a directory."""
    return {
        path: None if stat.S_ISDIR(archive.describe(entry)[0]) else archive.read_all(entry)
        for path, entry in entries(archive).items()
    }


def only_entry(archive):
    (entry,) = entries(archive).values()
    return entry


@contextmanager
def refused(code, words):
    with pytest.raises(ArchiveError, match=words) as caught:
        yield
    assert caught.value.errno == code


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()
