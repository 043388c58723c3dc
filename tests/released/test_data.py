"""What 0.1.0 stored opens whole. `make_data.py` lists the changes."""

import json
import stat

import pytest

from tests.released.projects import DATA, cli, extract, without_fuse
from zipoverlay import OverlayFS

#: All of the package `edited` but its package.json, its folders and its named pipe.
FILES = {
    "added/deep/file.txt": b"deep\n",
    "appended.txt": b"appended.txt\nmore\n",
    "bin.js": b"console.log('bin');\n",
    "binary.dat": b"\0\1\xff",
    "closed/a.txt": b"closed/a.txt\n",
    "dangling": "nowhere",
    "emptied.txt": b"",
    "hard-link.txt": b"linked.txt\n",
    "index.js": b"module.exports = 'changed';\n",
    "linked.txt": b"linked.txt\n",
    "naïve name.txt": b"accents\n",
    "private.txt": b"secret\n",
    "remade.txt": b"again\n",
    "remade/new.txt": b"new\n",
    "renamed-to.txt": b"renamed.txt\n",
    "renamed-to/a.txt": b"renamed/a.txt\n",
    "same.txt": b"same.txt\n",
    "to-file": b"file\n",
    "to-folder/inside.txt": b"inside\n",
    "to-link": "index.js",
    "touched.txt": b"touched.txt\n",
}
FOLDERS = {"added", "added/deep", "closed", "empty", "remade", "renamed-to", "to-folder"}


def assert_whole(top):
    """`top` is the package `edited`, as a `Path` or a `PackagePath`."""
    paths = {str(path.relative_to(top)): path for path in top.rglob("*")}
    assert paths.keys() == {*FILES, *FOLDERS, "package.json", "pipe"}
    assert {name for name, path in paths.items() if path.is_dir()} == FOLDERS
    assert {
        name: str(paths[name].readlink()) if paths[name].is_symlink() else paths[name].read_bytes()
        for name in FILES
    } == FILES
    modes = {"bin.js": 0o755, "private.txt": 0o600, "closed": 0o700, "index.js": 0o644}
    assert {name: stat.S_IMODE(paths[name].stat().st_mode) for name in modes} == modes
    assert paths["touched.txt"].stat().st_mtime == 1_000_000_000
    assert paths["linked.txt"].samefile(paths["hard-link.txt"]) and paths["pipe"].is_fifo()


def restricted(now, released):
    """`now` without the fields that were added since."""
    if isinstance(now, dict) and isinstance(released, dict):
        return {key: restricted(now[key], released[key]) for key in released if key in now}
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return list(map(restricted, now, released))
    return now


def test_the_library_shows_every_change(project):
    with OverlayFS.for_project(project.root) as fs:
        assert_whole(fs.package("edited"))
        assert (fs.package("@scope/other") / "moved.txt").read_text() == "moved.txt\n"
        assert (fs.package("set-aside") / "mark.txt").read_text() == "new\n"
        assert not (fs.package("replaced") / "mark.txt").exists()
        assert not (fs.package("upgraded") / "mark.txt").exists()


def test_a_mount_shows_every_change(project):
    cli(project, "mount")
    try:
        assert_whole(project.root / ".yarn/view/node_modules/edited")
        assert project.yarn("node", "-p", "require('edited')").stdout == "changed\n"
    finally:
        cli(project, "unmount", "--force")


def test_status_and_diff_say_what_they_said(project):
    released = json.loads((DATA / "status.json").read_text().replace("$PROJECT", str(project.root)))
    now = json.loads(cli(project, "status", "--json").stdout)
    # A sentence for people may be reworded.
    for package in (*released["packages"], *now["packages"]):
        package["explanation"] = type(package["explanation"])
    assert restricted(now, released) == released
    assert cli(project, "diff").stdout == (DATA / "changes.diff").read_text()


def test_further_changes_and_gc_keep_the_rest(project):
    with OverlayFS.for_project(project.root) as fs:
        (fs.package("edited") / "same.txt").unlink()
    cli(project, "reset", "edited", "same.txt")
    with OverlayFS.for_project(project.root) as fs:
        assert_whole(fs.package("edited"))
    before = cli(project, "diff", "edited").stdout
    cli(project, "gc", "--force")
    assert cli(project, "diff", "edited").stdout == before


@pytest.mark.parametrize("layout", ["isolated", "hoisted"])
def test_tools_folders_are_still_in_node_modules(project, layout):
    files = "node_modules/.prisma/client.js", "app/node_modules/.cache/state"
    assert cli(project, "run", f"--node-modules={layout}", "cat", *files).stdout == "root\napp\n"


@pytest.mark.parametrize("layout", ["isolated", "hoisted"])
def test_tools_folders_show_after_enable_has_set_the_linker(project, layout):
    extract(f"unpacked-{layout}.tar.gz", project.root)
    cli(project, "enable", f"--node-modules={layout}")
    project.yarn("install", env={"YARN_ENABLE_NETWORK": "0"})
    names = (
        "plain/added.txt",
        ".tool/state",
        ".prisma/client.js",
        "../app/node_modules/.cache/state",
    )
    assert project.run("cat", *names, cwd="node_modules").stdout == "added\ntool\nroot\napp\n"


def test_tools_folders_are_exported(project, tmp_path):
    cli(project, "export", tmp_path / "out")
    assert (tmp_path / "out/node_modules/.prisma/client.js").read_text() == "root\n"


def test_a_layer_in_the_trash_goes_on_in_the_history(project):
    assert "trashed@1.0.0, 1 file" in cli(project, "restore", "--list").stdout
    assert not (project.root / ".yarn/overlay/.trash").exists()


def test_gc_knows_the_trash_and_the_layers_that_no_longer_apply(project):
    def marks():
        return sorted(path.read_text() for path in project.root.glob(".yarn/overlay/**/mark.txt"))

    cli(project, "gc", "--dry-run", "--force")
    assert marks() == ["new\n", *["old\n"] * 4]
    cli(project, "gc", "--force")
    # A replaced zip that has kept its name may come back, so only `reset` drops its changes.
    assert marks() == ["new\n", "old\n"]


@pytest.mark.parametrize("layout", ["isolated", "hoisted"])
def test_writes_to_an_unpacked_node_modules_are_kept(project, layout):
    extract(f"unpacked-{layout}.tar.gz", project.root)
    script = (
        "node -p \"require('plain') + ', ' + require('edited')\"; cd node_modules; "
        "cat plain/added.txt .tool/state .prisma/client.js; test ! -e edited/same.txt"
    )
    for _ in range(2):
        done = without_fuse(project, "run", f"--node-modules={layout}", "sh", "-ec", script)
        assert done.stdout == "written in the copy, changed\nadded\ntool\nroot\n"


def test_a_package_that_was_unpacked_inside_an_edited_one_is_no_edit(project):
    extract("unpacked-hoisted.tar.gz", project.root)
    nested = "plain/node_modules/nested"
    project.write({f"node_modules/{nested}/index.js": ""})
    with open(project.root / "node_modules/.zipoverlay-unpacked/pieces", "a") as log:
        log.write(f'\n["{nested}", "package", "", ""]\n')
    printed = cli(project, "diff", "plain").stdout
    assert "added.txt" in printed and "nested" not in printed
