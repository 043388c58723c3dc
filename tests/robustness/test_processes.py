"""Several processes on one overlay, through the library and the mount."""

import errno
import mmap
import multiprocessing
import os
import signal
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.robustness.changes import CHANGES, edit, overwrite_start
from tests.robustness.processes import KILLED, PATIENCE, die, fork, wait
from tests.robustness.site import (
    LARGE,
    PACKAGE,
    OnDisk,
    Site,
    append,
    attempt,
    both_fronts,
    difference,
    snapshot,
)
from tests.support.mounts import eventually, requests
from zipoverlay import system
from zipoverlay.archive.streams import Cursor
from zipoverlay.vfs import watcher

ABSENT = ["lib/new.js", "lib/made", "lib/pointer", "lib/twin.js", "lib/moved.js", "moved"]


@pytest.fixture(autouse=True)
def no_watcher(monkeypatch):
    """So that the library learns of a change from the journal, or not at all."""
    monkeypatch.setattr(watcher, "_TICK_SECONDS", 3600)


class Renamed:
    """Points the changes at archives of their own, so that they can all share one mount."""

    def __init__(self, fs, prefix):
        self._fs, self._prefix = fs, prefix

    def __getattr__(self, name):
        def own(word):
            return self._prefix + word if isinstance(word, str) and ".zip" in word else word

        return lambda *words, **options: getattr(self._fs, name)(*map(own, words), **options)


def look(fs):
    # By name first, because a listing would refresh what the kernel remembers.
    paths = [f"a.zip/{name}" for name in (*ABSENT, *PACKAGE)]
    by_name = {f"{path}?": attempt(lambda path: fs.lstat(path).st_mode, path) for path in paths}
    return by_name | snapshot(fs, "a.zip") | snapshot(fs, "b.zip")


@pytest.mark.parametrize("writer", ["library", "mount"])
def test_every_change_is_seen_by_the_next_operation(site, writer):
    for name in CHANGES:
        for archive in ("a.zip", "b.zip"):
            os.link(site.cache / archive, site.cache / f"{name}-{archive}")
    with site.mount() as view, site.library() as one, site.library() as other:
        for name, steps in CHANGES.items():
            mounted, reader, writing = (Renamed(fs, f"{name}-") for fs in (view, one, other))
            look(mounted), look(reader)
            for step in steps:
                step(mounted if writer == "mount" else writing)
                seen = look(mounted), look(reader)
                with site.library() as fresh:
                    truth = look(Renamed(fresh, f"{name}-"))
                assert [difference(each, truth) for each in seen] == [{}, {}], name


def test_a_second_mount_follows_the_first(site):
    with site.mount() as one, site.mount(at=site.root / "second") as other:
        before = snapshot(other)
        edit(one)
        one.rename("a.zip/lib", "a.zip/moved")
        other.unlink("a.zip/other.js")
        assert snapshot(one) == snapshot(other) == site.snapshot() != before


@pytest.mark.parametrize(
    ("holder", "writer"), [("library", "library"), ("library", "mount"), ("mount", "library")]
)
def test_an_open_file_follows_the_other_sides_changes(site, holder, writer):
    site.zip("b.zip", {f"{kind}-{fate}": b"old" for kind in ("zip", "copy") for fate in "wrud"})
    with site.front(holder) as fs, site.front(writer) as other, ExitStack() as stack:
        for kind in ("zip", "copy", "new"):
            paths = written, renamed, unlinked, displaced = [f"b.zip/{kind}-{x}" for x in "wrud"]
            for path in paths if kind != "zip" else ():
                other.write_bytes(path, b"old")
            files = [stack.enter_context(fs.open(path, "r+b", buffering=0)) for path in paths]
            assert files[0].read() == b"old"

            append(other, written, b"+")
            other.rename(renamed, f"{renamed}-moved")
            overwrite_start(other, f"{renamed}-moved")
            other.unlink(unlinked)
            other.write_bytes("b.zip/next", b"next")
            other.rename("b.zip/next", displaced)

            files[0].seek(0)
            assert [file.read() for file in files] == [b"old+", b"Xld", b"old", b"old"], kind
            for file in files:
                file.write(b"!")
                file.seek(0)
            assert [file.read() for file in files] == [b"old+!", b"Xld!", b"old!", b"old!"], kind
            after = [attempt(other.read_bytes, path) for path in (*paths, f"{renamed}-moved")]
            assert after == [b"old+!", errno.ENOENT, errno.ENOENT, b"next", b"Xld!"], kind


def test_a_mapping_of_the_mount_follows_the_librarys_changes(site):
    with (
        site.mount() as view,
        site.library() as fs,
        view.open("a.zip/index.js", "r+b") as file,
        mmap.mmap(file.fileno(), 0) as mapping,
    ):
        assert mapping[:] == b"index"
        overwrite_start(fs, "a.zip/index.js")
        assert mapping[:] == b"Xndex"
        fs.rename("a.zip/index.js", "a.zip/moved.js")
        mapping[1:2] = b"Y"
        mapping.flush()
        assert fs.read_bytes("a.zip/moved.js") == b"XYdex"
        fs.unlink("a.zip/moved.js")
        # Read first: were the file lost, touching the mapping would end the test run.
        assert os.pread(file.fileno(), 9, 0) == b"XYdex"
        assert mapping[:] == b"XYdex"


def test_a_mapping_from_the_library_follows_the_mounts_changes(site):
    with (
        site.mount() as view,
        site.library() as fs,
        fs.open("a.zip/index.js", "r+b") as file,
        mmap.mmap(file.fileno(), 0) as mapping,
    ):
        overwrite_start(view, "a.zip/index.js")
        view.unlink("a.zip/index.js")
        assert mapping[:] == b"Xndex"


FIRST_WRITES = {f"small-{number}": b"-" * 8 for number in range(20)} | {"large": LARGE}
LINES = 100


def compete(root, front, number, barrier, inherited=None):
    site = Site(root)
    fs = OnDisk(site.view) if front == "mount" else inherited or site.library()
    for name in FIRST_WRITES:
        with fs.open(f"b.zip/{name}", "r+b", buffering=0) as file:
            file.seek(number)
            barrier.wait(3 * PATIENCE)
            file.write(b"%d" % number)
    with fs.open("b.zip/log", "ab", buffering=0) as log:
        barrier.wait(PATIENCE)
        for line in range(LINES):
            log.write(b"%d %d\n" % (number, line))
    append(fs, "b.zip/created", b"%d" % number)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_first_writes_and_appends_lose_nothing(site, method):
    site.zip("b.zip", FIRST_WRITES | {"log": b"zipped\n"})
    context = multiprocessing.get_context(method)
    fronts = ["library", "library", "mount"]
    barrier = context.Barrier(len(fronts))
    with site.mount() as view, site.library() as fs:
        fs.listdir("b.zip")
        inherited = fs if method == "fork" else None
        workers = [
            context.Process(target=compete, args=(site.root, front, number, barrier, inherited))
            for number, front in enumerate(fronts)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(3 * PATIENCE)
            worker.kill()
        assert [worker.exitcode for worker in workers] == [0, 0, 0]
        lines = [b"%d %d" % (number, line) for number in range(3) for line in range(LINES)]
        for each in (fs, view):
            for name, content in FIRST_WRITES.items():
                assert each.read_bytes(f"b.zip/{name}") == b"012" + content[3:], name
            assert sorted(each.read_bytes("b.zip/log").splitlines()) == sorted([b"zipped", *lines])
            assert sorted(each.read_bytes("b.zip/created")) == list(b"012")


@both_fronts
def test_a_reader_that_has_lost_records_rereads_the_disk(site, front):
    with site.front(front) as fs, site.library() as other:
        edit(other)
        before = snapshot(fs)
        with fs.open("a.zip/index.js", "rb", buffering=0) as held:
            # Unannounced changes stand for the ones whose records are then lost.
            tree = other._tree
            tree.log = lambda *change: None
            other.rename("a.zip/lib", "a.zip/moved")
            other.unlink("a.zip/other.js")
            append(other, "a.zip/index.js", b"+")
            del tree.log
            os.unlink(tree.journal.path)
            other.mkdir("b.zip/made")
            assert snapshot(fs) == site.snapshot() != before
            assert held.read() == b"edited+"


def test_gc_loses_no_write_that_races_with_it(site):
    def collect():
        while not (site.root / "done").exists():
            site.gc()

    collector = fork(collect)
    try:
        with site.library() as fs:
            for number in range(40):
                with fs.open("b.zip/b.js", "r+b", buffering=0) as file:
                    for content in (b"b", b"%d" % (number % 10)):
                        file.seek(0)
                        file.write(content)
                assert fs.read_bytes("b.zip/b.js") == content
                fs.write_bytes("b.zip/b.js", b"b")
    finally:
        (site.root / "done").touch()
        status = wait(collector)
    assert status == 0


def test_the_mount_serves_readers_while_a_stopped_writer_holds_the_lock(site):
    def stop_midway():
        fs = site.library()
        os.rename = lambda *arguments, **options: os.kill(os.getpid(), signal.SIGSTOP)
        fs.chmod("a.zip/other.js", 0o600)

    with site.mount() as view, ThreadPoolExecutor(2) as pool:
        edit(view)
        writer = fork(stop_midway)
        try:
            assert os.WIFSTOPPED(os.waitpid(writer, os.WUNTRACED)[1])
            asked = requests(site.view).get("WRITE", 0)
            waiting = pool.submit(append, view, "a.zip/lib/one.js", b"+")
            eventually(lambda: requests(site.view)["WRITE"] > asked)
            for path, content in [("b.zip/b.js", b"b"), ("a.zip/other.js", b"other")]:
                assert pool.submit(view.read_bytes, path).result(PATIENCE) == content
            assert not waiting.done()
        finally:
            os.kill(writer, signal.SIGKILL)
            wait(writer)
        waiting.result(PATIENCE)
        assert view.read_bytes("a.zip/lib/one.js") == b"one+"


@pytest.mark.parametrize("python", ["this one", "conda's"])
def test_a_forked_appender_does_not_move_the_parents_writes(site, monkeypatch, python):
    if python == "conda's":
        monkeypatch.delattr(os, "RWF_APPEND", raising=False)

    def keep_appending():
        with fs.open("a.zip/new", "ab", buffering=0) as log:
            for _ in range(3000):
                log.write(b"+")

    with site.library() as fs, fs.open("a.zip/new", "wb", buffering=0) as file:
        file.write(b"0")
        child = fork(keep_appending)
        while os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            file.seek(0)
            file.write(b"1")
        assert wait(child) == 0
        content = fs.read_bytes("a.zip/new")
        assert (len(content), content.count(b"+")) == (3001, 3000)


def test_a_killed_writers_child_keeps_no_lock(site):
    leash, holder = os.pipe()

    def doomed():
        os.close(holder)
        fs = site.library()
        fork(lambda: ((site.root / "forked").touch(), os.read(leash, 1)))
        eventually((site.root / "forked").exists)
        os.write = lambda *arguments: die()
        fs.mkdir("a.zip/made")

    with site.library() as fs, open(leash), open(holder, "w"):
        assert wait(fork(doomed)) == KILLED
        held = system.lock(site.overlay / "a.zip")
        assert held is not None
        held.release()
        edit(fs)


def test_a_child_forked_during_an_inflate_can_read_that_file(site, monkeypatch):
    site.zip("b.zip", {"large": LARGE}, method=zipfile.ZIP_DEFLATED)
    parent, read = os.getpid(), Cursor.advance
    entered, released = threading.Event(), threading.Event()

    def held_up(*arguments):
        if os.getpid() == parent:
            entered.set()
            released.wait(3 * PATIENCE)
        return read(*arguments)

    def read_start():
        with fs.open("b.zip/large", "rb") as file:
            assert file.read(10) == LARGE[:10]

    monkeypatch.setattr(Cursor, "advance", held_up)
    with site.library() as fs:
        reader = threading.Thread(target=read_start)
        reader.start()
        assert entered.wait(PATIENCE)
        child = fork(lambda: (signal.alarm(PATIENCE), read_start()))
        released.set()
        reader.join()
        assert wait(child) == 0
