"""A process that is killed at any step leaves the old state or the new one."""

import itertools
import os
import signal
import stat

import pytest

from tests.robustness.changes import CHANGES, SEALED_CHANGES, edit, hollow
from tests.robustness.processes import KILLED, command, die, fork, result_of, wait
from tests.robustness.site import LARGE, Site, append, difference, snapshot
from tests.support.mounts import eventually, mounted_below, server_pid
from tests.support.users import as_ordinary_user

STEPS = (
    *("open", "write", "pwrite", "pwritev", "ftruncate", "mkdir", "rmdir", "unlink", "rename"),
    *("link", "symlink", "chmod", "chown", "utime"),
)


def die_at_step(number):
    """From now on, count the calls that change a disk. Half of a log record is a step too."""
    steps, write = itertools.count(), os.write

    def counted(name, call):
        def step(*arguments, **options):
            if (name != "open" or arguments[1] & os.O_CREAT) and next(steps) == number:
                die()
            is_record = name == "write" and bytes(arguments[1][-1:]) == b"\0"
            if is_record and next(steps) == number:
                write(arguments[0], arguments[1][:-3])
                die()
            return call(*arguments, **options)

        return step

    for name in STEPS:
        setattr(os, name, counted(name, getattr(os, name)))


def untimed(state):
    """`gc` drops a copy that differs from the zip's entry only in its times."""
    return {
        path: (each[0], each[-1]) if type(each) is tuple else each for path, each in state.items()
    }


def kill_at_every_step(site, prepare, change):
    """Returns how many steps there were."""

    def start(name):
        site.overlay = site.root / f"overlay-{name}"
        with site.library() as fs:
            prepare(fs)

    def doomed(number):
        fs = site.library()
        die_at_step(number)
        change(fs)

    start("whole")
    old = site.snapshot()
    with site.library() as fs:
        change(fs)
    new = site.snapshot()

    for number in range(1000):
        start(number)
        status = wait(fork(doomed, number))
        with site.library() as fs:
            found = snapshot(fs)
            if status == 0:
                assert found == new, difference(found, new)
                return number
            assert status == KILLED
            assert found in (old, new), f"step {number}: {difference(old, found)}"
            if found == old:
                change(fs)
        site.gc()
        found = site.snapshot()
        assert untimed(found) == untimed(new), f"after step {number}: {difference(found, new)}"
        litter = [*site.overlay.glob("*/.zipoverlay/tmp/*"), *site.overlay.glob(".removing/*")]
        assert not litter, f"after step {number}: {litter}"
    raise AssertionError("the change never ends")


@pytest.fixture
def no_syncs(monkeypatch):
    """They take most of the time, and make no difference to what a killed process leaves."""
    monkeypatch.setattr(os, "fsync", lambda fd: None)


@pytest.mark.parametrize("name", CHANGES)
def test_a_killed_change_is_whole_or_absent(site, no_syncs, name):
    assert kill_at_every_step(site, *CHANGES[name]) > 0


def test_a_killed_copy_of_a_large_file_is_whole_or_absent(site, no_syncs):
    site.zip("a.zip", {"index.js": b"index", "large": LARGE})
    assert kill_at_every_step(site, edit, lambda fs: append(fs, "a.zip/large", b"+")) > 10


def kill_sealed_changes(root):
    os.fsync = lambda fd: None
    return [
        kill_at_every_step(Site(f"{root}/{name}").fill(), *change)
        for name, change in SEALED_CHANGES.items()
    ]


def test_read_only_modes_survive_an_ordinary_users_crash(tmp_path):
    done = as_ordinary_user(command(kill_sealed_changes, tmp_path), cwd=tmp_path, owns=[tmp_path])
    assert min(result_of(done)) > 5


def chmod_after_a_crash(root):
    site = Site(root).fill()

    def die_in_debt():
        rename = os.rename

        def last_step(*arguments, **options):
            rename(*arguments, **options)
            die()

        os.rename = last_step
        site.library().write_bytes("a.zip/sealed/open.js", b"edited")

    with site.library() as fs:
        fs.utime("a.zip/sealed")
        assert wait(fork(die_in_debt)) == KILLED
        fs.chmod("a.zip/sealed", 0o750)
    return site.snapshot()["a.zip/sealed"]


def test_a_dead_writers_loan_does_not_undo_a_later_chmod(tmp_path):
    done = as_ordinary_user(command(chmod_after_a_crash, tmp_path), cwd=tmp_path, owns=[tmp_path])
    assert result_of(done) == stat.filemode(stat.S_IFDIR | 0o750)


def leave_garbage(fs):
    edit(fs)
    hollow(fs)
    fs.rmdir("a.zip/lib/deep")
    fs.write_bytes("a.zip/other.js", b"other")
    fs.utime("a.zip/other.js", ns=(0, fs.stat("a.zip/lib/one.js").st_mtime_ns))
    fs.chmod("a.zip/sealed/inner/fixed.js", 0o444)
    fs.chmod("b.zip/b.js", 0o644)


def test_a_killed_gc_changes_nothing_that_shows(site, no_syncs):
    assert kill_at_every_step(site, leave_garbage, lambda fs: site.gc()) > 10
    assert sorted(os.listdir(site.overlay / "a.zip")) == [".zipoverlay", "index.js", "lib"]
    assert not (site.overlay / "b.zip").exists()


def test_a_killed_gc_takes_an_unused_package_whole_or_not_at_all(site, no_syncs):
    assert kill_at_every_step(site, leave_garbage, lambda fs: site.gc(unused=["a.zip"])) > 3
    assert not (site.overlay / "a.zip").exists()


def test_a_live_reader_finds_a_change_that_its_killed_writer_never_announced(site):
    def doomed():
        fs = site.library()
        os.utime = lambda *arguments, **options: die()
        fs.unlink("a.zip/other.js")

    with site.library() as fs:
        edit(fs)
        assert wait(fork(doomed)) == KILLED
        eventually(lambda: not fs.exists("a.zip/other.js"))


def test_synced_changes_survive_a_killed_server(site):
    with site.mount() as view:
        view.unlink("a.zip/other.js")
        view.rename("a.zip/lib", "a.zip/moved")
        for path in ("a.zip/index.js", "a.zip/moved/new.js"):
            with view.open(path, "ab", buffering=0) as file:
                file.write(b" synced")
                os.fsync(file.fileno())
        before = snapshot(view)
        os.kill(server_pid(site.view), signal.SIGKILL)
        eventually(lambda: not mounted_below(site.view))
        with site.mount() as again:
            assert snapshot(again) == before
            assert again.read_bytes("a.zip/index.js") == b"index synced"
