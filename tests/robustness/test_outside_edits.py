"""Other programs that edit the overlay folder directly."""

import logging
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.robustness.changes import delete_deep, edit, mix
from tests.robustness.processes import OWN_NAMESPACE, fork, isolated, wait
from tests.robustness.site import OnDisk, Site, append, attempt, both_fronts, snapshot
from tests.support.mounts import eventually, server_log, server_pid


def shows_the_disk(site, *fronts):
    truth = site.snapshot()
    eventually(lambda: all(attempt(snapshot, fs) == truth for fs in fronts))
    return truth


def is_watching(pid, folder):
    wanted = f" ino:{folder.stat().st_ino:x} "
    notes = (attempt(path.read_text) for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return any(wanted in str(note) for note in notes)


def save_as_editors_do(disk):
    disk.write_bytes("a.zip/.index.js.swp", b"saved")
    disk.rename("a.zip/.index.js.swp", "a.zip/index.js")


def add_a_tree(disk):
    disk.makedirs("a.zip/lib/deep/more")
    disk.write_bytes("a.zip/lib/deep/more/new.js", b"new")


def add_a_package(disk):
    disk.mkdir("b.zip")
    disk.write_bytes("b.zip/b.js", b"by hand")


def swap_a_folder_for_a_file(disk):
    shutil.rmtree(disk.root / "a.zip/moved")
    disk.write_bytes("a.zip/moved", b"file")


EDITS = [
    lambda disk: append(disk, "a.zip/index.js", b"+"),
    lambda disk: disk.write_bytes("a.zip/index.js", b"EDITED+"),
    save_as_editors_do,
    lambda disk: disk.chmod("a.zip/index.js", 0o600),
    lambda disk: disk.unlink("a.zip/index.js"),
    lambda disk: disk.write_bytes("a.zip/other.js", b"covered"),
    add_a_tree,
    lambda disk: disk.write_bytes("a.zip/lib/deep/more/new.js", b"NEW"),
    lambda disk: disk.rename("a.zip/lib", "a.zip/moved"),
    lambda disk: disk.write_bytes("a.zip/moved/deep/more/new.js", b"moved"),
    swap_a_folder_for_a_file,
    lambda disk: disk.unlink("a.zip/.zipoverlay/tombstones"),
    add_a_package,
]


def test_direct_edits_show_in_the_mount_and_the_library(site):
    with site.mount() as view, site.library() as fs:
        edit(fs)
        fs.rmdir("a.zip/empty")
        before = shows_the_disk(site, view, fs)
        for pid in (os.getpid(), server_pid(site.view)):
            eventually(lambda pid=pid: is_watching(pid, site.overlay))
        for step in EDITS:
            step(OnDisk(site.overlay))
            after = shows_the_disk(site, view, fs)
            assert after != before
            before = after


@pytest.mark.parametrize("removed", ["overlay", "overlay/a.zip"])
def test_removing_the_overlay_resets_the_view_and_writing_goes_on(site, removed):
    pristine = site.snapshot()
    with site.mount() as view, site.library() as fs:
        for writer in (view, fs):
            mix(writer)
            writer.rmdir("a.zip/lib/deep")
            writer.mkdir("a.zip/lib/deep")
            assert shows_the_disk(site, view, fs) != pristine
            subprocess.run(["rm", "-rf", site.root / removed], check=True)
            assert shows_the_disk(site, view, fs) == pristine


@both_fronts
def test_a_write_right_after_the_overlay_is_removed_is_kept(site, front):
    with site.front(front) as fs:
        for path in ("a.zip/index.js", "a.zip/lib/one.js"):
            edit(fs)
            fs.write_bytes("a.zip/lib/one.js", b"edited")
            shutil.rmtree(site.overlay)
            fs.write_bytes(path, b"after")
            assert (site.overlay / path).read_bytes() == b"after"


@both_fronts
def test_an_overlay_that_is_swapped_for_another_shows(site, front):
    with site.library() as fs:
        delete_deep(fs)
    site.overlay.rename(site.root / "saved")
    with site.front(front) as fs:
        edit(fs)
        snapshot(fs)
        site.overlay.rename(site.root / "dropped")
        (site.root / "saved").rename(site.overlay)
        assert "a.zip/lib/deep" not in shows_the_disk(site, fs)


def test_an_overlay_that_lived_between_two_looks_is_forgotten(site):
    with site.library() as fs:
        fs.unlink("a.zip/index.js")
        shutil.rmtree(site.overlay)
        eventually(lambda: fs.exists("a.zip/index.js"))


def overflow_the_queue(site, pid):
    """Makes a change that the process cannot hear of, because its queue is full."""
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    eventually(lambda: is_watching(pid, site.overlay / "a.zip"))
    os.kill(pid, signal.SIGSTOP)
    try:
        # The kernel merges an event only with the one just before it.
        for number in range(limit + 100):
            os.utime(site.overlay / "a.zip" / ("index.js", "other.js")[number % 2])
        (site.overlay / "a.zip/index.js").write_bytes(b"unheard")
        (site.overlay / "a.zip/new.js").write_bytes(b"new")
    finally:
        os.kill(pid, signal.SIGCONT)


def edit_past_an_overflow(root, front):
    site = Site(root)
    with site.front(front) as fs:
        edit(fs)
        fs.write_bytes("a.zip/other.js", b"edited")
        snapshot(fs)
        pid = os.getpid() if front == "library" else server_pid(site.view)
        assert wait(fork(overflow_the_queue, site, pid)) == 0
        shows_the_disk(site, fs)
        return fs.read_bytes("a.zip/index.js").decode()


@both_fronts
def test_edits_show_after_the_event_queue_overflows(site, front):
    assert isolated(edit_past_an_overflow, site.root, front) == "unheard"


def edit_at_the_watch_limit(root, front):
    assert Path("/proc/self/uid_map").read_text().split()[2] == "1", "not in a user namespace"
    Path("/proc/sys/user/max_inotify_watches").write_text("8")
    site = Site(root)
    logging.basicConfig(filename=site.root / "library.log")

    def log():
        return server_log(site.view) if front == "mount" else Path(root, "library.log").read_text()

    with site.front(front) as fs:
        edit(fs)
        eventually(
            lambda: is_watching(server_pid(site.view) if front == "mount" else "self", site.overlay)
        )
        deepest = site.overlay / "a.zip" / "/".join("0123456789")
        deepest.mkdir(parents=True)
        eventually(lambda: "watch limit" in log())
        for content in (b"first", b"again"):
            shows_the_disk(site, fs)
            (deepest / "new.js").write_bytes(content)
        shows_the_disk(site, fs)
        return log()


@both_fronts
def test_the_watch_limit_is_reported_and_edits_still_show(site, front):
    log = isolated(edit_at_the_watch_limit, site.root, front, under=OWN_NAMESPACE)
    assert log.count("fs.inotify.max_user_watches") == 1
