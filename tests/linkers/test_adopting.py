"""Turning zipoverlay on and off, and sharing a tree with stock Yarn, loses and breaks nothing."""

import os
import re
import shutil
import signal

import pytest

from tests.linkers.checkouts import BACKENDS, STOCK, assert_same_tree
from tests.linkers.small import changed, edit, index_of, is_edited
from tests.support.mounts import eventually, server_pid

KILL_AT_RENAME = """
import os, sys
def kill(event, arguments):
    if event == "os.rename" and os.fsdecode(arguments[0]).endswith(".zipoverlay-tmp"):
        os.kill(os.getpid(), 9)
sys.addaudithook(kill)
"""


def without_zipoverlay(checkout):
    folders = checkout.env["PATH"].split(os.pathsep)
    kept = (each for each in folders if not os.path.exists(f"{each}/zipoverlay"))
    return {"PATH": os.pathsep.join(kept)}


def test_a_teammate_without_it_gets_the_stock_tree(small, linker):
    stock, ours = small(linker), small(linker, "fuse", install=False)
    ours.yarn("install", env=without_zipoverlay(ours))
    assert_same_tree(stock.tree(), ours.tree())
    assert ours.take_builds() == stock.take_builds()
    assert ours.yarn("b", env=without_zipoverlay(ours)).stdout == "c@1.0.0\n"
    assert not ours.mounts()


def test_a_tree_is_taken_over_with_its_edits(small, linker, backend):
    ours = small(linker)
    edit(ours), edit(ours, "native")
    (ours.root / "node_modules/b/lib/x.js").unlink()
    ours.write({"node_modules/b/new.js": "new", "node_modules/.cache/tool": "kept"})
    before, _ = ours.tree(), ours.take_builds()
    ours.enable(backend)
    ours.yarn("install")
    assert_same_tree(before, ours.tree())
    assert ours.take_builds() == []
    assert changed(ours) == ["a", "b", "native"]


def test_a_kill_leaves_no_temporary_file_in_the_tree(small):
    """Each file of the `pnpm` linker is a hard link, which a copy of it has to replace."""
    ours = small("pnpm")
    before = ours.tree()
    ours.enable("copy")
    ours.write({"../killer/sitecustomize.py": KILL_AT_RENAME})
    ours.yarn("install", env={"PYTHONPATH": str(ours.root.with_name("killer"))}, check=False)
    assert len(list(ours.root.rglob("*.zipoverlay-tmp"))) == 1
    ours.yarn("up", "a@2.0.0", "b@2.0.0", "c@1.0.0")
    ours.yarn("up", "a@1.0.0", "b@1.0.0", "c@2.0.0")
    assert_same_tree(before, ours.tree())
    assert changed(ours) == []


def test_an_edit_outlives_a_first_install_that_upgrades(small, linker, backend):
    ours = small(linker)
    edit(ours)
    ours.enable(backend)
    assert "zipoverlay" in ours.yarn("up", "a@2.0.0").stderr
    assert ours.read("node_modules/a/index.js") == index_of("a", "2.0.0")
    ours.zipoverlay("reapply")
    assert ours.read("node_modules/a/index.js") == index_of("a", "2.0.0") + "// edited\n"


def test_what_a_postinstall_script_patches_stays(small, linker, backend):
    """As patch-package does, which leaves a patch alone that is applied already."""
    file = "node_modules/a/index.js"
    ours = small(
        linker, scripts={"postinstall": f"grep -q edited {file} || sed -i '$a// edited' {file}"}
    )
    before = ours.tree()
    ours.enable(backend)
    for command in ("install", "rebuild"):
        ours.yarn(command)
        assert_same_tree(before, ours.tree(), command)
    assert is_edited(ours)


def test_a_tree_from_a_ci_cache_is_not_overwritten(small, linker, backend):
    source, ours = small(linker, "copy"), small(linker, backend, install=False)
    edit(source)
    shutil.copy(source.root / "yarn.lock", ours.root)
    shutil.copytree(source.root / "node_modules", ours.root / "node_modules", symlinks=True)
    ours.yarn("install")
    assert_same_tree(source.tree(), ours.tree())
    assert changed(ours) == ["a"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_stock_yarn_installs_over_our_tree_and_we_over_its(small, linker, backend):
    stock, ours = small(linker), small(linker, backend)
    edit(stock), edit(ours)
    for version, env in (("1.0.0", STOCK), ("2.0.0", {})):
        for checkout in (stock, ours):
            checkout.yarn("up", f"c@{version}", f"b@{'2' if env else '1'}.0.0", env=env)
        assert_same_tree(stock.tree(), ours.tree(), version)
        assert changed(ours) == ["a"]


def test_disable_leaves_real_files_that_yarn_accepts(small, linker, backend):
    ours = small(linker, backend)
    edit(ours)
    before, _ = ours.tree(), ours.take_builds()
    ours.zipoverlay("disable")
    assert not ours.mounts()
    assert_same_tree(before, ours.tree())
    ours.yarn("install")
    assert (ours.yarn("b").stdout, ours.take_builds()) == ("c@1.0.0\n", [])
    assert is_edited(ours)


@pytest.mark.needs("fuse")
def test_switching_the_back_end_changes_nothing(small, linker):
    ours = small(linker, "copy")
    for backend, name in (("fuse", "a"), ("copy", "b")):
        edit(ours, name)
        before, _ = ours.tree(), ours.take_builds()
        ours.enable(backend)
        ours.yarn("install")
        assert bool(ours.mounts()) == (backend == "fuse")
        assert_same_tree(before, ours.tree(), backend)
        assert ours.take_builds() == []
    assert changed(ours) == ["a", "b"]


def test_switching_the_linker_keeps_the_edits(small, backend):
    ours = small("node-modules", backend)
    edit(ours, text="console.log('edited');\n")
    for linker in ("pnpm", "pnp", "node-modules", "pnp", "pnpm", "node-modules"):
        settings = ours.read(".yarnrc.yml")
        ours.write({".yarnrc.yml": re.sub("nodeLinker: .*", f"nodeLinker: {linker}", settings)})
        ours.yarn("install")
        assert ours.yarn("node", "-e", "require('a')").stdout == "edited\n", linker
    assert ours.yarn("b").stdout == "c@1.0.0\n"


@pytest.mark.needs("fuse")
def test_after_a_reboot_the_first_yarn_command_mounts(small, linker):
    stock, ours = small(linker), small(linker, "fuse")
    edit(ours)
    before, _ = ours.tree(), ours.take_builds()
    for command, env in (("b", {}), ("install", {}), ("install", STOCK)):
        os.kill(server_pid(ours.root / ".yarn/view"), signal.SIGKILL)
        eventually(lambda: not ours.mounts())
        assert not (ours.root / "node_modules/.yarn-state.yml").exists()
        ours.yarn(command, env=env)
        assert_same_tree(stock.tree() if env else before, ours.tree(), command)
        assert env or ours.take_builds() == []
    ours.yarn("install")
    assert_same_tree(before, ours.tree())
