"""What `restore` brings back, and after what."""

import shutil
import time

import pytest

from tests.support.upgrades import Site, numbered, outcomes
from zipoverlay import system
from zipoverlay.history import saving, store
from zipoverlay.yarn.project import Project

FIX = {"index.js": numbered(l3="fix"), "new file é.js": "new\r\n", "lib/a.js": None}


@pytest.fixture
def said(monkeypatch):
    lines = []
    monkeypatch.setattr("zipoverlay.commands.status.warn", lines.append)
    return lines


def edited(site):
    site.edit(FIX)
    site.run("status")
    return site.files()


def test_reset_can_be_undone_without_its_caches(dep, said):
    dep.edit(FIX)
    before = dep.files()
    dep.edit({".cache/big": "cached"})
    dep.run("reset", "--all")
    assert dep.status() == {} and said == []
    assert "Restored" in dep.run("restore")
    assert dep.files() == before
    assert "no dropped edits" in dep.run("restore", status=1)


def test_only_the_paths_of_the_last_reset_come_back(dep):
    edited(dep)
    dep.run("reset", "dep", "lib")
    dep.run("reset", "dep", "index.js")
    assert outcomes(dep.run("restore", "dep")) == {"index.js": "merged"}
    assert outcomes(dep.run("restore", "dep")) == {"lib/a.js": "deleted"}


@pytest.mark.parametrize("pattern", [".yarn", ".yarn/overlay/*/node_modules"])
def test_deleted_edits_are_named_once_and_come_back(dep, said, pattern):
    before = edited(dep)
    shutil.rmtree(next(dep.root.glob(pattern)))
    dep.install("1.0.0")
    dep.run("status")
    dep.run("status")
    assert len(said) == 1 and "zipoverlay restore" in said[0]
    dep.run("restore")
    assert dep.files() == before


def test_an_edit_that_is_undone_by_hand_is_not_missed_but_is_listed(dep, said):
    for text in (numbered(l1="first"), numbered()):
        dep.edit({"index.js": text})
        dep.run("status")
    assert said == []
    dep.run("restore", "--from", dep.run("restore", "--list").split()[0])
    assert dep.files()["index.js"] == numbered(l1="first")


def test_it_merges_with_another_version_whose_old_zip_is_gone(dep):
    edited(dep)
    shutil.rmtree(dep.root / ".yarn")
    dep.install("2.0.0")
    dep.run("restore")
    assert dep.files() == {"index.js": numbered(l3="fix", l9="two"), "new file é.js": "new\r\n"}


def test_a_newer_edit_is_never_overwritten(dep):
    dep.edit({"index.js": numbered(l3="old"), "logo.png": b"\0first"})
    dep.run("reset", "dep")
    dep.edit({"index.js": numbered(l3="new"), "logo.png": b"\0second"})
    report = dep.run("restore", status=1)
    assert outcomes(report) == {"index.js": "conflict", "logo.png": "conflict"}
    files = dep.files()
    assert "old\n" in files["index.js"] and "new\n" in files["index.js"]
    assert files["logo.png"] == "\0second"
    side = report.partition("Your side is in ")[2].splitlines()[0]
    assert (dep.root / side / "logo.png").read_bytes() == b"\0first"


@pytest.mark.parametrize("has_base", [True, False])
def test_what_gc_drops_is_offered_when_its_version_is_back(dep, said, has_base):
    dep.edit(FIX)
    before = dep.files()
    if not has_base:
        next(dep.overlay.glob("*/.zipoverlay/base")).unlink()
    dep.install("2.0.0")
    dep.run("gc")
    assert dep.status() == {} and said == []
    dep.install("1.0.0")
    assert dep.status() == {} and "zipoverlay restore" in said[0]
    dep.run("restore")
    assert dep.files() == before


@pytest.mark.parametrize("disk", ["same", "other"])
def test_the_history_follows_a_move_and_not_a_copy(dep, tmp_path, monkeypatch, disk):
    before = edited(dep)
    shutil.rmtree(dep.overlay)
    monkeypatch.chdir(shutil.copytree(dep.root, tmp_path / "copy"))
    assert "no dropped edits" in dep.run("restore", status=1)

    moved = Site(tmp_path / "moved")
    if disk == "same":
        (dep.root / "package.json").touch()
        dep.root.rename(moved.root)
    else:
        shutil.copytree(dep.root, moved.root)
        shutil.rmtree(dep.root)
    monkeypatch.chdir(moved.root)
    moved.run("restore")
    assert moved.files() == before


def test_it_is_private(dep, state_home):
    edited(dep)
    (folder,) = state_home.glob("zipoverlay/history/*")
    assert folder.stat().st_mode & 0o077 == 0 and folder.parent.stat().st_mode & 0o077 == 0


def test_without_a_home_it_lies_in_the_project(dep, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    before = edited(dep)
    dep.run("reset", "dep")
    dep.run("restore")
    assert dep.files() == before
    assert (dep.root / ".yarn/zipoverlay/.gitignore").read_text() == "*\n"


def test_with_no_history_at_all_reset_warns_and_gc_keeps_edits(dep, tmp_path, monkeypatch):
    (dep.root / ".yarn/zipoverlay").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(dep.root / "package.json"))
    edited(dep)
    assert "cannot undo" in dep.run("reset", "dep", "index.js")
    dep.install("2.0.0")
    assert "--force" in dep.run("gc", status=1)
    assert list(dep.status()) == ["dep@1.0.0"]


def test_two_weeks_count_from_the_drop(dep, monkeypatch):
    edited(dep)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 2 * store.KEEP_SECONDS)
    shutil.rmtree(dep.overlay)
    assert "deleted" in dep.run("restore", "--list")
    monkeypatch.setattr(time, "time", lambda: now + 3.1 * store.KEEP_SECONDS)
    dep.run("status")
    assert "no dropped edits" in dep.run("restore", status=1)


def test_the_history_of_a_deleted_checkout_expires(dep, tmp_path, monkeypatch, state_home):
    edited(dep)
    (first,) = state_home.glob("zipoverlay/history/*")
    others = [shutil.copytree(dep.root, tmp_path / name) for name in ("b", "c")]
    for other in others:
        (other / "package.json").write_text('{"name": "other"}')
    shutil.rmtree(dep.root)
    monkeypatch.chdir(others[0])
    dep.run("status")
    assert first.exists()
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 1.1 * store.KEEP_SECONDS)
    monkeypatch.chdir(others[1])
    dep.run("status")
    assert not first.exists()


def test_endless_writing_stays_bounded_and_spares_what_was_dropped(dep, state_home, monkeypatch):
    monkeypatch.setattr(store, "SIZE_LIMIT", 200_000)
    edited(dep)
    dep.run("reset", "dep")
    for round_ in range(20):
        dep.edit({"log": f"{round_:02}" * 20_000, f".cache/{round_}": "x" * 100_000})
        dep.run("status")
    assert sum(path.stat().st_size for path in state_home.glob("**/objects/*")) <= 200_000
    dep.run("restore")
    assert dep.files()["index.js"] == FIX["index.js"]


def test_a_file_that_does_not_fit_is_named_and_the_rest_is_kept(dep, monkeypatch):
    monkeypatch.setattr(store, "SIZE_LIMIT", 100_000)
    dep.edit({"huge": "x" * 200_000, "small": "kept"})
    assert "too large" in dep.run("reset", "dep")
    assert "did not fit" in dep.run("restore", status=1)
    assert dep.files()["small"] == "kept"


def test_a_damaged_history_harms_nothing(dep, state_home):
    dep.edit({"index.js": "mine"})
    dep.run("reset", "dep")
    (content,) = (p for p in state_home.glob("**/objects/*") if p.read_bytes() == b"mine")
    content.write_bytes(b"torn")
    assert "damaged" in dep.run("restore", status=1)
    assert dep.status() == {}
    next(state_home.glob("**/index")).write_text("{")
    before = edited(dep)
    dep.run("reset", "dep")
    dep.run("restore")
    assert dep.files() == before


def test_an_edit_deeper_than_python_recurses_is_saved_and_comes_back(dep):
    deep = "d/" * 1050 + "index.js"
    try:
        dep.edit({deep: "deep\n"})
        dep.run("reset", "dep")
        assert outcomes(dep.run("restore")) == {deep: "added"}
    finally:
        system.remove_tree(str(dep.overlay))  # pytest's own clean-up would recurse.


@pytest.mark.parametrize("first", ["new file é.js", "index.js", "format", "tombstones"])
def test_half_of_a_delete_of_the_overlay_is_no_edit(dep, monkeypatch, first):
    before, overlay = edited(dep), dep.root / ".yarn/overlay"
    next(overlay.rglob(first)).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(saving.time, "sleep", lambda _: shutil.rmtree(overlay, ignore_errors=True))
        with saving.read_project(Project(dep.root)) as workset:
            saving.save_history(dep.root, workset)
    shutil.rmtree(overlay, ignore_errors=True)
    dep.run("restore")
    assert dep.files() == before


def test_a_new_file_that_was_deleted_stays_deleted(dep):
    edited(dep)
    dep.edit({"new file é.js": None})
    dep.run("status")
    before = dep.files()
    shutil.rmtree(dep.root / ".yarn/overlay")
    dep.run("restore")
    assert dep.files() == before
