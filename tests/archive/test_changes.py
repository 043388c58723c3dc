"""A zip that changes while it is open gives its old bytes or ESTALE."""

import errno
import os

import pytest

from tests.archive.builder import Member, build
from tests.archive.helpers import noise, only_entry, packed, refused
from zipoverlay.archive import file

OLD = build(Member(b"f", b"old bytes"))
NEW = build(Member(b"f", b"new bytes"))


def overwrite(path, data):
    with open(path, "r+b") as file:
        file.write(data)


def overwrite_keeping_times(path, data):
    before = path.stat()
    overwrite(path, data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path, _):
    os.truncate(path, 0)


def replace(path, data):
    path.with_suffix(".new").write_bytes(data)
    path.with_suffix(".new").replace(path)


def remove(path, _):
    path.unlink()


def replace_by_fifo(path, _):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize("change", [overwrite, overwrite_keeping_times, truncate])
def test_a_change_in_place_is_stale(load, zip_path, change):
    archive = load(OLD)
    entry = only_entry(archive)
    assert not archive.changed()
    change(zip_path, NEW)
    assert archive.changed()
    with refused(errno.ESTALE, "^pkg.zip: f: the zip changed"):
        archive.read_all(entry)
    with refused(errno.ESTALE, "changed"):
        archive.read(entry, 1, 2)
    with refused(errno.ESTALE, "changed"):
        next(archive.chunks(entry))


def test_a_change_within_one_clock_tick_is_stale(load, zip_path, monkeypatch):
    load(OLD)
    frozen = zip_path.stat()
    monkeypatch.setattr(file.os, "fstat", lambda _: frozen)
    monkeypatch.setattr(file.time, "time_ns", lambda: frozen.st_ctime_ns)
    archive = load(OLD)
    overwrite(zip_path, NEW)
    with refused(errno.ESTALE, "changed"):
        archive.read(only_entry(archive), 1, 2)


@pytest.mark.parametrize("change", [replace, remove, replace_by_fifo])
def test_a_replaced_zip_is_read_for_as_long_as_it_stays_open(load, descriptors, zip_path, change):
    archive = load(OLD)
    entry = only_entry(archive)
    change(zip_path, NEW)
    assert archive.changed()
    assert archive.read_all(entry) == b"old bytes"
    assert archive.read(entry, 1, 2) == b"ld"
    descriptors.close()
    with refused(errno.ESTALE, "changed"):
        archive.read_all(entry)


def test_a_new_mode_or_link_is_no_change(load, descriptors, zip_path):
    archive = load(OLD)
    zip_path.chmod(0o400)
    os.link(zip_path, zip_path.with_suffix(".link"))
    descriptors.close()
    assert not archive.changed()
    assert archive.read(only_entry(archive), 1, 2) == b"ld"


@pytest.mark.parametrize("method", ["stored", "deflate", "zstd"])
def test_a_change_in_the_middle_of_a_stream_is_stale(load, zip_path, method):
    old, new = noise(1 << 20, seed=1), noise(1 << 20, seed=2)
    archive = load(build(packed(b"f", old, method)))
    entry = only_entry(archive)
    chunks = archive.chunks(entry)
    assert old.startswith(next(chunks))
    assert archive.read(entry, 0, 9) == old[:9]
    overwrite(zip_path, build(packed(b"f", new, method)))
    with refused(errno.ESTALE, "changed"):
        list(chunks)
    with refused(errno.ESTALE, "changed"):
        archive.read(entry, 900_000, 9)
