"""Every command and the library, in a tree that Yarn has laid out."""

import json
import os
import shutil
import subprocess

import pytest

from tests.linkers.checkouts import BACKENDS, LINKERS, assert_same_tree
from tests.linkers.small import changed, edit, index_of, is_edited
from tests.remote.clones import cached, move_cache
from zipoverlay import OverlayFS
from zipoverlay.copy.staging import guess_job
from zipoverlay.copy.store import Store
from zipoverlay.copy.unpacking import Job


@pytest.fixture
def ours(small, linker, backend):
    return small(linker, backend)


@pytest.mark.parametrize("name", ["a", "native"])
def test_an_edit_is_shown_dropped_restored_and_shipped(ours, name):
    clean = ours.tree()
    folder = ours.zipoverlay("path", name).stdout.strip()
    assert os.path.samefile(folder, ours.root / "node_modules" / name)
    edit(ours, name)
    assert changed(ours) == [name]
    assert "\n+// edited\n" in ours.zipoverlay("diff", name).stdout
    ours.zipoverlay("gc")
    ours.zipoverlay("doctor")
    ours.zipoverlay("reset", name, "--yes")
    assert_same_tree(clean, ours.tree())
    ours.zipoverlay("restore", name)
    assert is_edited(ours, name)

    ours.zipoverlay("patch", name, "--save")
    assert "zipoverlay" not in ours.yarn("install").stderr
    assert ours.read(f"node_modules/{name}/index.js") == index_of(name) + "// edited\n"
    assert changed(ours) == []


@pytest.mark.parametrize("name", ["a", "native"])
def test_an_edit_is_carried_over_an_upgrade(ours, name):
    edit(ours, name)
    assert name in ours.yarn("up", f"{name}@2.0.0").stderr
    ours.zipoverlay("reapply")
    assert ours.read(f"node_modules/{name}/index.js") == index_of(name, "2.0.0") + "// edited\n"


def test_the_library_run_mount_and_export_see_the_same_files(ours):
    edit(ours)
    with OverlayFS.for_project(ours.root) as fs:
        assert (fs.package("a") / "index.js").read_text().endswith("// edited\n")
        (fs.package("c@1.0.0") / "index.js").write_text("module.exports = 'library';")
    assert ours.zipoverlay("run", "--", "yarn", "b").stdout == "library\n"
    ours.zipoverlay("mount")
    ours.zipoverlay("export", out := ours.root.with_name("out"))
    code = "console.log(require('a'), require('native')); require('b/cli')"
    assert ours.run("node", "-e", code, cwd=out).stdout == "a@1.0.0 native@1.0.0\nlibrary\n"
    assert (out / "node_modules/native/built.txt").exists()


@pytest.mark.parametrize("target", ["node_modules/a/", "node_modules", "git"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_deleting_is_no_edit_and_loses_none(ours, linker, target):
    clean = ours.tree()
    if (linker, target) == ("pnpm", "node_modules"):  # Yarn remembers the build, and skips it.
        clean = {path: each for path, each in clean.items() if not path.endswith("built.txt")}
    ours.write({".gitignore": "node_modules\n.yarn/*\n!.yarn/plugins\n"})
    ours.run("sh", "-c", "git init -q && git add -A")
    edit(ours)
    assert changed(ours) == ["a"]
    ours.run(*(("git", "clean", "-xfd") if target == "git" else ("rm", "-rf", target)))
    assert not (ours.root / "node_modules/a/index.js").exists()
    said = ours.yarn("install").stderr
    if not is_edited(ours):
        assert "zipoverlay restore" in said
        assert_same_tree(clean, ours.tree())
        ours.zipoverlay("restore", "a")
    else:
        assert target == "node_modules/a/"
    assert ours.read("node_modules/a/index.js") == index_of("a") + "// edited\n"
    assert ours.tree().keys() == clean.keys()
    assert changed(ours) == ["a"]


@pytest.mark.parametrize("linker", LINKERS)
def test_status_lists_no_package_that_was_deleted(ours):
    edit(ours), edit(ours, "c")
    assert changed(ours) == ["a", "c"]
    ours.run("rm", "-rf", (ours.root / "node_modules/a").resolve(), "node_modules/native/")
    assert changed(ours) == ["c"]
    assert "a was deleted: after `yarn install`" in ours.zipoverlay("status").stderr
    ours.yarn("install")
    ours.zipoverlay("restore")
    assert is_edited(ours)


def test_a_tool_moves_files_and_folders_in_and_out_of_a_package(ours):
    ours.write({"node_modules/.tool/file": "one", "node_modules/.tool/folder/inner": "two"})
    top = ours.root / "node_modules"
    for source, target in (
        (".tool/file", "a/file"),
        (".tool/folder", "a/folder"),
        ("a/lib", ".tool/lib"),
        ("a/cli.js", ".tool/cli.js"),
    ):
        ours.run("mv", top / source, top / target)  # In a mount, `rename` fails with EXDEV.
    ours.yarn("install")
    assert sorted(os.listdir(top / ".tool")) == ["cli.js", "lib"]
    assert ours.read("node_modules/a/file") + ours.read("node_modules/a/folder/inner") == "onetwo"
    assert ours.read("node_modules/.tool/lib/x.js") == "x\n"
    assert not (top / "a/lib").exists()


@pytest.mark.needs("fuse")
def test_a_missing_zip_comes_from_the_remote(small, linker):
    ours = small(linker, "fuse")
    ours.zipoverlay("unmount")
    env = {"ZIPOVERLAY_REMOTE": str(move_cache(ours))}
    assert ours.yarn("node", "-p", "require('a')", env=env).stdout == "a@1.0.0\n"
    assert {name.partition("-")[0] for name in cached(ours)} - {"c"} == {"a"}  # A peer may follow.


@pytest.mark.needs("fuse")
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_program_and_an_addon_run_from_the_mount(checkouts, registry, linker, tmp_path):
    code = b"void *napi_register_module_v1(void *env, void *exports) { return exports; }"
    subprocess.run(["cc", "-shared", "-xc", "-o", tmp_path / "addon", "-"], input=code, check=True)
    with open(shutil.which("echo"), "rb") as echo:
        files = {"echo": echo.read(), "index.node": (tmp_path / "addon").read_bytes()}
    registry.publish("binary", files=files, bin="echo")
    ours = checkouts.make({"dependencies": {"binary": "1.0.0"}}, linker=linker, backend="fuse")
    ours.yarn("install")
    assert ours.run("node", "-p", "require('binary')").stdout == "{}\n"
    (ours.root / "node_modules/binary/echo").chmod(0o755)
    assert ours.run("node_modules/binary/echo", "ran").stdout == "ran\n"


def test_a_new_tree_is_unpacked_before_yarn_has_laid_it_out(small, registry, tmp_path):
    """Each guess that the plugin sends must be the job that the finished tree calls for."""
    registry.publish("b", "3.0.0", {"large": bytes(9 << 20), "cli.js": ""}, bin="./cli.js")
    stock, ours = (small("node-modules", each, install=False) for each in (None, "copy"))
    (spy := tmp_path / "spy/zipoverlay").parent.mkdir()
    program = shutil.which("zipoverlay", path=ours.env["PATH"])
    spy.write_text(f'#!/bin/sh\ntee -a "$0.log" | "{program}" "$@"\n')
    spy.chmod(0o755)
    stock.yarn("add", "b@3.0.0")
    ours.yarn("add", "b@3.0.0", env={"PATH": f"{spy.parent}:{ours.env['PATH']}"})
    assert_same_tree(stock.tree(), ours.tree())

    steps = map(json.loads, spy.with_suffix(".log").read_text().splitlines())
    (fresh,) = (step["fresh"] for step in steps if step["step"] == "link")
    guesses = {guess_job(fresh["umask"], *each) for each in fresh["packages"]}
    store = Store(str(ours.root), in_place=True)
    records = map(store.read_record, store.record_keys())
    jobs = {Job(each.source, tuple(each.shown.values()), read_only=False) for each in records}
    assert len(jobs) == 3 and jobs <= guesses
    assert not list(ours.root.rglob(".zipoverlay-unpacking*"))


def test_unmount_names_the_tree_and_leaves_real_files(small, linker):
    ours = small(linker, "copy")
    assert ours.zipoverlay("unmount").stderr == "zipoverlay: node_modules is not mounted\n"
    assert ours.read("node_modules/a/index.js") == index_of("a")
