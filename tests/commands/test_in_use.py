"""Commands on a project that changes under them, or is in a state that they did not expect."""

import shutil
import threading

import pytest

from tests.support.upgrades import site_fixture  # noqa: F401
from zipoverlay import vfs
from zipoverlay.commands.gc import gc
from zipoverlay.packages.workset import Workset


@pytest.fixture
def edited(site):
    for version in ("1.0.0", "2.0.0"):
        site.publish(version, {"a": "a\n", "b": "b\n"})
    site.install("1.0.0")
    site.edit({"a": "mine\n", "dir/new": "new\n"})
    return site.overlay / site.zip_name("1.0.0")


COMMANDS = [["status"], ["diff"], ["diff", "dep", "--stat"], ["reset", "dep"], ["patch", "dep"]]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
@pytest.mark.parametrize("victim", ["dir/new", "dir"])
def test_a_file_that_vanishes_after_it_was_listed(site, edited, monkeypatch, command, victim):
    def edits(self, package, real=Workset.edits):
        found, path = real(self, package), edited / "node_modules/dep" / victim
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        return found

    monkeypatch.setattr(Workset, "edits", edits)
    leaves_empty_folder = command[0] == "patch" and victim == "dir/new"
    assert "No such file" not in site.run(*command, status=int(leaves_empty_folder))


def test_commands_beside_a_busy_writer(site, edited):
    stop = threading.Event()

    def churn():
        with site.package() as top:
            while not stop.is_set():
                (top / "busy/deep").mkdir(parents=True)
                for size in (1, 900):
                    (top / "busy/deep/file").write_text("line\n" * size)
                (top / "busy/deep/file").replace(top / "b")
                (top / "b").unlink()
                (top / "busy/deep").rmdir()
                (top / "busy").rmdir()

    (writer := threading.Thread(target=churn)).start()
    try:
        for _ in range(6):
            assert site.status()["dep"]["applies"] and "+mine" in site.run("diff")
            for command in (["patch", "dep", "a"], ["gc"], ["path", "dep"]):
                site.run(*command)
        assert writer.is_alive()
    finally:
        stop.set()
        writer.join()
    assert site.files()["a"] == "mine\n"


def test_a_manifest_that_yarn_is_still_writing(site, edited, monkeypatch):
    path = site.root / ".pnp.data.json"
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    monkeypatch.setattr("time.sleep", lambda _: path.write_bytes(whole))
    assert list(site.status()) == ["dep"]


@pytest.mark.parametrize("lockfile", [None, "", "__metadata:\n  version: 8\n"])
def test_gc_deletes_nothing_on_the_word_of_half_a_lockfile(site, edited, lockfile):
    site.install("2.0.0")
    path = site.root / "yarn.lock"
    path.unlink() if lockfile is None else path.write_text(lockfile)
    assert "yarn install" in site.run("gc", "--force")
    assert vfs.StoredLayer(str(edited)).holds_changes()


def test_gc_spares_a_package_that_comes_back_while_it_runs(site, edited):
    site.install("2.0.0")
    (site.overlay / ".removing/earlier").mkdir(parents=True)
    steps = gc(None, dry_run=False, force=True)
    next(steps)
    site.install("1.0.0")
    assert [each.text for each in steps] == ["Freed 0 B"] and site.files()["a"] == "mine\n"


def test_a_path_through_a_node_modules_that_is_not_there(site, edited):
    shown = site.run("diff", "dep", "node_modules/dep/a")
    assert "+mine" in shown and "+new" not in shown
    assert "+new" in site.run("diff", "dep", "app/node_modules/dep")
