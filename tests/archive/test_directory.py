"""Finding and parsing the central directory."""

import errno
import os
import zipfile

import libarchive
import pytest

from tests.archive.builder import Member, build, field
from tests.archive.helpers import contents, entries, noise, refused, run_python
from tests.support.zips import Dir, File, Symlink, make_zip
from zipoverlay.archive import IMPLIED, Archive

MEMBERS = Member(b"a", b"first"), Member(b"d/b", b"second" * 50, method=8)
CONTENTS = {b"a": b"first", b"d": None, b"d/b": b"second" * 50}


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
)
def test_agrees_with_zipfile_and_libarchive(zip_path, descriptors, method):
    files = {f"pkg/{size % 3}/{size}.js": noise(size) for size in (0, 1, 70, 4096, 300_000)}
    others = {"pkg/run": File("#!", 0o755), "pkg/link": Symlink("run"), "pkg/empty": Dir(0o700)}
    make_zip(zip_path, files | others, method=method)
    archive = Archive(str(zip_path), descriptors)
    ours = {
        path.decode(): (archive.describe(entry)[0], archive.read_all(entry))
        for path, entry in entries(archive).items()
    }

    with zipfile.ZipFile(zip_path) as peer:
        assert ours == {
            info.filename.rstrip("/"): (info.external_attr >> 16, peer.read(info))
            for info in peer.infolist()
        }
        crc = peer.getinfo("pkg/run").CRC
    assert archive.checksum(entries(archive)[b"pkg/run"]) == crc
    with libarchive.file_reader(str(zip_path)) as peer:
        assert ours == {
            member.pathname.rstrip("/"): (member.mode, read_with_libarchive(member))
            for member in peer
        }


def read_with_libarchive(member):
    if member.issym:
        return member.linkpath.encode()
    return next(member.get_blocks(member.size)) if member.size else b""


@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("prefix", [b"", b"#!/bin/sh\nexit\n"])
@pytest.mark.parametrize("comment", [b"", b"PK\5\6 is no end record", b"c" * 0xFFFF], ids=len)
def test_every_kind_of_container(load, zip64, streamed, prefix, comment):
    data = build(*MEMBERS, comment=comment, zip64=zip64, descriptors=streamed)
    assert contents(load(prefix + data)) == CONTENTS


def test_a_digital_signature_may_end_the_directory(load):
    assert contents(load(build(*MEMBERS, signature=bytes(256)))) == CONTENTS


def test_bytes_after_the_end_are_ignored(load):
    assert contents(load(build(*MEMBERS) + b"trailing")) == CONTENTS


@pytest.mark.parametrize("inner", [build(Member(b"inner")), build()], ids=["full", "empty"])
def test_a_zip_in_the_comment_is_only_a_comment(load, inner):
    assert contents(load(build(*MEMBERS, comment=inner))) == CONTENTS


def test_comments_and_extra_fields_of_any_length(load):
    members = (
        Member(b"a", b"1", comment=b"PK\1\2"),
        Member(b"b", b"2", extra=field(0xCAFE, b"x") + b"\0\0", local_extra=bytes(5000)),
        Member(b"c", b"3", local_extra=bytes(28)),
    )
    assert contents(load(build(*members))) == {b"a": b"1", b"b": b"2", b"c": b"3"}


def test_an_empty_zip_has_a_root(load):
    assert load(build()).directories == {b"": {}}


def test_more_entries_than_the_end_record_can_count(load):
    archive = load(build(*(Member(b"%d" % number) for number in range(66_000))))
    assert len(archive.directories[b""]) == 66_000


def test_directories_are_implied_until_they_have_a_record(load):
    archive = load(build(Member(b"a/b/c/file"), Member(b"a/b/", b""), Member(b"empty/", b"")))
    found = entries(archive)
    assert set(archive.directories) == {b"", b"a", b"a/b", b"a/b/c", b"empty"}
    assert {path for path in found if found[path] == IMPLIED} == {b"a", b"a/b/c"}
    assert found[b"a/b/c/file"] == 0


def test_every_half_written_zip_is_refused(load):
    # The stored zip inside has an end record that must not be taken for the outer one's.
    whole = build(Member(b"inner.zip", build(Member(b"x"))), *MEMBERS)
    for length in range(len(whole)):
        with refused(errno.EIO, "^pkg.zip: no central directory.*yarn install"):
            load(whole[:length])


def test_a_damaged_record_is_refused(load):
    head, _, tail = build(*MEMBERS).rpartition(b"PK\1\2")
    with refused(errno.EIO, "central directory is damaged"):
        load(head + b"PK\1\3" + tail)


def test_a_split_zip_is_refused(load):
    data = bytearray(build(*MEMBERS))
    data[-18] = 1
    with refused(errno.EIO, "split over several files"):
        load(data)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_only_a_regular_file_is_a_zip(zip_path, descriptors, make):
    make(zip_path)
    with refused(errno.EIO, "not a regular file"):
        Archive(str(zip_path), descriptors)


def test_a_missing_zip_is_an_ordinary_error(zip_path, descriptors):
    with pytest.raises(FileNotFoundError):
        Archive(str(zip_path), descriptors)


def test_importing_loads_nothing_heavy():
    code = """
import sys
before = set(sys.modules)
import zipoverlay.archive
heavy = {"zipfile", "dataclasses", "pathlib", "libarchive", "ctypes", "xxhash"}
print(heavy & set(sys.modules) - before)
"""
    assert run_python(code) == "set()"
