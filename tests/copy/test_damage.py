"""What happens to a copy that nobody meant as a change to a package."""

import itertools
import os
import shutil
import subprocess

import pytest

from tests.support.copies import Site, content, package_spec
from zipoverlay import system
from zipoverlay.errors import ZipOverlayError


def assert_whole(site, original, edits=()):
    """After a command and a new start, the overlay has `edits` and no deletion."""
    site.sync_to_overlay()
    site.start().sync_to_overlay()
    stored = site.stored()
    assert content(site.a) == content(site.twin) == stored and content(site.b) == site.stored("b")
    assert {path for path in original if original[path] != stored.get(path)} == set(edits)
    assert sorted(site.stored("b")) == ["index.js", "package.json"]


def deletion_order(folder, order):
    for name in order(os.listdir(folder)):
        if (folder / name).is_dir() and not (folder / name).is_symlink():
            yield from deletion_order(folder / name, order)
        yield folder / name


@pytest.mark.parametrize("order", [list, sorted])
def test_a_deletion_of_the_copy_stopped_at_any_point_deletes_nothing(site, order, told):
    original = content(site.a)
    for count in itertools.count(1):
        (site.folder / ".ready").touch()
        paths = list(deletion_order(site.folder, order))
        for path in paths[:count]:
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
        assert_whole(site, original)
        if count >= len(paths):
            break
    assert count > 40 and not site.overlay.exists() and site.set_aside() == {}


@pytest.mark.parametrize(
    "victim", [".", ".packages", ".packages/b", ".packages/b/node_modules", ".-intact"]
)
@pytest.mark.parametrize("live", [False, True])
def test_deleted_parts_come_back(site, victim, live, told):
    original = content(site.a)
    (site.a / "index.js").write_text("edited")
    site.sync_to_overlay()
    subprocess.run(["rm", "-r", os.path.normpath(site.folder / victim)], check=True)
    if live:
        site.copy.catch_up(None)
        site.copy.sync_from_overlay()
        assert content(site.b) == site.stored("b") != {}
    assert_whole(site, original, ["index.js"])


def test_a_server_lets_a_deletion_of_the_copy_finish(site):
    (site.folder / ".-intact").unlink()
    shutil.rmtree(site.b)
    site.copy.catch_up(None)
    assert not site.b.exists()
    site.copy.sync_from_overlay()
    assert content(site.b) == site.stored("b") != {}
    shutil.rmtree(site.root)
    site.copy.catch_up(None)
    assert not site.root.exists()


def test_a_damaged_copy_still_gives_its_edits(site, told):
    original = content(site.a)
    (site.a / "index.js").write_text("edited")
    (site.a / "run.sh").unlink()
    shutil.rmtree(site.folder / ".packages/b")
    assert_whole(site, original, ["index.js"])
    assert len(told) == 1 and "run.sh does not count as deleted" in told[0]


def test_deleting_a_whole_package_is_no_edit_even_while_the_copy_is_in_use(site):
    (site.folder / ".ready").touch()
    shutil.rmtree(site.b)
    site.sync_to_overlay()
    assert site.stored("b").keys() == {"package.json", "index.js"}


@pytest.mark.parametrize("victim", [".zipoverlay", ".zipoverlay/records", ".zipoverlay/state.json"])
def test_without_its_record_nothing_counts_as_a_change_and_nothing_is_lost(site, told, victim):
    original = content(site.a)
    (site.b / "index.js").write_text("edited")
    (site.a / "run.sh").unlink()
    subprocess.run(["rm", "-r", site.folder / victim], check=True)
    assert_whole(site, original)
    assert list(site.set_aside().values()) == ["edited"] and not site.overlay.exists()


def test_nothing_is_written_through_a_link_in_a_packages_place(site, tmp_path, told):
    mine = tmp_path / "mine"
    shutil.move(site.folder / ".packages/b", mine)
    (site.folder / ".packages/b").symlink_to(mine)
    before = content(mine)
    site.pack("b", {"package.json": "{}", "index.js": "newer"})
    site.start().follow(package_spec("a"))
    assert content(mine) == before and len(told) == 1


COPIERS = {
    "cp -a": "cp -a project moved",
    "cp -r": "cp -r project moved",
    "umask": "umask 077; cp -r project moved",
    "tar": "mkdir moved; tar -cf - -C project . | tar -xf - -C moved",
    "filtered": "mkdir moved; tar -cf - --exclude two.js -C project . | tar -xf - -C moved",
    "chmod -R": "mv project moved; cp -a moved project; chmod -R g+w moved/.yarn/view",
}


@pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
def test_a_copied_project_has_only_its_real_changes(site, tmp_path, told, copier):
    original = content(site.a)
    (site.a / "index.js").write_text("edited")
    (site.a / "run.sh").unlink()
    subprocess.run(["sh", "-ec", copier], cwd=tmp_path, check=True)
    moved = Site(tmp_path / "moved", create=False)
    assert_whole(moved, original, ["index.js", "run.sh"])
    moved.close()
    assert moved.overlay_files() == ["index.js"] and not site.overlay.exists() and told == []
    assert (moved.a / "package.json").samefile(moved.twin / "package.json")


def test_what_a_power_cut_lost_is_written_again(site, monkeypatch, told):
    """Such damage shows no later ctime, which no program can fake: here `status` does."""
    original, real = content(site.a), system.status
    damaged = [
        site.a / "run.sh",
        site.a / "lib/one.js",
        site.a / "lib/deep",
        site.twin / "lib/deep",
    ]
    before = {system.encode_path(path): real(path) for path in damaged}
    before |= {path.replace(b"/a/node", b"/twin/node"): each for path, each in before.items()}
    (site.a / "run.sh").write_bytes(b"")
    (site.a / "lib/one.js").write_bytes(bytes(3))
    for folder in damaged[2:]:
        (folder / "two.js").unlink()
    (site.a / "index.js").write_text("a real edit")

    def status(path):
        found = real(path)
        if path not in before:
            return found
        times = {"st_mtime_ns": found.st_mtime_ns, "st_ctime_ns": before[path].st_ctime_ns}
        return os.stat_result(tuple(found), times | {"st_mtime": found.st_mtime})

    with monkeypatch.context() as patched:
        patched.setattr(system, "status", status)
        patched.setattr(system, "boot_id", lambda: "the next boot")
        site.start()
    assert_whole(site, original, ["index.js"])
    assert told == []


def test_a_record_that_a_power_cut_emptied_costs_nothing(site, told):
    original = content(site.a)
    for record in site.folder.glob(".zipoverlay/records/*"):
        record.write_bytes(b"")
    (site.a / "run.sh").write_bytes(b"")
    (site.folder / ".gitignore").unlink()
    (site.folder / ".gitignore").touch()
    assert_whole(site, original)
    assert (site.folder / ".gitignore").read_text() == "*\n" and told == []


def test_a_change_is_synced_before_the_record_forgets_it(site, monkeypatch):
    (site.b / "new.js").write_text("new")
    (site.b / "index.js").unlink()
    events, fsync, replace = [], os.fsync, os.replace

    def note_fsync(file):
        events.append(os.fstat(file if isinstance(file, int) else file.fileno()).st_ino)
        fsync(file)

    monkeypatch.setattr(os, "fsync", note_fsync)
    monkeypatch.setattr(os, "replace", lambda a, b: (events.append(str(b)), replace(a, b)))
    site.sync_to_overlay()
    recorded = next(n for n, each in enumerate(events) if "/records/" in str(each))
    layer = site.overlay / "b.zip"
    durable = ["node_modules/b/new.js", "node_modules/b", ".zipoverlay/tombstones"]
    assert {(layer / path).stat().st_ino for path in durable} <= set(events[:recorded])


def test_a_copy_of_a_later_format_is_left_alone(site):
    (site.folder / ".zipoverlay/state.json").write_text('{"format": 2}')
    for action in (site.sync_to_overlay, site.start, site.drop):
        with pytest.raises(ZipOverlayError, match="made by a newer zipoverlay"):
            action()
    assert content(site.a) == site.stored()


def test_a_copy_in_use_that_cannot_be_written_is_not_passed_over_in_silence(
    site, told, monkeypatch
):
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    site.sync_to_overlay()
    assert told == []
    (site.folder / ".ready").touch()
    site.sync_to_overlay()
    assert told == [f"warning: cannot write to {site.folder}, so its latest changes may not show"]
