"""`mount CACHE MOUNTPOINT`."""

import os

import pytest

from tests.server import sample
from tests.server.sample import cli, node
from tests.support.mounts import eventually, mounted_below, plain_mount, server_log, zipoverlay
from tests.support.zips import make_zip


@pytest.fixture
def zips(tmp_path):
    make_zip(tmp_path / "zips/one.zip", {"dir/file": "one"})
    (tmp_path / "zips/notes.txt").write_text("no zip")
    return tmp_path / "zips"


def test_any_folder_of_zips_mounts_without_a_project(tmp_path, zips):
    before, mountpoint = sample.snapshot(zips), tmp_path / "new földer"
    done = zipoverlay("mount", "zips", "new földer", cwd=tmp_path)
    assert done.stdout == "Mounted: each zip is a folder in new földer\nChanges go to overlay\n"
    assert os.listdir(mountpoint) == ["one.zip"]
    (mountpoint / "one.zip/dir/file").write_text("changed")
    zipoverlay("unmount", "new földer/", cwd=tmp_path)

    assert os.listdir(mountpoint) == []
    assert (tmp_path / "overlay/one.zip/dir/file").read_text() == "changed"
    assert sample.snapshot(zips) == before


def test_a_bare_unmount_ends_the_mount_that_it_stands_in(tmp_path, zips):
    with plain_mount(zips, tmp_path / "mnt") as mountpoint:
        zipoverlay("unmount", cwd=mountpoint / "one.zip/dir")
        assert mounted_below(tmp_path) == []


def test_a_mount_point_serves_one_folder(tmp_path, zips):
    with plain_mount(zips, tmp_path / "mnt") as mountpoint:
        zipoverlay("mount", zips, mountpoint)
        (tmp_path / "other").mkdir()
        done = zipoverlay("mount", tmp_path / "other", mountpoint, check=False)
        assert done.returncode == 1 and "different CACHE" in done.stderr
        assert len(mounted_below(tmp_path)) == 1


@pytest.mark.parametrize("place", ["mnt", "zips", "zips/mnt"])
def test_zips_that_come_and_go_are_followed(tmp_path, zips, place):
    # The only way into a folder that a mount covers is a descriptor from before.
    folder = os.open(zips, os.O_RDONLY)
    try:
        with plain_mount(zips, tmp_path / place) as mountpoint:
            assert os.listdir(mountpoint) == ["one.zip"]
            assert not (mountpoint / "two.zip").exists()
            os.rename(make_zip(tmp_path / "two.zip", {"f": "two"}), "two.zip", dst_dir_fd=folder)
            eventually((mountpoint / "two.zip").exists)
            assert (mountpoint / "two.zip/f").read_text() == "two"
            os.unlink("one.zip", dir_fd=folder)
            eventually(lambda: os.listdir(mountpoint) == ["two.zip"])
    finally:
        os.close(folder)


def test_no_thread_imports_a_fork_hook_while_the_guardian_starts(tmp_path, zips, monkeypatch):
    """`logging` would release a lock after the fork that it had not taken before it."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\nos.register_at_fork(before=lambda: time.sleep(0.5))\n"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{tmp_path}/mnt")
    with plain_mount(zips, tmp_path / "mnt") as mountpoint:
        assert os.listdir(mountpoint) == ["one.zip"]
    assert server_log(mountpoint) == ""


def test_over_a_projects_own_cache(tmp_path):
    with sample.unmounting(sample.copy(tmp_path)) as project:
        before = sample.snapshot(project.cache)
        assert "warning" in cli(project, "mount", ".yarn/cache", ".yarn/cache").stderr
        node(project, "require('plain/write')")
        assert (project.zip_of("plain") / "node_modules/plain/.cache/note").exists()

        for words in (["run", "true"], ["gc"]):
            done = cli(project, *words, check=False)
            assert done.returncode == 1 and "`zipoverlay unmount`" in done.stderr

        cli(project, "unmount", cwd="app")
        assert sample.snapshot(project.cache) == before
        cli(project, "run", "test", "-f", ".yarn/view/node_modules/plain/.cache/note")


def test_beside_a_project_mount_it_shares_the_changes(tmp_path):
    with (
        sample.unmounting(sample.copy(tmp_path)) as project,
        plain_mount(project.cache, tmp_path / "mnt") as mountpoint,
    ):
        cli(project, "mount")
        file = mountpoint / project.zip_of("plain").name / "node_modules/plain/lib/a.txt"
        assert file.read_text() == "a\n"
        (sample.package(project) / "lib/a.txt").write_text("changed")
        eventually(lambda: file.read_text() == "changed")
