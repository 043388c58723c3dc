"""A zip's first unpack, and the store that it clones from on XFS and Btrfs."""

import gc
import os
import shutil
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from unittest import mock

import pytest

from tests.support.copies import FILES, content
from tests.support.zips import File, make_zip
from zipoverlay import system, vfs
from zipoverlay.commands.gc import prune_user_cache
from zipoverlay.copy import passes, skeleton, staging
from zipoverlay.copy.copier import Copy
from zipoverlay.copy.disk import Disk
from zipoverlay.copy.notices import Notices
from zipoverlay.copy.places import FOLDER
from zipoverlay.copy.store import Store
from zipoverlay.view import Folder, View

LARGE = "large\n" * 400_000
PACKAGE = {**FILES, "large.js": LARGE, "empty": "", "shared": File("all may write", 0o666)}
PLACES = ("node_modules/a", "node_modules/twin")


@pytest.fixture
def zips(tmp_path):
    make_zip(tmp_path / "zips/a.zip", {f"node_modules/a/{p}": v for p, v in PACKAGE.items()})
    return tmp_path / "zips"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/zipoverlay"


def install(root, zips):
    """Fill the empty folders of a tree, as the `pnpm` linker leaves them. Returns the first."""
    for place in PLACES:
        (root / place).mkdir(parents=True, exist_ok=True)
    spec = Folder({p.encode(): Folder(backing=b"a.zip/node_modules/a", alias=True) for p in PLACES})
    spec.entries[b"nested"] = Folder(backing=b"a.zip/node_modules/a/node_modules")
    with closing(vfs.Tree(vfs.FolderCatalog(str(zips)), str(root / "overlay"))) as tree:
        Copy(View(tree, lambda: spec), Store(str(root), in_place=True)).sync_from_overlay()
    return root / PLACES[0]


def rows_of(root):
    store = Store(str(root), in_place=True)
    (record,) = map(store.read_record, store.record_keys())
    return {
        (place, path): (row.mode, row.digest, row.mtime, row.racy, row.wanted_mode, row.version)
        for place, each in record.places.items()
        for path, row in each.rows.items()
    }


def test_it_gives_the_files_and_the_record_that_a_sync_would(tmp_path, zips, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("zipoverlay.copy.syncing._SourceSync", None)
        direct = install(tmp_path / "direct", zips)
    monkeypatch.setattr(staging, "fill_new", lambda *_: ())
    synced = install(tmp_path / "synced", zips)
    assert content(direct.parent) == content(synced.parent)
    assert rows_of(tmp_path / "direct") == rows_of(tmp_path / "synced")
    assert (direct / "index.js").samefile(direct.with_name("twin") / "index.js")


def test_a_file_that_fails_its_checksum_is_left_out(tmp_path, zips, told):
    damaged = (zips / "a.zip").read_bytes().replace(b"all may write", b"few may write")
    (zips / "a.zip").write_bytes(damaged)
    package = install(tmp_path / "project", zips)
    assert {*os.listdir(package)} == {path.split("/")[0] for path in PACKAGE} - {"shared"}
    assert "shared" in told[0]


def test_a_kill_leaves_no_half_written_file_under_its_name(tmp_path, zips, monkeypatch):
    create_file = system.create_file

    def die_halfway(path, chunks, *rest):
        if not path.endswith(b"large.js"):
            return create_file(path, chunks, *rest)
        create_file(path, [b"lar"], *rest)
        raise KeyboardInterrupt

    for _ in range(2):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(system, "create_file", die_halfway)
            install(tmp_path / "project", zips)
        assert not (tmp_path / "project" / PLACES[0] / "large.js").exists()
    assert content(install(tmp_path / "project", zips)) == content(install(tmp_path / "new", zips))
    assert not list(tmp_path.glob("project/overlay/*.zip"))


def test_a_file_that_a_power_cut_has_emptied_is_no_edit(tmp_path, zips, monkeypatch):
    package = install(tmp_path / "project", zips)
    for lost in (package / "large.js", *tmp_path.glob("project/.yarn/zipoverlay/copy/records/*")):
        os.truncate(lost, 0)
    monkeypatch.setattr(system, "boot_id", lambda: "the next boot")
    assert (install(tmp_path / "project", zips) / "large.js").read_text() == LARGE
    assert not list(tmp_path.glob("project/overlay/*.zip"))


def test_a_folder_of_many_packages_is_listed_once(tmp_path, monkeypatch):
    wanted, listed = {b"node_modules/%d" % n: FOLDER for n in range(50)}, []
    for path in wanted:
        (tmp_path / path.decode()).mkdir(parents=True)
    monkeypatch.setattr(system, "list_folder", lambda path: listed.append(path) or os.listdir(path))
    store = Store(str(tmp_path), in_place=True)
    disk = Disk(store.copy, store.path("modes"), store.tripwire)
    skeleton.update(store, disk, Notices(store.copy), {}, wanted)
    assert len(listed) == 1


def test_deletions_in_many_packages_share_one_check_of_the_skeleton(site, monkeypatch):
    for package in (site.a, site.b):
        (package / "index.js").unlink()
    time.sleep(system.until_settled(site.b.stat().st_ctime_ns))
    check = mock.Mock(wraps=skeleton.missing_folders)
    monkeypatch.setattr(skeleton, "missing_folders", check)
    site.sync_to_overlay()
    assert check.call_count == 1
    assert "index.js" not in {*site.stored(), *site.stored("b")}


def test_a_closed_tree_frees_its_zips_without_a_collection(zips, tmp_path, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    with closing(vfs.Tree(vfs.FolderCatalog(str(zips)), str(tmp_path / "overlay"))) as tree:
        archive = weakref.ref(tree.run(tree.root, b"a.zip").layer.zip)
    assert archive() is None


def test_a_disk_that_cannot_clone_gets_no_store(tmp_path, zips, cache, monkeypatch):
    monkeypatch.setattr(system, "clone_file", lambda *_: os.stat(tmp_path / "missing"))
    assert (install(tmp_path / "project", zips) / "large.js").read_text() == LARGE
    assert os.listdir(cache) == []


def test_gc_prunes_what_was_unused_for_a_month(cache):
    for path in ("packages/old.zip/1", "packages/new.zip/1", "installs/old", "installs/new"):
        (cache / path).parent.mkdir(parents=True, exist_ok=True)
        (cache / path).write_text("abc")
    for path in ("packages/old.zip", "installs/old", "packages/new.zip/1"):
        os.utime(cache / path, (0, time.time() - 31 * 24 * 3600))
    foretold = list(prune_user_cache(dry_run=True))
    assert list(prune_user_cache(dry_run=False)) == foretold
    assert (len(foretold), sum(foretold)) == (2, 6)
    assert sorted(each.name for each in cache.glob("*/*")) == ["new", "new.zip"]


@pytest.fixture(scope="module", params=["xfs", "btrfs"])
def cloning_disk(request, tmp_path_factory):
    """Not one of `needs`: only root can mount an image, and not every kernel has these."""
    folder, mkfs = tmp_path_factory.mktemp(request.param), f"mkfs.{request.param}"
    if sys.platform != "linux" or os.geteuid() != 0 or not shutil.which(mkfs):
        pytest.skip(f"needs root and {mkfs}")
    with open(image := folder.with_suffix(".img"), "wb") as file:
        file.truncate(320 << 20)
    subprocess.run([mkfs, "-q", image], check=True, capture_output=True, timeout=60)
    done = subprocess.run(["mount", "-o", "loop", image, folder], capture_output=True, timeout=60)
    if done.returncode:
        pytest.skip(f"cannot mount {request.param}: {done.stderr.decode()}")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True, timeout=60)
    image.unlink()


@pytest.fixture
def disk(cloning_disk, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cloning_disk / tmp_path.name / "cache"))
    return cloning_disk / tmp_path.name


def stored(disk):
    return sorted(disk.glob("cache/zipoverlay/packages/a.zip/*"), key=os.path.getsize)


def used_bytes(disk):
    subprocess.run(["sync", "--file-system", disk], check=True, timeout=60)
    return -shutil.disk_usage(disk).free


def test_a_second_checkout_takes_no_space_and_its_writes_are_private(disk, zips, tmp_path):
    first, before = install(disk / "first", zips), used_bytes(disk)
    second = install(disk / "second", zips)
    assert used_bytes(disk) - before < len(LARGE) / 4
    with open(second / "large.js", "r+") as file:
        file.write("edit")
    passes.sync_to_overlay(Store(str(disk / "second"), in_place=True))
    assert (disk / "second/overlay/a.zip/node_modules/a/large.js").read_text().startswith("edit")
    assert stored(disk)[-1].read_text() == LARGE
    assert content(first) == content(install(tmp_path / "on another disk", zips))


def edit_unseen(path):
    before = path.stat()
    path.write_text(LARGE.upper())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


DAMAGE = {
    "edited": edit_unseen,
    "emptied": lambda path: path.write_text(""),
    "a pipe": lambda path: path.unlink() or os.mkfifo(path),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_repaired_and_never_spreads(disk, zips, damage):
    first = install(disk / "first", zips)
    DAMAGE[damage](large := stored(disk)[-1])
    assert content(install(disk / "second", zips)) == content(first)
    assert large.read_text() == (first / "large.js").read_text() == LARGE


def test_an_edit_of_the_store_during_an_install_does_not_spread(disk, zips, monkeypatch):
    clone_file = system.clone_file

    def edit_first(path, original, *rest):
        if path.endswith(b"large.js"):
            stored(disk)[-1].write_text(LARGE.upper())
        clone_file(path, original, *rest)

    monkeypatch.setattr(system, "clone_file", edit_first)
    assert (install(disk / "first", zips) / "large.js").read_text() == LARGE
    assert stored(disk)[-1].read_text() != LARGE


def test_edits_reach_a_node_modules_that_is_a_volume(disk, zips, tmp_path):
    (edit := tmp_path / "overlay/a.zip/node_modules/a/index.js").parent.mkdir(parents=True)
    edit.write_text("edited")
    disk.mkdir()
    (tmp_path / "node_modules").symlink_to(disk)
    package = install(tmp_path, zips)
    assert (package / "index.js").read_text() == "edited"
    assert content(package).keys() == content(install(tmp_path / "plain", zips)).keys()


def test_installs_share_the_store_at_once(disk, zips, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        packages = list(pool.map(lambda name: install(disk / name, zips), "abcd"))
    expected = content(install(tmp_path / "alone", zips))
    assert all(content(each) == expected for each in packages)


@pytest.mark.parametrize("blocked", ["cache", "cache/zipoverlay/packages"])
def test_a_store_that_cannot_be_written_is_done_without(disk, zips, blocked, told):
    (disk / blocked).parent.mkdir(parents=True)
    (disk / blocked).touch()
    assert (install(disk / "first", zips) / "large.js").read_text() == LARGE
    assert not told


def test_what_a_worker_has_finished_is_handed_over_at_once(tmp_path, zips, cache, monkeypatch):
    """Otherwise the records of a large project's largest packages would all be in memory."""
    monkeypatch.setattr(staging, "_WORTH_BYTES", 0)
    monkeypatch.setattr(staging, "_WORKERS", 1)
    make_zip(zips / "b.zip", {"node_modules/a/index.js": ""})
    small, large = (
        staging.guess_job(0o022, str(zips / name), "node_modules/a", [])
        for name in ("b.zip", "a.zip")
    )
    with closing(staging.Staging(Store(str(tmp_path / "root"), in_place=True))) as unpacking:
        unpacking.start([small, large])
        wait(unpacking._started.values(), timeout=60)
        job, places = next(unpacking.results([small, large]))
        assert (job, len(places), list(unpacking._started)) == (large, 1, [small])
