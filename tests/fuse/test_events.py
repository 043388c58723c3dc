"""What inotify reports of changes that did not come through the watched place of a mount."""

import ctypes
import marshal
import os
import select
import shutil
import signal
import struct
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.fuse.serving import served, shell
from tests.robustness.site import Site, append, snapshot
from tests.support.mounts import eventually, of_threads, server_pid
from tests.view.site import Site as ViewSite
from zipoverlay import system, vfs
from zipoverlay.fuse import events
from zipoverlay.view import Folder

pytestmark = pytest.mark.needs("fuse")

KINDS = {0x2: "modify", 0x100: "create", 0x200: "delete", 0x400: "delete self"}
_MS_REMOUNT = 32
_EVENT = struct.Struct("iIII")


class Watch:
    """`heard` has each event as its kind and its name, which is empty for the watched path."""

    def __init__(self, path):
        libc = ctypes.CDLL(None)
        self._fd, self.heard = libc.inotify_init1(os.O_CLOEXEC), []
        assert libc.inotify_add_watch(self._fd, bytes(path), sum(KINDS)) > 0

    def expect(self, kind, name=""):
        while (kind, name) not in self.heard:
            assert select.select([self._fd], [], [], 20)[0], self.heard
            data = os.read(self._fd, 1 << 16)
            while data:
                _, mask, _, length = _EVENT.unpack_from(data)
                entry = data[_EVENT.size :][:length].rstrip(b"\0").decode()
                self.heard += [(each, entry) for bit, each in KINDS.items() if mask & bit]
                data = data[_EVENT.size + length :]

    def close(self):
        os.close(self._fd)


@pytest.fixture
def watch(request):
    def start(path):
        request.addfinalizer((made := Watch(path)).close)
        return made

    return start


@pytest.fixture
def site(tmp_path):
    made = Site(tmp_path).fill()
    with made.mount() as made.mounted:
        yield made


@pytest.fixture
def fs(site):
    with site.library() as library:
        yield library


@pytest.fixture
def aliased(tmp_path):
    """A mount with one package at `p` and at `alias`."""
    made, top = ViewSite(tmp_path), tmp_path / "mount"
    with closing(made.tree), served(made.view, top) as made.filesystem:
        made.top = top
        yield made


def helpers_of(pid):
    children = " ".join(of_threads(pid, "children")).split()
    return [int(e) for e in children if b"event_helper" in Path(f"/proc/{e}/cmdline").read_bytes()]


def test_a_write_and_its_reset_are_reported_as_a_replacement(site, fs, watch):
    path = site.view / "a.zip/lib/one.js"
    for change, content in [
        (lambda: append(fs, "a.zip/lib/one.js", b"+"), b"one+"),
        (lambda: vfs.reset_layer(fs._tree, b"a.zip"), b"one"),
    ]:
        file, folder = watch(path), watch(path.parent)
        change()
        file.expect("modify")
        assert path.read_bytes() == content
        folder.expect("modify", "one.js")
        assert set(folder.heard) == {("create", "one.js"), ("modify", "one.js")}


def test_names_that_come_and_go_are_reported_and_nothing_is_changed(site, fs, watch):
    folder = watch(site.view / "a.zip")
    site.mounted.listdir("a.zip")
    fs.write_bytes("a.zip/new.js", b"new")
    fs.mkdir("a.zip/made")
    fs.symlink("index.js", "a.zip/pointer")
    fs.unlink("a.zip/other.js")
    fs.rmdir("a.zip/empty")
    expected = snapshot(fs)
    for name in ("new.js", "made", "pointer"):
        folder.expect("create", name)
    for name in ("other.js", "empty"):
        folder.expect("delete", name)
    assert snapshot(site.mounted) == site.snapshot() == expected

    vfs.reset_layer(fs._tree, b"a.zip")
    for name in ("new.js", "made", "pointer"):
        folder.expect("delete", name)
    folder.expect("create", "other.js")


def test_the_watcher_of_a_removed_or_replaced_node_is_told_to_watch_again(site, fs, watch):
    fs.write_bytes("a.zip/added", b"added")
    fs.write_bytes("a.zip/next", b"next")
    names = "added", "index.js", "lib/deep", "lib/deep/two.js"
    watches = [watch(site.view / "a.zip" / name) for name in names]
    fs.rename("a.zip/next", "a.zip/index.js")
    for name in ("added", "lib/deep/two.js"):
        fs.unlink(f"a.zip/{name}")
    fs.rmdir("a.zip/lib/deep")
    for each in watches:
        each.expect("delete self")
    assert site.mounted.read_bytes("a.zip/index.js") == b"next"


def test_edits_by_hand_are_reported(site, fs, watch):
    fs.write_bytes("a.zip/lib/unseen", b"")
    fs.write_bytes("a.zip/lib/added", b"")
    folder, added = watch(site.view / "a.zip/lib"), watch(site.view / "a.zip/lib/added")
    (site.overlay / "a.zip/lib/new").write_bytes(b"")
    folder.expect("create", "new")
    (site.overlay / "a.zip/lib/unseen").write_bytes(b"edited")
    folder.expect("modify", "unseen")
    shutil.rmtree(site.overlay)
    folder.expect("delete", "new")
    added.expect("delete self")


def test_a_change_through_one_alias_is_reported_in_the_other(aliased, watch):
    folder = watch(aliased.top / "alias/lib")
    shell("echo more >> p/lib/a.js", aliased.top)
    folder.expect("modify", "a.js")
    shell("mv p/lib/a.js p/lib/b.js; mkdir p/lib/made", aliased.top)
    for event in [("delete", "a.js"), ("create", "b.js"), ("create", "made")]:
        folder.expect(*event)
    assert shell("cat alias/lib/b.js; ls alias/lib", aliased.top).stdout == "amore\nb.js\nmade\n"


def test_a_package_that_nobody_has_looked_into_is_reported_too(aliased, watch):
    aliased.entries[b"lib"] = Folder(backing=b"p.zip/lib")
    aliased.view.refresh()
    aliased.filesystem.notifier.flush()
    folder = watch(aliased.top / "lib")
    with aliased.library() as library:
        library.unlink("p.zip/lib/a.js")
        aliased.filesystem.catch_up()
    folder.expect("delete", "a.js")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can remount")
@pytest.mark.parametrize(("path", "name"), [("lib/deep", "two.js"), ("lib/deep/two.js", "")])
def test_a_watch_outlives_the_kernels_cache_of_the_folders_above(site, fs, watch, path, name):
    watched = watch(site.view / "a.zip" / path)
    # A remount drops the unused entries, as a shortage of memory does.
    assert ctypes.CDLL(None).mount(None, bytes(site.view), None, _MS_REMOUNT, None) == 0
    os.statvfs(site.view)  # The kernel's FORGETs go first.
    append(fs, "a.zip/lib/deep/two.js", b"+")
    watched.expect("modify", name)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can remount")
def test_so_does_a_watch_on_a_package_below_generated_folders(aliased, watch):
    package = Folder(backing=b"p.zip", alias=True)
    aliased.entries[b"store"] = Folder({b"@scope": Folder({b"p": package})})
    aliased.view.refresh()
    watched = watch(aliased.top / "store/@scope/p")
    assert ctypes.CDLL(None).mount(None, bytes(aliased.top), None, _MS_REMOUNT, None) == 0
    os.statvfs(aliased.top)
    with aliased.library() as library:
        library.write_text("p.zip/index.js", "changed")
        aliased.filesystem.catch_up()
    watched.expect("modify", "index.js")


def test_a_deletion_through_the_mount_is_reported_once(site, watch):
    folder = watch(site.view / "a.zip")
    site.mounted.unlink("a.zip/other.js")
    site.mounted.rmdir("a.zip/empty")
    (site.overlay / "a.zip/last").touch()
    folder.expect("modify", "last")
    deleted = [name for kind, name in folder.heard if kind == "delete"]
    assert deleted == ["other.js", "empty"]


def test_readers_neither_miss_a_replaced_file_nor_hide_an_event(site, fs, watch):
    stop, seen = threading.Event(), set()

    def read():
        while not stop.is_set():
            seen.add(os.path.isfile(site.view / "a.zip/index.js"))
            os.path.exists(site.view / "a.zip/brief")

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for _ in range(10):
            folder = watch(site.view / "a.zip")
            fs.write_bytes("a.zip/brief", b"")
            folder.expect("create", "brief")
            fs.rename("a.zip/brief", "a.zip/index.js")
            folder.expect("delete", "brief")
            folder.expect("create", "index.js")
    finally:
        stop.set()
        reader.join()
    assert seen == {True}


def test_a_flood_is_reported_as_a_change_of_the_folder(aliased, watch, monkeypatch):
    monkeypatch.setattr(events, "_MOST_NAMES", 3)
    folder = watch(aliased.top / "p/lib")
    with aliased.library() as library:
        for number in range(20):
            library.write_text(f"p.zip/lib/{number}", "")
    aliased.filesystem.catch_up()
    folder.expect("modify")
    assert 0 < len({name for _, name in folder.heard} - {""}) <= 3


def test_a_folder_that_the_kernel_has_not_cached_costs_nothing(aliased):
    shell("stat p/index.js", aliased.top)
    with aliased.library() as library:
        library.write_text("p.zip/lib/first", "")
        aliased.filesystem.catch_up()
        eventually(lambda: "MKDIR" in aliased.filesystem.counts())
        library.write_text("p.zip/lib/second", "")
        library.unlink("p.zip/index.js")
        aliased.filesystem.catch_up()
    eventually(lambda: "UNLINK" in aliased.filesystem.counts())
    assert "MKNOD" not in aliased.filesystem.counts()


def test_the_helper_ends_when_idle_and_starts_again(aliased, watch, monkeypatch):
    monkeypatch.setattr(events, "_IDLE_SECONDS", 0.01)
    others = set(helpers_of(os.getpid()))
    folder = watch(aliased.top / "alias")
    for name in ("first", "second"):
        shell(f"mkdir p/{name}", aliased.top)
        folder.expect("create", name)
        eventually(lambda: set(helpers_of(os.getpid())) <= others)


def test_a_waiting_helper_has_nothing_of_the_mount_open(site, fs, watch):
    folder = watch(site.view / "a.zip")
    fs.mkdir("a.zip/made")
    folder.expect("create", "made")
    (helper,) = helpers_of(server_pid(site.view))
    eventually(lambda: sorted(os.listdir(f"/proc/{helper}/fd")) == ["0", "1", "2"])
    assert os.readlink(f"/proc/{helper}/cwd") == "/"


def test_the_helper_changes_nothing_under_a_mount_that_has_gone(tmp_path):
    (tmp_path / "file").touch()
    call = marshal.dumps(("unlink", str(tmp_path), b".hidden", [], b"file"))
    assert events._start_helper().communicate(call)[0] == b"\0"
    assert (tmp_path / "file").exists()


def test_a_server_that_is_killed_while_it_reports_ends(tmp_path, watch):
    site = Site(tmp_path).fill()
    with site.library() as fs, site.mount():
        fs.mkdir("a.zip/many")
        pid, folder = server_pid(site.view), watch(site.view / "a.zip/many")
        for number in range(500):
            (site.overlay / f"a.zip/many/{number}").touch()
        eventually(lambda: select.select([folder._fd], [], [], 0)[0])
        (helper,) = eventually(lambda: helpers_of(pid))
        os.kill(pid, signal.SIGKILL)
        for each in (pid, helper):
            eventually(lambda each=each: has_ended(each))


def has_ended(pid):
    """A zombie has ended only if it has no other thread."""
    try:
        return len(os.listdir(f"/proc/{pid}/task")) == 1 and system.process_state(pid) == "ended"
    except FileNotFoundError:
        return True


def test_the_reporting_thread_runs_only_while_there_is_news(aliased, watch, monkeypatch):
    """An idle server must not wake, and the thread would keep a replaced view alive."""
    monkeypatch.setattr(events, "_IDLE_SECONDS", 0.01)
    folder, before = watch(aliased.top / "alias"), set(threading.enumerate())
    shell("mkdir p/new", aliased.top)
    folder.expect("create", "new")
    eventually(lambda: "events" not in {each.name for each in set(threading.enumerate()) - before})
