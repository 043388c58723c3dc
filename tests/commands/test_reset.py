"""`reset`: what it drops, what it says, and when it asks."""

import shutil

import pytest

from tests.server.sample import cli, node, overlay, package, view
from tests.support.inspecting import (
    GONE,
    change,
    changed,
    copied_project,  # noqa: F401
    leave_behind,
    on_terminal,
)
from tests.support.zips import make_zip

EDITS = {"index.js": "module.exports = 'edited';", "lib/a.txt": None, "lib/b.txt": "edited"}


def test_a_package_in_a_live_mount(project):
    change(project, "plain", EDITS)
    change(project, "host", {"new.js": ""})
    cli(project, "mount")
    assert node(project, "require('plain')") == "edited"
    assert not (package(project) / "lib/a.txt").exists()
    done = cli(project, "reset", "plain", cwd="app")
    assert done.stdout.startswith("Dropped from plain (1.0.0): 1 deleted, 2 modified")
    assert "  deleted   lib/a.txt" in done.stdout and done.stderr == ""
    assert node(project, "require('plain')") == "plain@1.0.0"
    assert (package(project) / "lib/a.txt").read_text() == "a\n"
    assert changed(project) == {"host": ["new.js"]}


def test_every_way_to_write_a_path(project):
    archive = project.zip_of("plain")
    inside = "node_modules/plain"
    folders = [
        ".",
        f"../.yarn/view/node_modules/{inside.removeprefix('node_modules/')}",
        package(project),
        f"{view(project)}/.packages/__virtual__/plain-virtual-0123/0/{archive.stem}/{inside}",
        f"../.yarn/cache/{archive.name}/{inside}",
        f"{overlay(project)}/{archive.name}/{inside}",
        f"{archive.name}/{inside}",
    ]
    change(project, "plain", {"kept": "", **{f"{n}.js": "" for n in range(len(folders))}})
    paths = [f"{folder}/{n}.js" for n, folder in enumerate(folders)]
    assert "kept" not in cli(project, "reset", "plain", *paths, cwd="app").stdout
    assert changed(project) == {"plain": ["kept"]}


def test_paths_from_inside_the_package(project):
    change(project, "plain", {**EDITS, "kept": ""})
    cli(project, "mount")
    (package(project) / "lib/link").symlink_to("../kept")
    cli(project, "reset", "plain", "b.txt", "link", "index.js", cwd=package(project) / "lib")
    assert changed(project) == {"plain": ["kept", "lib/a.txt"]}


def test_it_names_a_symlink_that_has_to_make_way(project):
    cli(project, "mount")
    folder = package(project)
    (folder / "lib").rename(folder / "src")
    (folder / "lib").symlink_to("src")
    assert cli(project, "reset", "plain", "lib/a.txt").stdout.splitlines()[1:] == [
        "  added     lib  (symlink)",
        "  deleted   lib/a.txt  (2 B)",
    ]
    assert changed(project) == {"plain": ["lib/b.txt", "src/a.txt", "src/b.txt"]}


def test_mistakes_drop_nothing(project):
    change(project, "plain", EDITS)
    leave_behind(project)
    before = changed(project)
    for arguments, status, message in (
        ((), 2, "Name a package, or pass --all."),
        (("plain", "--all"), 2, "not both"),
        (("plian",), 1, "did you mean plain"),
        (("app",), 1, "app is a workspace"),
        (("plain", "index.js", "idnex.js"), 1, "plain has no idnex.js"),
        (("plain", package(project, "plugin") / "index.js"), 1, "is not in plain"),
        (("plain", ""), 1, "PATH is empty"),
        (("gone", "index.js"), 1, "leave out PATH"),
        (("plain", "write.js"), 0, "nothing to reset"),
    ):
        done = cli(project, "reset", *arguments, check=False)
        assert (done.returncode, done.stdout) == (status, "") and message in done.stderr
    assert cli(project, "reset", "--all", "--dry-run").stdout.count("Would drop from") == 2
    assert changed(project) == before


def test_a_name_takes_the_changes_in_use_before_older_ones(project):
    change(project, "plain", EDITS)
    for version in ("0.8.0", "0.9.0"):
        leave_behind(project, f"plain-npm-{version}-0123456789-abcdef0123.zip", "plain")
    assert "plain@0.9.0 has changes that no longer apply" in cli(project, "reset", "plain").stderr
    assert "name plain@0.8.0 or plain@0.9.0" in cli(project, "reset", "plain", check=False).stderr
    cli(project, "reset", "plain@0.8.0")
    assert list(changed(project)) == ["plain@0.9.0"]


def test_all_reaches_everything_with_an_emptied_cache(project):
    change(project, "plain", EDITS)
    make_zip(project.zip_of("plain"), {"node_modules/plain/index.js": "other"})
    change(project, "plain", {"index.js": "later"})
    leave_behind(project)
    (overlay(project) / GONE.replace("gone", "hollow")).mkdir()
    shutil.rmtree(project.cache)
    assert cli(project, "reset", "--all").stdout.count("Dropped from") == 3
    assert [path.name for path in overlay(project).iterdir()] == [".gitignore"]


@pytest.mark.parametrize(
    ("options", "typed", "dropped"),
    [((), "y\n", True), ((), "\n", False), ((), "\x04", False), (("--yes",), "", True)],
)
def test_a_terminal_is_asked(project, options, typed, dropped):
    change(project, "plain", EDITS)
    status, screen = on_terminal(project, "reset", "plain", *options, typed=typed)
    listed, question, _ = screen.partition("Drop these changes? [y/N]")
    assert "lib/b.txt" in listed and bool(question) == (not options)
    assert (status, changed(project) == {}) == (0 if dropped else 1, dropped)
