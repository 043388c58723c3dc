"""A bug in one request fails that request only."""

import errno

from tests.robustness.processes import altered_mount
from tests.robustness.site import LARGE, append, attempt, snapshot
from zipoverlay.archive import Archive
from zipoverlay.vfs import names


def plant_bugs(root):
    def bug(*arguments):
        raise ZeroDivisionError("planted")

    # One strikes with the layer locked, the other on the thread that does slow work.
    names._add_tombstone = Archive.chunks = bug


def test_a_bug_gives_eio_and_a_log_line_and_the_mount_lives(site):
    site.zip("b.zip", {"large": LARGE})
    before = site.snapshot()
    with altered_mount(site, plant_bugs) as view:
        assert attempt(view.unlink, "a.zip/index.js") == errno.EIO
        assert attempt(append, view, "b.zip/large", b"+") == errno.EIO
        assert snapshot(view) == before
        view.write_bytes("a.zip/new.js", b"new")
        with site.library() as fs:
            fs.unlink("a.zip/index.js")
        assert not view.exists("a.zip/index.js")
    log = (site.root / "server.log").read_text()
    assert "UNLINK request fail with EIO" in log
    assert "WRITE request fail with EIO" in log
    assert "ZeroDivisionError: planted" in log
