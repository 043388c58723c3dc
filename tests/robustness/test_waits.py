"""Every wait for another process ends, and a process with nothing to do sleeps."""

import errno
import os
import signal
import sys
import threading
from contextlib import ExitStack

import pytest

from tests.robustness.changes import edit
from tests.robustness.site import snapshot
from tests.support.mounts import eventually, of_threads, server_pid
from zipoverlay import ZipOverlayError, system
from zipoverlay.cli import output
from zipoverlay.commands.checks import overlay as overlay_checks
from zipoverlay.overlay import layer, servers
from zipoverlay.vfs import watcher

STUCK = [f"{number}.zip" for number in range(12)]


@pytest.fixture
def waits(site, monkeypatch):
    """Twelve layers stay locked. Each wait for one is noted here, and cut short."""
    with site.library() as fs:
        for name in STUCK:
            site.zip(name, {"file": b"zipped"})
            fs.write_bytes(f"{name}/file", b"edited")
    noted, lock = [], system.lock

    def impatient(path, *, timeout=0, **options):
        held = lock(path, **options)
        if held is None:
            noted.append(timeout)
        return held

    with ExitStack() as stack:
        for name in STUCK:
            stack.enter_context(lock(site.overlay / name))
        for module in (system, system.locks):
            monkeypatch.setattr(module, "lock", impatient)
        yield noted


def test_reading_waits_under_a_second_however_many_layers_are_stuck(site, waits):
    with site.library() as fs:
        assert {fs.read_bytes(f"{name}/file") for name in STUCK} == {b"edited"}
    assert 0 < sum(waits) < 1


def test_the_overlays_check_waits_under_half_a_second_and_names_them(site, waits):
    findings = list(overlay_checks.check(str(site.overlay), "", None, output.progress))
    assert [(each.level, "resume it" in each.text) for each in findings] == [("skipped", True)] * 12
    assert 0 < sum(waits) < 0.5


def test_a_change_gives_up_with_a_message_and_others_go_on(site, waits):
    with site.library() as fs:
        with pytest.raises(ZipOverlayError, match=r"0\.zip locked for 10 seconds") as refusal:
            fs.unlink("0.zip/file")
        assert refusal.value.errno == errno.EBUSY
        assert max(waits) == layer._CHANGE_TIMEOUT_SECONDS
        edit(fs)
    assert [each.name for each in site.gc()] == sorted(STUCK)
    assert site.snapshot()["0.zip/file"][-1] == b"edited"


def test_a_writer_waits_for_a_stopped_server_once(site, monkeypatch, caplog):
    site.overlay.mkdir()
    with site.mount() as view, monkeypatch.context() as patch:
        snapshot(view)
        pid = server_pid(site.view)
        patch.setattr(servers, "_TIMEOUT_SECONDS", 0.1)
        os.kill(pid, signal.SIGSTOP)
        try:
            eventually(lambda: set(thread_states(pid)) == {"T"})
            with site.library() as fs:
                for number in range(20):
                    fs.write_bytes(f"b.zip/{number}", b"")
        finally:
            os.kill(pid, signal.SIGCONT)
        assert caplog.text.count("has not answered") == 1
        eventually(lambda: snapshot(view) == site.snapshot())


def thread_states(pid):
    return [text.rpartition(") ")[2][0] for text in of_threads(pid, "stat")]


@pytest.mark.parametrize("has_overlay", [False, True])
def test_an_idle_watcher_sleeps_until_there_is_news(site, monkeypatch, has_overlay):
    monkeypatch.setattr(watcher, "_TICK_SECONDS", 0.01)
    others = set(threading.enumerate())

    def waits_without_a_timeout():
        (thread,) = (each for each in set(threading.enumerate()) - others if each.name == "watcher")
        frame = sys._current_frames()[thread.ident]
        return frame.f_code.co_name == "wait" and frame.f_locals["timeout"] is None

    with site.library() as fs:
        edit(fs) if has_overlay else snapshot(fs)
        eventually(waits_without_a_timeout)
        (site.overlay / "b.zip").mkdir(parents=True)
        (site.overlay / "b.zip/new").touch()
        eventually(lambda: "new" in fs.listdir("b.zip"))
