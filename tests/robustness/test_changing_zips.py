"""Zips that are added, replaced or removed while in use."""

import errno
import os
import threading
import zipfile

import pytest

from tests.robustness.changes import edit, mix
from tests.robustness.site import PACKAGE, attempt, both_fronts, snapshot
from tests.support.mounts import eventually
from tests.support.zips import make_zip
from zipoverlay.overlay.index import Layer

both_ways = pytest.mark.parametrize("way", ["renamed-over", "in-place"])


def replace(site, name, entries, way, **options):
    new = make_zip(site.root / "download", entries, **options)
    if way == "in-place":
        (site.cache / name).write_bytes(new.read_bytes())
    else:
        new.rename(site.cache / name)


@both_fronts
def test_zips_come_and_go_and_keep_their_changes(site, front):
    with site.front(front) as fs:
        edit(fs)
        assert not fs.exists("c.zip")
        assert sorted(fs.listdir(".")) == ["a.zip", "b.zip"]
        site.zip("c.zip", {"c.js": b"c"})
        assert fs.read_bytes("c.zip/c.js") == b"c"

        (site.cache / "a.zip").unlink()
        eventually(lambda: sorted(fs.listdir(".")) == ["b.zip", "c.zip"])
        eventually(lambda: not fs.exists("a.zip/index.js"))
        site.zip("a.zip", PACKAGE)
        eventually(lambda: attempt(fs.read_bytes, "a.zip/index.js") == b"edited")


@both_fronts
@both_ways
def test_the_same_content_keeps_its_changes(site, front, way):
    with site.front(front) as fs:
        mix(fs)
        before = site.snapshot()
        replace(site, "a.zip", dict(reversed(PACKAGE.items())), way, method=zipfile.ZIP_DEFLATED)
        eventually(lambda: attempt(snapshot, fs) == before)
        fs.rename("a.zip/other.js", "a.zip/moved.js")
        assert fs.read_bytes("a.zip/moved.js") == b"other"
    assert not (site.overlay / ".stale").exists()


@both_fronts
@both_ways
def test_other_content_replaces_the_old(site, front, way, caplog):
    with site.front(front) as fs:
        edit(fs)
        fs.unlink("a.zip/other.js")
        snapshot(fs)
        assert not fs.exists("a.zip/added.js")
        replace(site, "a.zip", {"index.js": b"v2", "other.js": b"v2", "added.js": b"v2"}, way)
        for name in ("index.js", "other.js", "added.js"):
            eventually(lambda name=name: attempt(fs.read_bytes, f"a.zip/{name}") == b"v2")
        assert sorted(fs.listdir("a.zip")) == ["added.js", "index.js", "other.js"]
        assert "a.zip has new content" in site.warnings(front, caplog)
        assert (site.overlay / "a.zip/index.js").read_bytes() == b"edited"

        fs.write_bytes("a.zip/added.js", b"v2 edited")
        assert fs.read_bytes("a.zip/index.js") == b"v2"
    (kept,) = site.overlay.glob(".stale/*/a.zip/index.js")
    assert kept.read_bytes() == b"edited"


@both_fronts
def test_an_open_file_reads_its_old_bytes_or_is_stale(site, front):
    size, ways = 600_000, ["renamed-over", "in-place", "removed"]
    for way in ways:
        site.zip(f"{way}.zip", {"file": b"o" * size})
    with site.front(front) as fs:
        for way in ways:
            with fs.open(f"{way}.zip/file", "rb", buffering=0) as file:
                assert file.read(1) == b"o"
                if way == "removed":
                    (site.cache / f"{way}.zip").unlink()
                else:
                    replace(site, f"{way}.zip", {"file": b"n" * size, "mark": b""}, way)
                file.seek(size // 2)
                assert attempt(file.read, 4) in (b"oooo", errno.ESTALE), way
                eventually(lambda way=way: attempt(fs.listdir, f"{way}.zip") != ["file"])
                file.seek(size - 4)
                assert attempt(file.read, 4) in (b"oooo", errno.ESTALE), way


def test_a_read_during_the_switch_to_a_repacked_zip_gets_its_own_file(site, monkeypatch):
    entries = {"lib/a": b"a", "lib/b": b"b"}
    site.zip("b.zip", entries)
    inspect, readers, results = Layer.inspect, [], []

    def read_meanwhile(layer):
        if not readers:
            readers.append(
                threading.Thread(target=lambda: results.append(fs.read_bytes("b.zip/lib/a")))
            )
            readers[0].start()
            readers[0].join(0.2)  # A reader may rightly wait for the switch to end.
        return inspect(layer)

    with site.library() as fs:
        assert fs.read_bytes("b.zip/lib/a") == b"a"
        monkeypatch.setattr(Layer, "inspect", read_meanwhile)
        site.zip("b.zip", dict(reversed(entries.items())))
        assert eventually(lambda: results) == [b"a"]


@both_fronts
def test_the_whole_cache_can_vanish_and_return(site, front):
    with site.front(front) as fs:
        edit(fs)
        before = snapshot(fs)
        for name in os.listdir(site.cache):
            (site.cache / name).unlink()
        site.cache.rmdir()
        eventually(lambda: fs.listdir(".") == [])
        site.fill()
        eventually(lambda: attempt(snapshot, fs) == before)
