"""Kills, a full disk, other processes, and an ordinary user's rights."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from unittest import mock

import pytest

from tests.robustness.processes import (
    KILLED,
    OWN_NAMESPACE,
    command,
    fork,
    isolated,
    result_of,
    wait,
)
from tests.support.copies import FILES, HOME, Site, content, package_spec
from tests.support.mounts import eventually
from tests.support.users import as_ordinary_user
from tests.support.zips import Dir, File
from zipoverlay import errors, system
from zipoverlay.copy import instances, passes, syncing
from zipoverlay.copy.backend import CopyBackend
from zipoverlay.copy.store import Store
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server.clients import Clients
from zipoverlay.view import Site as ViewSite

A = f"a.zip/{HOME}"
# Unpacking and deleting repeat the same few steps for each file. With 1, every step is tried.
STRIDE = int(os.environ.get("ZIPOVERLAY_KILL_STRIDE", 7))
CHANGING = {os.write, os.rename, os.replace, os.unlink, os.rmdir, os.mkdir, os.link, os.symlink}
CHANGING |= {os.chmod, os.utime}


def killed_at(step, action):
    """Runs `action` in a child that dies before its `step`th change to the disk, if it has one."""

    def run():
        count = itertools.count(1)

        def watch(frame, event, function):
            if event == "c_call" and function in CHANGING and next(count) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.setprofile(watch)
        action()

    status = wait(fork(run))
    assert status in (0, KILLED)
    return status == KILLED


def first_unpack(site):
    return site.start


def saving(site):
    site.start()
    script = "echo new >index.js; rm -r lib/deep; mv run.sh moved; mkdir run.sh; ln -sf moved link"
    subprocess.run(["sh", "-ec", script], cwd=site.twin, check=True)
    site.expected = content(site.twin)
    return site.sync_to_overlay


def writing_out(site):
    site.start()
    with site.library() as fs:
        fs.write_text(f"{A}/index.js", "new")
        fs.rename(f"{A}/lib", f"{A}/library")
        fs.write_text(f"{A}/lib", "a file")
    return site.start


def upgrading(site):
    site.start()
    (site.b / "index.js").write_text("edited")
    site.spec = package_spec("a", instances=["other"])
    return site.start


def becoming_read_only(site):
    site.start()
    return lambda: site.start(read_only=True)


def dropping(site):
    site.start()
    (site.b / "index.js").write_text("edited")
    return site.drop


@pytest.mark.parametrize(
    "prepare", [first_unpack, saving, writing_out, upgrading, becoming_read_only, dropping]
)
def test_a_kill_before_any_step_loses_nothing_and_invents_nothing(tmp_path, prepare, told):
    for step in itertools.count(1, STRIDE // 3 + 1 if prepare is saving else STRIDE):
        site = Site(tmp_path / str(step))
        action = prepare(site)
        expected = getattr(site, "expected", None) or site.stored()
        expected_b = content(site.b) if site.b.exists() else site.stored("b")
        site.close()
        site.view = None
        was_killed = killed_at(step, action)
        site.sync_to_overlay()
        assert (site.stored(), site.stored("b")) == (expected, expected_b), step
        site.spec = package_spec("a", "b", instances=["twin"])
        site.start().sync_to_overlay()
        assert content(site.a) == content(site.twin) == site.stored() == expected, step
        assert content(site.b) == expected_b and site.set_aside() == {}, step
        site.close()
        shutil.rmtree(site.root)
        if not was_killed:
            break
    assert step > 10


AFTERWARDS = {
    "deleted": "rm -r index.js new",
    "changed": "echo again >index.js; echo again >new/file; echo back >run.sh",
    "undone": "printf index >index.js; rm -r new; cp -p $0/run.sh .; chmod 644 lib/one.js",
}


@pytest.mark.parametrize("script", AFTERWARDS.values(), ids=AFTERWARDS)
def test_work_goes_on_after_a_sync_that_was_cut_short(site, tmp_path, told, monkeypatch, script):
    first = "echo new >index.js; mkdir new; echo new >new/file; mv run.sh $0; chmod 600 lib/one.js"
    subprocess.run(["sh", "-ec", first, tmp_path], cwd=site.a, check=True)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(instances, "share_rows", mock.Mock(side_effect=KeyboardInterrupt))
        site.sync_to_overlay()
    assert site.stored() == content(site.a)
    subprocess.run(["sh", "-ec", script, tmp_path], cwd=site.a, check=True)
    expected = content(site.a)
    site.sync_to_overlay()
    assert site.stored() == content(site.a) == content(site.twin) == expected and told == []


def run_out_of_room(root):
    subprocess.run(["mount", "-n", "-t", "tmpfs", "-o", "size=2m", "tmpfs", root], check=True)
    site, ballast, messages = Site(f"{root}/project"), f"{root}/ballast", []
    site.pack("b", {"package.json": "{}", "large": bytes(400_000)})

    def fill(spare):
        with open(ballast, "wb", buffering=0) as file, pytest.raises(OSError) as caught:
            while True:
                file.write(bytes(4096))
        assert caught.value.errno == errno.ENOSPC
        os.truncate(ballast, max(0, os.path.getsize(ballast) - spare))

    def fails(action):
        with pytest.raises(ZipOverlayError) as caught:
            action()
        messages.append(str(caught.value))

    for spare in (0, 20_000, 200_000):
        fill(spare)
        fails(site.start)
    os.unlink(ballast)
    site.start().sync_to_overlay()
    assert content(site.b) == site.stored("b") and not site.overlay.exists()

    (site.b / "new").write_bytes(b"x" * 300_000)  # More than deleting `a` frees.
    for spare in (0, 50_000):
        fill(spare)
        fails(site.sync_to_overlay)
        fails(site.drop)
    os.unlink(ballast)
    site.sync_to_overlay()
    site.sync_to_overlay()
    fill(0)
    site.drop()
    assert site.stored("b")["new"][1] == b"x" * 300_000 and not site.folder.exists()
    return messages


def test_a_full_disk_gives_one_line_and_loses_nothing(tmp_path):
    lines = isolated(run_out_of_room, tmp_path, under=OWN_NAMESPACE)
    assert len(lines) == 7 and len(set(lines)) == 1
    assert "the disk is full" in lines[0] and "\n" not in lines[0]


def meet_closed_modes(root):
    site = Site(root)
    site.pack("a", {**FILES, "sealed": Dir(0o555), "sealed/fixed": File("fixed", 0o444)})
    site.start()
    assert content(site.twin) == site.stored()
    with site.library() as fs:
        fs.chmod(f"{A}/sealed/fixed", 0o644)
        fs.write_text(f"{A}/sealed/fixed", "from the library")
    site.copy.sync_from_overlay()
    script = """chmod 755 sealed; echo new >sealed/new; chmod 555 sealed
        echo secret >lib/deep/secret; chmod 0 lib/deep/secret lib/deep"""
    subprocess.run(["sh", "-ec", script], cwd=site.a, check=True)
    site.sync_to_overlay()
    site.start().sync_to_overlay()
    modes = [
        (top / name).stat().st_mode
        for top in (site.a, site.twin)
        for name in ("sealed", "lib/deep")
    ]
    for path in ("lib/deep", "lib/deep/secret"):
        (site.a / path).chmod(0o700)
    site.sync_to_overlay()
    stored = site.stored()
    assert content(site.a) == content(site.twin) == stored
    site.drop()
    texts = [stored[path][1].decode() for path in ("sealed/fixed", "sealed/new", "lib/deep/secret")]
    return modes, texts, site.folder.exists()


def test_modes_do_not_keep_an_ordinary_user_out(tmp_path):
    argv = command(meet_closed_modes, tmp_path / "project")
    done = as_ordinary_user(argv, cwd=tmp_path, owns=[tmp_path])
    texts = ["from the library", "new\n", "secret\n"]
    assert result_of(done) == [[0o40555, 0o40000] * 2, texts, False]
    assert done.stderr == ""


def meet_unreadable_files(root):
    site, told = Site(root, create=False), []
    errors.report_to(lambda line, details: told.append(line))
    for _ in range(2):
        site.sync_to_overlay()
    with pytest.raises(ZipOverlayError, match="has changes that are nowhere else"):
        site.drop()
    changed = site.overlay_files()
    site.spec = package_spec("a")
    site.start()
    return changed, sorted(site.stored("b")), told


@pytest.mark.skipif(
    os.name == "nt" or os.geteuid() != 0, reason="only root can make another user's file"
)
def test_another_users_private_file_is_neither_deleted_nor_in_the_way(site, tmp_path):
    """As a `sudo` in a script leaves them."""
    (site.b / "mine").write_text("mine")
    for name in ("index.js", "new"):
        (tmp_path / name).write_text("root's")
        (tmp_path / name).chmod(0o600)
    site.close()
    argv = ["sh", "-ec", f'mv index.js new "{site.b}"; "$@"', "sh"]
    shutil.chown(tmp_path, "nobody")
    done = as_ordinary_user(
        [*argv, *command(meet_unreadable_files, site.root)], cwd=tmp_path, owns=[site.root]
    )
    changed, stored, told = result_of(done)
    assert (changed, stored) == (["mine"], ["index.js", "mine", "package.json"])
    assert all("index.js (and 1 more) for now: Permission denied" in line for line in told[:3])
    assert list(site.set_aside().values()) == ["root's"] * 2 and "moved to" in told[3]


def test_a_path_past_the_systems_limit_costs_only_itself(site, told):
    script = 'echo new >index.js; for n in $(seq 20); do mkdir "$0"; cd -P "$0"; done'
    subprocess.run(["sh", "-c", script, "x" * 250], cwd=site.b, check=False)
    site.sync_to_overlay()
    with site.library() as fs:
        assert fs.read_text("b.zip/node_modules/b/index.js") == "new\n"
    assert len(told) == 1 and "for now: File name too long" in told[0]


def test_a_wait_for_another_process_ends(site):
    busy = pytest.raises(ZipOverlayError, match="another zipoverlay process has been updating")
    with system.lock(site.folder / ".zipoverlay"), busy:
        passes.sync_to_overlay(site.store, timeout=0.05)


def test_a_pass_that_waits_behind_the_last_one_says_nothing(site, told, monkeypatch):
    """The server's thread has found the copy whole just before the server deletes it."""

    def stop_now(paths):
        site.copy.stop_following()
        site.drop()
        return set()

    monkeypatch.setattr(site.copy, "_sources_at", stop_now)
    site.copy.catch_up(())
    assert told == [] and not site.folder.exists()


def serve(tree, catch_up):
    """Answer writers as a server of `tree` does. Returns what stops that."""
    key = os.urandom(8).hex()
    listener = system.Listener(key)
    Clients("", lambda request: None, dict, catch_up).accept(listener)
    tree.servers.register(key)
    return listener.close


def test_a_sync_does_not_wait_for_the_server_that_it_tells(site, request):
    heard = []
    request.addfinalizer(serve(site.view.tree, lambda: heard.append(site.copy.catch_up(()))))
    for number in range(5):
        (site.a / f"new{number}").write_text("new")
    site.sync_to_overlay()
    assert len(heard) == 1
    with site.library() as fs:
        fs.write_text(f"{A}/index.js", "from the library")
        assert (site.twin / "index.js").read_text() == "from the library"


def test_writers_and_passes_at_once_lose_no_write(site, told):
    stop = site.root / "stop"

    def keep_passing(action):
        while not stop.exists():
            action()

    other = Site(site.root, create=False)
    children = [fork(keep_passing, each) for each in (site.sync_to_overlay, other.start)]
    thread = threading.Thread(target=keep_passing, args=[site.copy.sync_from_overlay])
    thread.start()
    try:
        with open(site.a / "log", "w", buffering=1) as log:
            for number in range(150):
                log.write(f"{number}\n")
                (site.twin / "draft").write_text(str(number))
                (site.twin / "draft").rename(site.twin / "saved")
                (site.a / f"lib/{number % 7}").mkdir(exist_ok=True)
                (site.a / f"lib/{number % 7}/file").write_text(str(number))
                if number % 3 == 0:
                    shutil.rmtree(site.a / f"lib/{number % 7}")
                stop.exists() or threading.Event().wait(0.005)
    finally:
        stop.touch()
        thread.join()
        statuses = list(map(wait, children))
    expected = content(site.a / "lib")
    site.sync_to_overlay()
    stored = site.stored()
    assert statuses == [0, 0] and content(site.a) == content(site.twin) == stored
    assert stored["log"][1].split() == [b"%d" % n for n in range(150)]
    assert stored["saved"][1] == b"149" and content(site.a / "lib") == expected
    assert not [path for path in stored if "conflict" in path or path == "draft"]


@pytest.fixture
def with_workers(monkeypatch, new_site):
    monkeypatch.setattr("zipoverlay.copy.staging._WORTH_BYTES", 0)
    monkeypatch.setattr("zipoverlay.copy.staging._WORKERS", 2)
    monkeypatch.setattr(Future, "cancel", lambda _: False)  # So that the pass takes no job back.
    return new_site


def test_workers_unpack_every_new_zip(with_workers, monkeypatch):
    site = with_workers
    monkeypatch.setattr("zipoverlay.copy.unpacking.unpack", None)
    monkeypatch.setattr(syncing, "_SourceSync", None)
    site.start().sync_to_overlay()
    assert content(site.a) == content(site.twin) == site.stored()
    assert content(site.b) == site.stored("b")


def test_the_pass_does_what_a_failed_worker_has_not(with_workers, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    site = with_workers.start()
    assert content(site.a) == content(site.twin) == site.stored()


@pytest.mark.skipif(os.name == "nt", reason="it needs a symlink")
def test_a_copy_whose_folder_cannot_be_made_says_so(new_site):
    new_site.folder.symlink_to("nowhere")

    with pytest.raises(ZipOverlayError, match="view"):
        new_site.start()


def test_a_server_that_could_not_sync_admits_nobody_and_tries_again(site, told, monkeypatch):
    def no_room(self):
        raise OSError(errno.ENOSPC, "No space left on device")

    backend = CopyBackend(site.view, ViewSite(str(site.folder), is_project=True), lambda: None)
    backend.start()
    try:
        eventually(lambda: backend.counts().get("passes"))  # So it relies on its watches.
        with monkeypatch.context() as patch:
            patch.setattr(Store, "before_writing", no_room)
            (site.b / "index.js").write_text("in the copy")
            with site.library() as fs:
                fs.write_text(f"{A}/index.js", "in the overlay")
            eventually(lambda: told)
            for _ in range(2):
                with pytest.raises(ZipOverlayError, match="the disk is full"):
                    backend.sync()
        eventually(lambda: (site.a / "index.js").read_text() == "in the overlay")
        eventually(lambda: site.stored("b")["index.js"][1] == b"in the copy")
        backend.sync()
    finally:
        backend.stop()
        backend.finish(20)
        site.view.close()
    assert len(told) == 1
