"""Saving while a server runs."""

import shutil
import threading
import time

import pytest

from tests.support.patches import resolve
from tests.support.patches import zipoverlay as cli
from tests.support.upgrades import numbered
from zipoverlay import system
from zipoverlay.history import recorder
from zipoverlay.yarn.project import Project


@pytest.fixture(autouse=True)
def short_delay(monkeypatch):
    monkeypatch.setattr(recorder, "_DELAY_SECONDS", 0.05)


def wait_for_content(state_home, text):
    def is_saved():
        index = next(state_home.glob("**/index"), None)
        found = [p for p in state_home.glob("**/objects/*") if p.name != "new"]
        return any(
            p.read_text() == text and index and index.stat().st_mtime_ns >= p.stat().st_mtime_ns
            for p in found
        )

    assert system.wait_until(is_saved, time.monotonic() + 30)


def test_a_change_is_saved_and_so_is_what_waits_at_the_end(dep, state_home):
    recording = recorder.Recorder(Project(dep.root), dep.overlay)
    dep.edit({"first": "one"})
    recording.changed()
    wait_for_content(state_home, "one")
    dep.edit({"second": "two"})
    recording.changed()
    recording.close()
    wait_for_content(state_home, "two")
    shutil.rmtree(dep.overlay)
    dep.run("restore")
    assert {"first", "second"} <= dep.files().keys()


def test_many_changes_make_one_save(dep, monkeypatch):
    saves = []
    monkeypatch.setattr(recorder, "_DELAY_SECONDS", 60)
    monkeypatch.setattr(recorder.Recorder, "_save", lambda self: saves.append(1))
    recording = recorder.Recorder(Project(dep.root), dep.overlay)
    for _ in range(1000):
        recording.changed()
    recording.close()
    assert saves == [1] and "history" not in {each.name for each in threading.enumerate()}


def test_only_an_edit_starts_a_process(dep, monkeypatch):
    started = []
    monkeypatch.setattr(recorder.subprocess, "run", lambda *_, **__: started.append(1))
    monkeypatch.setattr(system, "until_settled", lambda *_: 0)
    monkeypatch.setattr(recorder, "_DELAY_SECONDS", 60)
    recording = recorder.Recorder(Project(dep.root), dep.overlay)
    recording.close()
    recording._save()
    assert not started
    dep.edit({"mine": "one"})
    for number in range(5):
        dep.edit({f".cache/{number}": "cached"})
        recording._save()
    assert len(started) == 1
    dep.edit({"mine": "longer"})
    recording._save()
    assert len(started) == 2


def test_an_unplugged_edit_outlives_an_upgrade_by_stock_yarn(make_project, registry, state_home):
    registry.publish("dep", files={"index.js": numbered()}, preferUnplugged=True)
    registry.publish("dep", "2.0.0", {"index.js": numbered(l7="two")}, preferUnplugged=True)
    project = make_project({"dependencies": {"dep": "1.0.0"}}, yarnrc={"enableMirror": False})
    folder = resolve(project, "dep").location
    recording = recorder.Recorder(Project(project.root), project.root / ".yarn/overlay")
    try:
        for fix in ("first", "fix"):  # Only the watch can tell of the second.
            project.write({f"{folder}/index.js": numbered(l3=fix)})
            wait_for_content(state_home, numbered(l3=fix))
        project.yarn("up", "dep@2.0.0")
        cli(project, "reapply")
    finally:
        recording.close()
    with open(f"{resolve(project, 'dep').location}/index.js") as file:
        assert file.read() == numbered(l3="fix", l7="two")
