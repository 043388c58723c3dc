"""Processes that share an overlay and nothing else: another container, or a cleaned `/tmp`."""

import errno
import os
import shutil
import tempfile
from contextlib import ExitStack
from functools import partial

import pytest

from tests.robustness.changes import CHANGES, edit
from tests.robustness.processes import OWN_NAMESPACE, command, isolated, result_of, small_disk
from tests.robustness.site import Site, append, attempt, both_fronts, difference, snapshot
from tests.robustness.test_full_disk import fill
from tests.robustness.test_processes import Renamed, look
from tests.support.mounts import eventually
from tests.support.users import as_ordinary_user
from zipoverlay import vfs
from zipoverlay.vfs import watcher

RUNTIME = "ZIPOVERLAY_RUNTIME_DIR"


@pytest.fixture
def leave(request, monkeypatch):
    """Whatever starts after a call of this shares no runtime folder with what started before."""
    # A library must learn of changes from the journal, or not at all.
    monkeypatch.setattr(watcher, "_TICK_SECONDS", 3600)
    with ExitStack() as stack:
        first, second = (stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2))
        monkeypatch.setenv(RUNTIME, first)

        def leave(stack):
            if getattr(request, "param", "container") == "cleaner":
                for name in os.listdir(first):
                    if os.path.isdir(f"{first}/{name}"):
                        shutil.rmtree(f"{first}/{name}")
                os.unlink(f"{first}/doorbells")
            else:
                stack.callback(monkeypatch.setenv, RUNTIME, first)
                monkeypatch.setenv(RUNTIME, second)

        yield leave


@pytest.mark.parametrize("leave", ["container", "cleaner"], indirect=True)
@both_fronts
def test_gc_loses_no_write_to_an_open_copy(site, front, leave):
    with site.front(front) as fs, ExitStack() as stack:
        leave(stack)
        for path in ("a.zip/index.js", "a.zip/lib/one.js", "b.zip/b.js"):
            original = fs.read_bytes(path)
            with fs.open(path, "r+b", buffering=0) as file:
                file.write(original)
                site.gc()
                file.write(b"+")
            assert fs.read_bytes(path) == site.snapshot()[path][-1] == original + b"+"


def is_alike(one, other):
    try:
        return difference(look(one), look(other)) == {}
    except OSError:  # The mount caught up in the middle of the look.
        return False


def test_a_mount_follows_every_change(site, leave):
    for name in CHANGES:
        for archive in ("a.zip", "b.zip"):
            os.link(site.cache / archive, site.cache / f"{name}-{archive}")
    with site.mount() as view, ExitStack() as stack:
        leave(stack)
        fs = stack.enter_context(site.library())
        for name, steps in CHANGES.items():
            mounted, writing = Renamed(view, f"{name}-"), Renamed(fs, f"{name}-")
            look(mounted)
            for step in steps:
                step(writing)
            eventually(partial(is_alike, mounted, writing))


def test_a_mount_follows_into_an_overlay_that_is_made_or_made_again(site, leave):
    with site.mount() as view, ExitStack() as stack:
        leave(stack)
        fs = stack.enter_context(site.library())
        view.read_bytes("b.zip/b.js")
        append(fs, "b.zip/b.js", b"first")
        eventually(lambda: view.read_bytes("b.zip/b.js") == b"bfirst")
        shutil.rmtree(site.overlay)
        append(fs, "b.zip/b.js", b"second")
        eventually(lambda: view.read_bytes("b.zip/b.js") == b"bsecond")


def test_appends_through_a_mount_and_from_afar_keep_their_order(site, leave):
    with site.mount() as view, ExitStack() as stack:
        leave(stack)
        fs = stack.enter_context(site.library())
        for turn in range(10):
            append((view, fs)[turn % 2], "b.zip/b.js", b"%d" % turn)
        eventually(lambda: view.read_bytes("b.zip/b.js") == b"b0123456789")
    assert site.snapshot()["b.zip/b.js"][-1] == b"b0123456789"


def test_a_change_starts_from_what_the_other_side_has_done(site, leave):
    with site.library() as one, ExitStack() as stack:
        leave(stack)
        other = stack.enter_context(site.library())
        snapshot(one), snapshot(other)
        for turn in range(4):
            append((one, other)[turn % 2], "a.zip/index.js", b"%d" % turn)
        one.write_bytes("a.zip/empty/new", b"new")
        assert attempt(other.rmdir, "a.zip/empty") == errno.ENOTEMPTY
        one.unlink("a.zip/other.js")
        assert attempt(other.chmod, "a.zip/other.js", 0o600) == errno.ENOENT
        one.write_bytes("a.zip/lib/one.js", b"edited")
        other.rename("a.zip/lib", "a.zip/moved")
        one.write_bytes("a.zip/empty/next", b"next")
        one.rename("a.zip/empty/next", "a.zip/empty/new")
        append(other, "a.zip/empty/new", b"+")
    found = site.snapshot()
    paths = "a.zip/index.js", "a.zip/moved/one.js", "a.zip/empty/new"
    assert [found[path][-1] for path in paths] == [b"index0123", b"edited", b"next+"]
    assert "a.zip/other.js" not in found


@both_fronts
def test_a_write_after_a_reset_goes_to_a_new_copy(site, front, leave):
    with site.front(front) as fs, ExitStack() as stack:
        file = stack.enter_context(fs.open("b.zip/b.js", "r+b", buffering=0))
        file.write(b"1")
        leave(stack)
        with site.library() as other:
            vfs.reset_layer(other._tree, b"b.zip")
        file.write(b"2")
    assert site.snapshot()["b.zip/b.js"][-1] == b"b2"


def edit_as_the_owner(root):
    with Site(root).library() as fs:
        fs.write_bytes("b.zip/b.js", b"the owner's")
    return True


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_root_with_a_strict_umask_shares_its_journal_with_the_owner(site):
    site.overlay.mkdir()
    as_ordinary_user(["true"], cwd=site.root, owns=[site.root])
    umask = os.umask(0o077)
    try:
        fs = site.library()
        edit(fs)
    finally:
        os.umask(umask)
    with fs:
        journal = (site.overlay / ".journal").stat()
        assert result_of(as_ordinary_user(command(edit_as_the_owner, site.root), cwd=site.root))
        assert os.path.samestat(journal, (site.overlay / ".journal").stat())
        append(fs, "b.zip/b.js", b"+")
        assert fs.read_bytes("b.zip/b.js") == b"the owner's+"


def collect_without_room(root):
    site, disk = small_disk(root, "size=256k,nr_inodes=64")
    os.environ[RUNTIME] = tempfile.mkdtemp()
    with site.library() as fs:
        fs.write_bytes("a.zip/new", b"")
        fs.write_bytes("a.zip/index.js", b"index")
    shutil.rmtree(os.environ[RUNTIME])
    os.chdir(disk)
    os.environ[RUNTIME] = "/proc/self/cwd/runtime"  # Short enough for a socket.
    fill(disk)
    number = 0
    while attempt(os.mkdir, disk / str(number)) is None:
        number += 1
    with site.library() as fs:
        refusal = attempt(append, fs, "a.zip/new", b"+")
    site.gc()
    return refusal, (site.overlay / "a.zip/index.js").exists()


def test_with_no_room_for_a_journal_or_a_runtime_folder_a_write_fails_and_gc_works(site):
    assert isolated(collect_without_room, site.root, under=OWN_NAMESPACE) == [errno.ENOSPC, False]
