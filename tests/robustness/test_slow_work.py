"""While a large copy-up or inflate is held up, everyone else carries on."""

import fcntl
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.robustness.processes import PATIENCE, altered_mount
from tests.robustness.site import LARGE, append, both_fronts
from tests.support.mounts import eventually
from zipoverlay.archive.streams import BLOCK_SIZE, Cursor


def gate_large_entries(root, patch=setattr):
    advance = Cursor.advance

    def gated(cursor):
        block = advance(cursor)
        if len(block) == BLOCK_SIZE:
            Path(root, "entered").touch()
            eventually(Path(root, "released").exists, 3 * PATIENCE)
        return block

    patch(Cursor, "advance", gated)


@contextmanager
def held_up(site, front, monkeypatch, work):
    """Yields the front, a way to run a step on it, and the future of `work`, which is stuck."""
    site.zip("c.zip", {"large": LARGE, "small": b"small"}, method=zipfile.ZIP_DEFLATED)
    if front == "library":
        gate_large_entries(site.root, monkeypatch.setattr)
    opened = site.library() if front == "library" else altered_mount(site, gate_large_entries)
    with opened as fs, ThreadPoolExecutor(2) as pool:
        try:
            slow = pool.submit(work, fs)
            eventually((site.root / "entered").exists)
            yield fs, lambda *step: pool.submit(*step).result(PATIENCE), slow
            assert not slow.done()
        finally:
            (site.root / "released").touch()
        slow.result(PATIENCE)


def copy_up(fs):
    append(fs, "c.zip/large", b"+")


def inflate(fs):
    with fs.open("c.zip/large", "rb") as file:
        assert file.read() == LARGE


@both_fronts
@pytest.mark.parametrize("work", [copy_up, inflate])
def test_others_read_and_write_meanwhile(site, front, work, monkeypatch):
    with held_up(site, front, monkeypatch, work) as (fs, run, _), site.library() as other:
        assert run(fs.read_bytes, "a.zip/index.js") == b"index"
        assert run(fs.read_bytes, "c.zip/small") == b"small"
        assert sorted(run(fs.listdir, "c.zip")) == ["large", "small"]
        run(fs.write_bytes, "c.zip/new", b"new")
        run(other.unlink, "c.zip/small")
        run(site.gc)
        assert not run(fs.exists, "c.zip/small")
    assert site.snapshot()["c.zip/large"][-1] == LARGE + (b"+" if work is copy_up else b"")


@pytest.mark.parametrize(
    ("change", "left"),
    [
        (lambda fs: fs.write_bytes("c.zip/large", b"replaced"), b"replaced+"),
        (lambda fs: fs.unlink("c.zip/large"), None),
    ],
    ids=["replaced", "deleted"],
)
def test_a_late_copy_does_not_undo_what_happened_meanwhile(site, monkeypatch, change, left):
    with held_up(site, "library", monkeypatch, copy_up) as (_, run, _), site.library() as other:
        run(change, other)
    assert site.snapshot().get("c.zip/large", [None])[-1] == left


def test_a_large_copy_waits_for_a_busy_layer(site):
    site.zip("c.zip", {"large": LARGE})
    with altered_mount(site, gate_large_entries) as view, ThreadPoolExecutor(1) as pool:
        slow = pool.submit(copy_up, view)
        eventually((site.root / "entered").exists)
        folder = os.open(site.overlay / "c.zip", os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            (site.root / "released").touch()
            # Long enough for the server to stop polling for the lock.
            assert not wait([slow], 0.6).done
        finally:
            os.close(folder)
        slow.result(PATIENCE)
        assert view.read_bytes("c.zip/large") == LARGE + b"+"
