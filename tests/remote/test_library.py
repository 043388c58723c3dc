import multiprocessing
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.remote import serving
from tests.remote.clones import PLAIN, cached, read, zip_name
from tests.support.mounts import eventually
from zipoverlay import OverlayFS
from zipoverlay.remote import fetcher
from zipoverlay.yarn.project import Project


def test_only_a_look_inside_fetches(project, server, served):
    state = Project(project.root).read_manifest().state_json().decode()
    locations = [part for part in state.split('"') if ".zip/" in part]
    assert any("__virtual__" in location for location in locations)
    with OverlayFS.for_project(project.root, remote=server.url) as fs:
        assert [stat.S_ISDIR(entry.stat().st_mode) for entry in fs.scandir()] == [True] * 5
        for location in locations:
            assert fs.exists(location) and stat.S_ISDIR(fs.lstat(project.root / location).st_mode)
        package = fs.package("@scope/modern")
        assert package.is_dir() and package.parent.is_dir()
        assert server.requests == []

        before = fs.stat(str(package))
        assert not (package / "absent").exists()
        after = fs.stat(str(package))
    assert (before.st_ino, before.st_mtime) == (after.st_ino, after.st_mtime)
    assert server.names() == cached(project) == [zip_name(served, "@scope/modern")]


def test_the_environment_is_the_default(project, server, monkeypatch):
    monkeypatch.setenv("ZIPOVERLAY_REMOTE", server.url)
    with pytest.raises(FileNotFoundError):
        read(project, "")
    assert read(project, None, read_only=True) == PLAIN


def test_readers_share_a_download_and_downloads_are_bounded(project, server, monkeypatch):
    monkeypatch.setattr(fetcher, "PARALLEL", 3)
    server.reply = serving.held
    with (
        OverlayFS.for_project(project.root, remote=server.url) as fs,
        ThreadPoolExecutor(15) as pool,
    ):
        names = fs.listdir()
        listings = pool.map(fs.listdir, names * 3)
        eventually(lambda: len(server.requests) >= 3)
        assert fs.listdir() == names, "the tree is not locked meanwhile"
        assert len(server.requests) == 3
        server.released.set()
        assert list(listings) == [["node_modules"]] * 15
    assert sorted(server.names()) == cached(project) == names


def test_a_zip_that_another_has_landed_meanwhile_stays(project, server):
    server.script = [serving.held_halfway]
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(read, project, server.url)
        eventually(lambda: server.requests)
        assert read(project, server.url) == PLAIN
        number = project.zip_of("plain").stat().st_ino
        server.released.set()
        assert slow.result() == PLAIN
    assert [(project.cache / name).stat().st_ino for name in cached(project)] == [number]


def test_a_child_forked_during_a_download_makes_its_own(project, server):
    server.script = [serving.held]
    with (
        OverlayFS.for_project(project.root, remote=server.url) as fs,
        ThreadPoolExecutor(1) as pool,
    ):
        file = fs.package("plain") / "index.js"
        parent = pool.submit(file.read_bytes)
        eventually(lambda: server.requests)
        child = multiprocessing.get_context("fork").Process(target=file.read_bytes, daemon=True)
        child.start()
        child.join(serving.PATIENCE_SECONDS)
        server.released.set()
        assert (child.exitcode, parent.result()) == (0, PLAIN)


def test_code_is_loaded_only_as_it_is_needed(project, server):
    script = """if True:
        import sys, zipoverlay.cli.upkeep, zipoverlay.cli.mounting, zipoverlay.commands.status
        from zipoverlay import OverlayFS
        def show(): print(*sorted({"zipoverlay.remote", "requests", "ssl"} & sys.modules.keys()))
        OverlayFS.for_project().exists(sys.argv[2]); show()
        fs = OverlayFS.for_project(remote=sys.argv[1]); fs.exists(sys.argv[2]); show()
        fs.listdir(sys.argv[2]); show()
    """
    done = project.run(sys.executable, "-c", script, server.url, zip_name(server.folder))
    assert done.stdout.splitlines() == ["", "zipoverlay.remote", "requests ssl zipoverlay.remote"]
