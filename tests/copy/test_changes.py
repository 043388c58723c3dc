"""Changes on their way from the copy to the overlay, and back."""

import inspect
import mmap
import os
import shutil
import subprocess
import sys
import time
from unittest import mock

import pytest

from tests.support.copies import FILES, HOME, content, package_spec
from zipoverlay import system
from zipoverlay.archive import DEFAULT_MTIME_NS
from zipoverlay.copy import syncing
from zipoverlay.copy.copier import Copy
from zipoverlay.copy.disk import Disk
from zipoverlay.copy.store import Store
from zipoverlay.view import Folder

A = f"a.zip/{HOME}"

CHANGES = {
    "content": "echo new >index.js",
    "same size and mtime": "touch -r index.js ../t; printf INDEX >index.js; touch -r ../t index.js",
    "emptied": ": >index.js",
    "saved by rename": "echo new >draft; mv draft index.js",
    "new": "mkdir -p new/deep; echo new >'new/deep/naïve name'",
    "large": "head -c 3000000 /dev/urandom >large",
    "deleted file": "rm index.js link",
    "deleted folder": "rm -r lib void",
    "renamed file": "mv index.js lib/moved.js",
    "renamed folder": "mv lib library",
    "renamed case": "mv index.js Index.js",
    "swapped": "mv index.js t; mv run.sh index.js; mv t run.sh",
    "modes": "chmod 600 index.js; chmod 644 run.sh; chmod 700 lib",
    "symlinks": "ln -sf lib/one.js link; ln -s nowhere dangling",
    "empty folder": "mkdir empty",
    "file for folder": "rm -r lib; echo file >lib",
    "folder for file": "rm index.js; mkdir index.js; echo inside >index.js/inside",
    "link for folder": "mv lib real; ln -s real lib",
    "link for file": "ln -sf run.sh index.js",
    "file for link": "rm link; echo file >link",
    "folder made again": "rm -r lib; mkdir lib; echo new >lib/new.js",
    "renamed, then written": "mv index.js old.js; sleep 0.02; echo more >>old.js",
    "renamed, and made again": "mv index.js old.js; cp -p old.js index.js; echo more >>old.js",
    "hard link": "ln index.js other.js",
}
#: The other instance is left with a version of index.js that has no other name.
WRITTEN_AND_LOST = {
    "deleted": "printf first >index.js; rm index.js",
    "replaced": "printf first >index.js; echo second >draft; mv draft index.js",
    "restored": "cp -p index.js t; printf first >index.js; mv t index.js",
    "deleted while open": "exec 3>index.js; rm index.js; printf first >&3",
    "renamed and deleted": "mv index.js t; printf first >t; rm t",
}


def test_the_copy_is_the_view(site):
    assert content(site.a) == content(site.twin) == site.stored()
    assert content(site.b) == site.stored("b")
    assert (site.folder / ".gitignore").read_text() == "*\n"
    assert os.name == "nt" or (site.folder / "node_modules/a/index.js").read_text() == "index"
    times = {os.lstat(site.a / name).st_mtime_ns for name in ("", "lib", *FILES)}
    assert times == {DEFAULT_MTIME_NS}
    assert (site.a / "index.js").samefile(site.twin / "index.js")
    assert site.store.exists()


def test_the_umask_changes_no_mode(new_site):
    old = os.umask(0o077)
    try:
        new_site.start().sync_to_overlay()
    finally:
        os.umask(old)
    assert content(new_site.a) == new_site.stored()
    assert not new_site.overlay.exists()


@pytest.mark.parametrize("script", CHANGES.values(), ids=CHANGES)
def test_a_change_reaches_the_overlay_and_the_other_instance(site, told, script):
    subprocess.run(["sh", "-ec", script], cwd=site.twin, check=True)
    expected = content(site.twin)
    assert expected != site.stored()
    site.sync_to_overlay()
    assert site.stored() == content(site.a) == content(site.twin) == expected
    site.start().sync_to_overlay()
    assert site.stored() == content(site.a) == expected
    assert told == []


@pytest.mark.parametrize("script", CHANGES.values(), ids=CHANGES)
def test_a_change_and_its_reset_reach_a_live_copy(site, tmp_path, told, script):
    original, other = content(site.a), Copy(site.view, Store(str(tmp_path / "other")))
    other.sync_from_overlay()
    changed = tmp_path / "other/.packages/a" / HOME
    subprocess.run(["sh", "-ec", script], cwd=changed, check=True)
    other.catch_up(None)
    site.copy.catch_up(())
    assert content(site.a) == content(site.twin) == content(changed)
    shutil.rmtree(site.overlay)
    site.copy.catch_up(())
    site.sync_to_overlay()
    assert content(site.a) == content(site.twin) == original
    assert not site.overlay.exists() and told == []


def test_a_file_keeps_its_mtime_and_a_touch_alone_is_no_change(site):
    (site.a / "index.js").write_text("new")
    os.utime(site.a / "index.js", (10**9, 10**9))
    (site.a / "run.sh").touch()
    site.sync_to_overlay()
    assert site.overlay_files() == ["index.js"]
    assert (site.overlay / A / "index.js").stat().st_mtime == 10**9


def test_a_sync_spreads_a_new_file_and_keeps_it_shared(site):
    (site.twin / "note").write_text("first")
    site.copy.sync_from_overlay()
    with open(site.a / "note", "a") as file:
        file.write(" second")
    assert (site.twin / "note").read_text() == "first second"


def test_a_program_keeps_writing_to_a_file_that_was_saved(site, told):
    with open(site.twin / "log", "w", buffering=1, newline="") as log:
        for line in ("one\n", "two\n", "three\n"):
            log.write(line)
            site.copy.catch_up(None)
            site.copy.sync_from_overlay()
    assert site.stored()["log"][1] == (site.a / "log").read_bytes() == b"one\ntwo\nthree\n"
    assert told == []


def test_a_change_within_one_tick_of_the_record_is_seen(site, monkeypatch):
    """On a disk with a coarse clock, which here does not move at all."""
    for module in ("attributes", "copying"):
        monkeypatch.setattr(f"zipoverlay.system.{module}.signed_fields", lambda s: s.st_size + 1)
    monkeypatch.setattr(system, "until_settled", lambda *times: 1e-9)
    for text in ("first", "other"):
        (site.b / "index.js").write_text(text)
        site.sync_to_overlay()
        assert site.stored("b")["index.js"][1] == text.encode()


def test_a_file_that_changes_while_it_is_saved_is_taken_again(site, monkeypatch, told):
    read = Disk.chunks

    def read_then_change(disk, path, mode):
        yield from read(disk, path, mode)
        if path.endswith(b"/index.js"):
            with open(disk.prefix + path, "a") as file:
                file.write("+")

    (site.a / "index.js").write_text("new")
    with monkeypatch.context() as patched:
        patched.setattr(Disk, "chunks", read_then_change)
        site.sync_to_overlay()
    final = content(site.a)
    site.sync_to_overlay()
    assert site.stored() == final == content(site.twin) and told == []


def versions(site, name="index.js"):
    """What has the name, then what lies beside it."""
    stored = site.stored()
    assert content(site.a) == content(site.twin) == stored
    return [data for path, (_, data) in sorted(stored.items()) if path.startswith(name)]


@pytest.mark.parametrize("later", ["copy", "library"])
def test_both_sides_changed_a_file(site, told, later):
    with site.library() as fs:
        writes = {
            "copy": lambda: (site.a / "index.js").write_text("copy"),
            "library": lambda: fs.write_text(f"{A}/index.js", "library"),
        }
        (earlier,) = writes.keys() - {later}
        writes[earlier]()
        subprocess.run(["sleep", "0.02"], check=True)
        writes[later]()
    site.copy.sync_from_overlay()
    assert versions(site) == [later.encode(), earlier.encode()]
    assert len(told) == 1 and "index.js was changed both in the copy and outside it" in told[0]


def test_two_instances_were_given_different_files(site, told):
    for folder in (site.a, site.twin):
        (folder / "draft").write_text(folder.parts[-3])
        (folder / "draft").rename(folder / "index.js")
    site.sync_to_overlay()
    assert sorted(versions(site)) == [b"a", b"twin"] and len(told) == 1


def test_a_write_after_another_instance_replaced_the_file_is_set_aside(site, told):
    (site.a / "draft").write_text("a")
    (site.a / "draft").replace(site.a / "index.js")
    (site.twin / "index.js").write_text("twin")
    site.sync_to_overlay()
    assert versions(site) == [b"a"] and list(site.set_aside().values()) == ["twin"]
    assert len(told) == 1 and "replaced or deleted in another instance" in told[0]


@pytest.mark.parametrize("script", WRITTEN_AND_LOST.values(), ids=WRITTEN_AND_LOST)
def test_a_file_that_was_written_and_then_lost_does_not_come_back(new_site, told, script):
    site = new_site
    site.spec = package_spec("a", instances=["twin", "third"])
    subprocess.run(["sh", "-ec", script], cwd=site.start().twin, check=True)
    expected = content(site.twin)
    for _ in range(2):
        site.sync_to_overlay()
        assert site.stored() == content(site.a) == content(site.twin) == expected
    assert list(site.set_aside().values()) == ["first"] and len(told) == 1


def test_a_renamed_file_stops_being_the_other_instances_old_name(site, told):
    (site.a / "index.js").rename(site.a / "old.js")
    shutil.copy2(site.a / "old.js", site.a / "index.js")
    site.sync_to_overlay()
    (site.a / "old.js").write_text("later")
    site.sync_to_overlay()
    assert versions(site) == [b"index"] and versions(site, "old.js") == [b"later"] and told == []


def test_a_write_through_a_mapping_is_seen_after_a_sync(site):
    with open(site.a / "index.js", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for text in (b"index", b"first", b"final"):
            mapped[:] = text
            time.sleep(0.02)  # Past the tick within which every file is read again.
            site.sync_to_overlay()
            assert site.stored()["index.js"][1] == text


@pytest.mark.parametrize("discard", ["drop", "upgrade", "overwrite"])
def test_a_write_that_no_signature_shows_is_found_before_its_file_goes(
    new_site, monkeypatch, discard
):
    """As one through a mapping on tmpfs."""
    for module in ("attributes", "copying"):
        monkeypatch.setattr(f"zipoverlay.system.{module}.signed_fields", lambda s: s.st_size + 1)
    site = new_site.start()
    (site.b / "index.js").write_text("B")
    if discard == "drop":
        site.drop()
    elif discard == "upgrade":
        site.follow(package_spec("a"))
    else:
        with site.library() as fs:
            fs.unlink("b.zip/node_modules/b/index.js")
        site.copy.sync_from_overlay()
        site.sync_to_overlay()
    assert site.stored("b")["index.js"][1] == b"B"


@pytest.mark.needs("linux")
def test_a_tree_deeper_than_pythons_stack_is_saved_and_deleted(site):
    depth = len(inspect.stack()) + 100
    deepest, limit = site.b / ("d/" * depth), sys.getrecursionlimit()
    deepest.mkdir(parents=True)
    sys.setrecursionlimit(depth)
    try:
        site.sync_to_overlay()
        (deepest / "file").write_text("deep")
        site.drop()
        assert (site.overlay / "b.zip/node_modules/b" / ("d/" * depth) / "file").exists()
        system.remove_tree(str(site.overlay))
    finally:
        sys.setrecursionlimit(limit)
    assert not site.folder.exists() and not site.overlay.exists()


@pytest.mark.needs("linux")
def test_nested_folders_take_no_more_steps_than_folders_side_by_side(site, monkeypatch):
    opened = mock.create_autospec(
        system.OpenFolder.__init__, side_effect=system.OpenFolder.__init__
    )
    monkeypatch.setattr(system.OpenFolder, "__init__", opened)
    counts = []
    for paths in ([f"flat{n}" for n in range(80)], ["d/" * 80]):
        for path in paths:
            (site.b / path).mkdir(parents=True)
        opened.reset_mock()
        site.sync_to_overlay()
        counts.append(opened.call_count)
    assert counts[1] < 3 * counts[0] and content(site.b) == site.stored("b")


def test_both_sides_made_the_same_change(site, told):
    (site.a / "index.js").write_text("same")
    with site.library() as fs:
        fs.write_text(f"{A}/index.js", "same")
    site.sync_to_overlay()
    assert versions(site) == [b"same"] and told == []


def test_a_mode_from_one_side_joins_content_from_the_other(site, told):
    (site.a / "index.js").chmod(0o700)
    (site.a / "run.sh").write_text("copy")
    with site.library() as fs:
        fs.write_text(f"{A}/index.js", "library")
        fs.chmod(f"{A}/run.sh", 0o600)
    site.sync_to_overlay()
    stored = site.stored()
    assert (stored["index.js"], stored["run.sh"]) == ((0o100700, b"library"), (0o100600, b"copy"))
    assert content(site.twin) == stored and told == []


def test_a_change_wins_over_a_deletion(site, told):
    (site.a / "index.js").unlink()
    (site.a / "lib/deep/two.js").write_text("copy")
    with site.library() as fs:
        fs.write_text(f"{A}/index.js", "library")
        for path in ("lib/deep/two.js", "lib/one.js"):
            fs.unlink(f"{A}/{path}")
        fs.rmdir(f"{A}/lib/deep")
        fs.rmdir(f"{A}/lib")
    site.sync_to_overlay()
    assert versions(site) == [b"library"] and versions(site, "lib/") == [None, b"copy"]
    assert len(told) == 1 and "deleted on one side and changed on the other" in told[0]


def test_one_side_made_a_file_and_the_other_a_folder(site, told):
    (site.a / "x").mkdir()
    (site.a / "x/inside").write_text("copy's folder")
    (site.a / "y").write_text("copy's file")
    with site.library() as fs:
        fs.write_text(f"{A}/x", "library's file")
        fs.mkdir(f"{A}/y")
    site.sync_to_overlay()
    assert versions(site, "x") == [b"library's file", None, b"copy's folder"]
    assert versions(site, "y") == [None, b"copy's file"]
    assert len(told) == 1


def test_a_name_that_the_overlay_refuses_is_set_aside(site, told):
    reserved = site.folder / ".packages/b/.zipoverlay"
    reserved.mkdir()
    (reserved / "mine").write_text("mine")
    site.sync_to_overlay()
    assert site.set_aside() == {".packages/b/.zipoverlay/mine": "mine"} and len(told) == 1
    assert not reserved.exists()


def test_a_pipe_stays_in_the_copy(site, told):
    os.mkfifo(site.a / "pipe")
    site.sync_to_overlay()
    site.start()
    assert (site.a / "pipe").is_fifo() and not site.overlay.exists() and told == []


def test_another_overlay_gets_none_of_the_changes(site, tmp_path):
    original = content(site.a)
    (site.a / "index.js").write_text("for the first")
    site.start(overlay=tmp_path / "second")
    assert content(site.a) == original
    (site.a / "new").write_text("for the second")
    site.start()
    assert site.overlay_files() == ["index.js"] and content(site.a) == site.stored()
    assert site.stored(overlay=tmp_path / "second").keys() - original.keys() == {"new"}


def test_a_read_only_copy_changes_no_overlay(site, told):
    (site.a / "index.js").write_text("before")
    site.start(read_only=True)
    before = site.stored()
    assert (site.a / "run.sh").stat().st_mode == 0o100555
    (site.b / "index.js").unlink()
    (site.b / "new").write_text("new")
    site.sync_to_overlay()
    assert site.overlay_files() == ["index.js"] and (site.b / "index.js").read_text() == "b"
    assert list(site.set_aside().values()) == ["new"] and "read-only" in told[-1]
    site.start().sync_to_overlay()
    assert content(site.a) == site.stored() == before and site.overlay_files() == ["index.js"]


def test_an_upgrade_saves_the_edits_to_the_zip_that_it_deleted(site, told):
    (site.b / "index.js").write_text("edited")
    old = site.cache / "b.zip"
    saved = old.read_bytes()
    old.unlink()
    site.pack("c", {"index.js": "c"})
    site.follow(package_spec("a", "c"))
    assert sorted(os.listdir(site.folder / ".packages")) == ["a", "c"]
    old.write_bytes(saved)
    assert site.stored("b")["index.js"][1] == b"edited" and told == []


def test_changes_to_a_missing_zip_wait_for_it_or_are_set_aside(site, told):
    saved = (site.cache / "b.zip").read_bytes()
    for gone in (site.cache / "b.zip", *site.folder.glob(".zipoverlay/zips/*")):
        gone.unlink()
    (site.b / "index.js").write_text("first")
    site.start().sync_to_overlay()
    assert "b.zip is missing" in told[-1] and (site.b / "index.js").read_text() == "first"
    with pytest.raises(Exception, match="has changes that are nowhere else"):
        site.drop()
    (site.cache / "b.zip").write_bytes(saved)
    site.sync_to_overlay()
    assert site.stored("b")["index.js"][1] == b"first"

    (site.b / "index.js").write_text("second")
    for gone in (site.cache / "b.zip", *site.folder.glob(".zipoverlay/zips/*")):
        gone.unlink()
    site.follow(package_spec("a"))
    assert list(site.set_aside().values()) == ["second"]


def test_a_zip_with_new_content_changes_only_what_differs(site):
    number = (site.a / "run.sh").stat().st_ino
    site.pack("a", {**FILES, "index.js": "newer", "added.js": "added"})
    site.copy.sync_from_overlay()
    assert content(site.a) == content(site.twin) == site.stored()
    assert (site.a / "run.sh").stat().st_ino == number and not site.overlay.exists()


def test_a_damaged_zip_or_entry_costs_only_itself(new_site, told):
    site = new_site
    whole = (site.cache / "b.zip").read_bytes()
    (site.cache / "b.zip").write_bytes(whole[:40])
    data = (site.cache / "a.zip").read_bytes()
    (site.cache / "a.zip").write_bytes(data.replace(b"#!/bin/sh", b"#!/bin/XX"))
    site.start().sync_to_overlay()
    assert len(told) == 2 and "run.sh" in "".join(told) and "cannot unpack" in "".join(told)
    assert (site.a / "index.js").exists() and not (site.a / "run.sh").exists()
    assert not site.overlay.exists()
    site.start()
    assert len(told) == 4
    site.pack("a", FILES)
    site.pack("b", {"index.js": "whole"})
    site.copy.sync_from_overlay()
    assert (site.twin / "run.sh").exists() and (site.b / "index.js").read_text() == "whole"


def layout(**entries):
    """A tree that has tools' folders behind its packages, as a layout's does."""
    packages = {name.encode(): item for name, item in entries.items()}
    return Folder({b"node_modules": Folder(packages, backing=b".node_modules")})


def test_a_layout_keeps_tools_folders_and_follows_its_packages(site):
    top, a = site.folder / "node_modules", Folder(backing=A.encode())
    b = Folder(backing=b"b.zip/node_modules/b")
    site.follow(layout(a=a))
    for name in (".cache", "b"):
        (top / name).mkdir()
        (top / name / "state").write_text(name)
    nested = Folder({b"b": b}, backing=f"{A}/node_modules".encode())
    site.follow(layout(a=a._replace(entries={b"node_modules": nested}), b=b))
    assert content(top / "b") == content(top / "a/node_modules/b") == site.stored("b")
    (top / "a/node_modules/.vite").write_text("vite")
    site.follow(layout(a=b))
    assert content(top / "a") == site.stored("b")
    assert [(top / name / "state").read_text() for name in (".cache", "b")] == [".cache", "b"]
    assert site.stored()["node_modules/.vite"][1] == b"vite" and site.set_aside() == {}


@pytest.mark.parametrize("is_user_source", [False, True])
def test_a_real_folder_is_kept_in_step_both_ways(site, told, is_user_source):
    real, shown = site.root / "workspace", site.folder / "node_modules/w"
    for name in ("source.js", "gone.js", "kept.js", ".git/HEAD"):
        (real / name).parent.mkdir(parents=True, exist_ok=True)
        (real / name).write_text("first")
    site.follow(
        layout(w=Folder(disk=str(real), is_user_source=is_user_source, masked=frozenset({b".git"})))
    )
    (real / "source.js").write_text("second")
    (real / "gone.js").unlink()
    (shown / "built.js").write_text("built")
    (shown / "temporary").write_text("temporary")
    site.copy.sync_from_overlay()
    (shown / "kept.js").unlink()
    (shown / "temporary").unlink()
    site.copy.sync_from_overlay()
    expected = {"source.js": "second", "built.js": "built"} | (
        {"kept.js": "first"} if is_user_source else {}
    )
    for folder in (real, shown):
        assert {each.name: each.read_text() for each in folder.glob("[!.]*")} == expected
    assert (
        not (shown / ".git").exists() and not site.overlay.exists() and len(told) == is_user_source
    )
    site.follow(layout())
    assert (real / "source.js").exists() and not shown.exists()


def test_nothing_is_read_or_written_when_nothing_changed(site, monkeypatch):
    site.sync_to_overlay()

    def fail(*arguments, **options):
        raise AssertionError("this pass has work to do")

    monkeypatch.setattr(syncing, "_SourceSync", fail)
    monkeypatch.setattr(Store, "before_writing", fail)
    site.start().copy.sync_from_overlay()
    site.copy.catch_up(None)
    assert content(site.a) == site.stored()


def test_drop_saves_first_and_keeps_what_is_in_no_package(site, told):
    (site.a / "index.js").write_text("edited")
    (site.folder / "node_modules/stray").write_text("stray")
    site.drop()
    assert not site.folder.exists()
    assert site.stored()["index.js"][1] == b"edited"
    assert site.set_aside() == {"node_modules/stray": "stray"} and len(told) == 1
    site.drop()
    assert not site.store.exists()


def test_a_real_folder_is_watched_unless_it_holds_the_copy(site):
    beside = site.root.with_name(site.root.name[:-1])  # Its path is a prefix of the project's.
    beside.mkdir()
    own = Folder(disk=str(site.root), masked=frozenset({b".yarn"}))
    site.follow(layout(beside=Folder(disk=str(beside)), own=own))
    assert site.copy.folders_to_watch() == {str(site.folder), str(beside)}


@pytest.fixture
def outside(site):
    """A tree's copy, with its package in a workspace beside the project; and that package."""
    place = "../outside/node_modules/a"
    (folder := site.root.parent / "outside/node_modules/a").mkdir(parents=True)
    site.spec = Folder({place.encode(): Folder(backing=A.encode())})
    site.view.refresh()
    copy = Copy(site.view, Store(str(site.root), in_place=True))
    copy.sync_from_overlay()
    return copy, folder


def test_a_change_that_is_heard_of_outside_the_project_is_saved(site, outside):
    copy, folder = outside
    assert copy.folders_to_watch() == {str(folder.parent)}
    (folder / "index.js").write_text("edited")
    copy.catch_up([str(folder / "index.js")])
    assert site.stored()["index.js"][1] == b"edited"


def test_what_is_set_aside_from_outside_the_project_is_where_the_notice_says(site, outside):
    store = Store(str(site.root), in_place=True)
    kept_in = store.set_aside(b"../outside/node_modules/a/index.js")
    assert os.path.isfile(f"{kept_in}/outside/node_modules/a/index.js")
