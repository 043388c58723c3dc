"""A watch on a folder, with this platform's observer and with macOS's on an imitated stream."""

import queue
import shutil
import sys
import threading
from pathlib import Path

import pytest
import watchdog.observers

from zipoverlay.overlay.watch import FolderWatch

IMITATION = Path(__file__).parents[1] / "support/imitations/macos"


@pytest.fixture(params=["native", "imitated FSEvents"])
def start(request, monkeypatch):
    """Starts a watch, and gives a function that waits for its next news."""
    if request.param != "native":
        monkeypatch.syspath_prepend(IMITATION)
        from watchdog.observers.fsevents import FSEventsObserver

        monkeypatch.setattr(watchdog.observers, "Observer", FSEventsObserver)
        monkeypatch.setattr(sys, "platform", "darwin")

    def started(folder, *, recursive):
        woken = queue.SimpleQueue()
        watch = FolderWatch(str(folder), lambda: woken.put(None), recursive=recursive)
        request.addfinalizer(watch.stop)
        assert watch.poll() is None and watch.listening

        def news():
            woken.get(timeout=10)
            return watch.poll()

        return news

    return started


@pytest.fixture
def top(tmp_path):
    """Behind a symlink, as /tmp is on macOS."""
    (tmp_path / "deeper/réal").mkdir(parents=True)
    (tmp_path / "link").symlink_to("deeper/réal")
    return tmp_path / "link"


@pytest.mark.parametrize("missing", ["overlay", ".yarn/overlay"])
def test_it_hears_of_the_folder_being_made(start, top, missing):
    news = start(top / missing, recursive=True)
    (top / missing).mkdir(parents=True)
    assert news() is None


def test_it_hears_of_the_folder_being_deleted(start, top):
    (top / "overlay").mkdir()
    news = start(top / "overlay", recursive=True)
    shutil.rmtree(top / "overlay")
    assert news() is None


@pytest.mark.parametrize(("recursive", "expected"), [(True, b"inner/file"), (False, b"a.zip")])
def test_paths_are_relative_to_the_folder(start, top, recursive, expected):
    (top / "inner").mkdir()
    news, heard = start(top, recursive=recursive), set()
    (top / "inner/file").touch()
    (top / "a.zip").touch()
    while expected not in heard:
        heard |= news() or set()
    assert heard <= {expected, b"a.zip", b"inner", b""}


def test_a_flood_ends_the_watch_without_waiting_for_a_poll(top, monkeypatch):
    monkeypatch.setattr("zipoverlay.overlay.watch._FLOOD", 3)
    hearers = queue.SimpleQueue()
    watch = FolderWatch(str(top), lambda: hearers.put(threading.current_thread()), recursive=True)
    assert watch.poll() is None
    for number in range(10):
        (top / str(number)).touch()
    hearer = hearers.get(timeout=30)
    hearer.join(30)
    assert not hearer.is_alive()
    assert (watch.poll(), watch.listening) == (None, False)
    assert (watch.poll(), watch.listening) == (None, True)
    watch.stop()
