"""What `gc` takes, and what it must leave."""

import mmap
import os
import shutil
from contextlib import closing

import pytest

from tests.server import sample
from tests.server.sample import cli, overlay, package, snapshot
from tests.support.mounts import ZIPOVERLAY
from tests.support.users import as_ordinary_user
from tests.support.zips import make_zip
from zipoverlay import OverlayFS, vfs
from zipoverlay.overlay import trash

ORPHAN = "gone-npm-1.0.0-0123456789-abcdef0123.zip"


@pytest.fixture
def project(tmp_path):
    with sample.unmounting(sample.copy(tmp_path, "my pröject")) as copied:
        yield copied


@pytest.fixture
def fs(project):
    with OverlayFS(project.cache) as opened:
        yield opened


def inside(project, path, name="plain"):
    return f"{project.zip_of(name).name}/node_modules/{name}/{path}"


def make_orphan(project, path="index.js", name=ORPHAN):
    """Changes to a package that has since left the project. With no `path`, a deletion."""
    archive = make_zip(project.cache / name, {"node_modules/gone/index.js": "old"})
    with OverlayFS(project.cache) as fs:
        if path is None:
            fs.unlink(f"{name}/node_modules/gone/index.js")
        else:
            fs.makedirs(os.path.dirname(f"{name}/node_modules/gone/{path}"), exist_ok=True)
            fs.write_text(f"{name}/node_modules/gone/{path}", "my fix")
    archive.unlink()
    return overlay(project) / name


def gc(project, *options, cwd=None):
    """The real run's report, after a dry run that must foretell it and change nothing."""
    before = snapshot(project.root / ".yarn")
    foretold = cli(project, "gc", "--dry-run", *options, cwd=cwd).stdout
    assert snapshot(project.root / ".yarn") == before
    done = cli(project, "gc", *options, cwd=cwd)
    verbs = {"remove": "Removed", "delete": "Deleted", "move": "Deleted", "free": "Freed"}
    for planned, past in verbs.items():
        foretold = foretold.replace(f"Would {planned}", past)
    told = [line for line in done.stdout.splitlines() if not line.startswith(" ")]
    assert (foretold.splitlines(), done.stderr) == (told, "")
    return done.stdout


def test_without_an_overlay_it_creates_none(project):
    assert gc(project) == "Freed 0 B\n"
    assert not overlay(project).exists()


def test_only_copies_that_change_nothing_go(project, fs):
    fs.write_text(inside(project, "lib/a.txt"), "a\n")
    fs.write_text(inside(project, "lib/b.txt"), "B\n")
    fs.chmod(inside(project, "write.js"), 0o755)
    fs.link(inside(project, "index.js"), inside(project, "linked.js"))
    original = fs.read_bytes(inside(project, "package.json"))
    fs.unlink(inside(project, "package.json"))
    fs.write_bytes(inside(project, "package.json"), original)
    fs.mkdir(inside(project, "empty"))

    assert gc(project) == (
        f"Removed 1 unchanged copy from {project.zip_of('plain').name} (2 B)\nFreed 2 B\n"
    )

    stored = overlay(project) / inside(project, "")
    names = "empty index.js lib lib/b.txt linked.js package.json write.js"
    assert sorted(str(path.relative_to(stored)) for path in stored.rglob("*")) == names.split()
    assert fs.read_text(inside(project, "lib/a.txt")) == "a\n"
    assert fs.read_bytes(inside(project, "package.json")) == original


def test_a_package_with_no_change_left_loses_its_folder(project, fs):
    fs.write_text(inside(project, "lib/a.txt"), "a\n")
    gc(project)
    fs.close()
    assert os.listdir(overlay(project)) == [".gitignore"]


def test_needless_tombstones_and_temporary_files_go(project, fs):
    for name in ("lib/a.txt", "lib/b.txt"):
        fs.unlink(inside(project, name))
    fs.rmdir(inside(project, "lib"))
    leftover = overlay(project) / project.zip_of("plain").name / ".zipoverlay/tmp/half-copied"
    leftover.write_bytes(bytes(1500))

    report = gc(project)

    assert "2 needless tombstones, 1 temporary file" in report and "Freed 1.5 kB" in report
    assert not leftover.exists()
    assert cli(project, "gc").stdout == "Freed 0 B\n"
    with OverlayFS(project.cache) as fresh:
        assert not fresh.exists(inside(project, "lib"))


def test_a_copy_stays_while_a_writer_holds_it(project, fs):
    path = inside(project, "lib/a.txt")
    with fs.open(path, "r+b", buffering=0) as writer:
        writer.write(b"a\n")
        assert gc(project) == "Freed 0 B\n"
        writer.write(b"more")
    assert (overlay(project) / path).read_text() == "a\nmore"


def test_programs_in_a_mount_lose_nothing(project):
    cli(project, "mount")
    first, second = (package(project) / f"lib/{name}.txt" for name in "ab")
    with open(first, "r+b", buffering=0) as writer, open(second, "r+b", buffering=0) as other:
        writer.write(b"a\n")
        other.write(b"b\n")
        with mmap.mmap(other.fileno(), 0) as mapped:
            mapped[:1] = b"B"
            cli(project, "gc")
            writer.write(b"more")
            mapped.flush()
    assert (first.read_text(), second.read_text()) == ("a\nmore", "B\n")
    stored = overlay(project) / inside(project, "lib")
    assert [path.read_text() for path in sorted(stored.iterdir())] == ["a\nmore", "B\n"]


def test_it_collects_the_overlay_that_is_mounted(project):
    cli(project, "mount", "--overlay", "changes")
    (package(project) / "lib/a.txt").write_text("a\n")
    assert "1 unchanged copy" in cli(project, "gc").stdout
    assert (package(project) / "lib/a.txt").read_text() == "a\n"
    (package(project) / "lib/a.txt").write_text("again")
    assert (project.root / "changes" / inside(project, "lib/a.txt")).read_text() == "again"


def states(project):
    return cli(project, "restore", "--list").stdout.splitlines()


def test_an_orphan_goes_to_the_history_unless_it_is_nothing_but_caches(project):
    for name, path in {"cache": ".cache/x/y", "file": "lib/.cache", "deletion": None}.items():
        make_orphan(project, path, f"{name}.zip")
    report = gc(project, cwd="app")
    assert report.count("Deleted") == 3 and "zipoverlay restore" in report
    assert ["dropped by gc" in line for line in states(project)] == [True, True]


def test_force_deletes_orphans_and_the_history_but_no_live_change(project, fs):
    make_orphan(project)
    cli(project, "gc")
    make_orphan(project, name="other.zip")
    fs.write_text(inside(project, "index.js"), "mine")
    assert gc(project, "--force").count("Deleted") == 1 and states(project) == []
    left = set(os.listdir(overlay(project))) - {".journal"}
    assert left == {".gitignore", project.zip_of("plain").name}


@pytest.mark.parametrize("emptied", [True, False], ids=["emptied", "missing"])
def test_a_cache_without_zips_makes_no_orphan(project, fs, emptied):
    fs.write_text(inside(project, "lib/a.txt"), "a\n")
    fs.unlink(inside(project, "lib/b.txt"))
    before = snapshot(overlay(project))
    shutil.rmtree(project.cache)
    if emptied:
        project.cache.mkdir()
    assert gc(project, "--force") == "Freed 0 B\n"
    assert snapshot(overlay(project)) == before


def test_what_yarn_removes_is_an_orphan_but_not_what_a_focus_leaves_out(project, fs):
    for name in ("plain", "@scope/modern"):
        fs.write_text(inside(project, "index.js", name), "mine")
    removed = project.zip_of("plain").name
    project.yarn("remove", "plain")
    project.yarn("workspaces", "focus", "app")
    report = gc(project)
    assert report.count("Deleted") == 1 and f"Deleted {removed}" in report


def test_changes_to_a_zips_earlier_content_are_never_deleted_at_once(project, fs):
    path, archive = inside(project, "index.js"), project.zip_of("plain")
    fs.write_text(path, "first")
    make_zip(archive, {"node_modules/plain/index.js": "first"})
    cli(project, "gc")
    assert (overlay(project) / path).read_text() == "first"

    with OverlayFS(project.cache) as fresh:
        fresh.write_text(path, "second")
    assert "its zip has other content" in gc(project)
    assert (overlay(project) / path).read_text() == "second"
    assert "dropped by gc" in states(project)[0]


def test_links_out_of_the_overlay_are_not_followed(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("kept")
    (make_orphan(project) / "link").symlink_to(tmp_path / "outside")
    (overlay(project) / "linked.zip").symlink_to(tmp_path / "outside")
    gc(project, "--force")
    assert (tmp_path / "outside/file").read_text() == "kept"


def test_several_at_once_keep_each_orphan_once(project):
    for number in range(20):
        make_orphan(project, name=f"{number}.zip")
    done = project.run("sh", "-c", "for i in 1 2 3; do zipoverlay gc & done; wait")
    assert (done.stdout.count("Deleted"), done.stderr) == (20, "")
    assert len(states(project)) == 20


def test_a_running_deletion_is_not_called_interrupted(project, fs, monkeypatch):
    fs.write_text(inside(project, "index.js"), "mine")
    said, erase = [], trash.erase

    def erase_after_others(path):
        said.extend(cli(project, each, check=False).stdout for each in ("doctor", "gc"))
        erase(path)

    monkeypatch.setattr(trash, "erase", erase_after_others)
    with closing(vfs.Tree(vfs.FolderCatalog(str(project.cache)), str(overlay(project)))) as tree:
        vfs.reset_layer(tree, os.fsencode(project.zip_of("plain").name))
    assert len(said) == 2 and "interrupted" not in "".join(said)


def test_an_ordinary_user_collects_read_only_and_closed_folders(project, fs):
    fs.write_text(inside(project, "lib/a.txt"), "a\n")
    fs.write_text(inside(project, "closed"), "secret")
    fs.chmod(inside(project, "closed"), 0)
    fs.chmod(inside(project, "lib"), 0o555)
    orphan = make_orphan(project, "objects/pack/data")
    for folder, mode in (("gone/objects/pack", 0), ("gone/objects", 0o555), ("..", 0o555)):
        (orphan / "node_modules" / folder).chmod(mode)

    script = '"$0" gc --dry-run && "$0" gc && "$0" gc --force'
    done = as_ordinary_user(["sh", "-c", script, ZIPOVERLAY], cwd=project.root, owns=[project.root])

    assert (done.returncode, done.stderr) == (0, "")
    for words in (f"Deleted {ORPHAN}", "Removed 1 unchanged copy"):
        assert words in done.stdout
    assert (overlay(project) / inside(project, "lib")).stat().st_mode & 0o777 == 0o555
    left = set(os.listdir(overlay(project))) - {".journal"}
    assert left == {".gitignore", project.zip_of("plain").name}
