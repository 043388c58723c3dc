"""A mounted tree makes way: for a recursive delete, however deep it is, and for stock Yarn."""

import os
import shutil
import sys

import pytest

from tests.linkers.checkouts import assert_same_tree
from tests.support.mounts import eventually, settle

DEEP = "lib/a/b/c/d/e/f.js"
DELETERS = {
    "rm": "rm -r node_modules w/node_modules",
    "python": f"{sys.executable} -c 'import shutil as s; s.rmtree(\"node_modules\")'",
}


@pytest.fixture
def mounted(checkouts, registry, linker):
    for version in ("1.0.0", "2.0.0"):
        registry.publish("deep", version, {"index.js": "zipped", DEEP: ""})
    top = {"name": "top", "workspaces": ["w"], "dependencies": {"deep": "1.0.0"}}
    files = {"w/package.json": '{"name": "w", "dependencies": {"deep": "2.0.0"}}'}
    checkout = checkouts.make(top, files, linker=linker, backend="fuse")
    checkout.yarn("install")
    checkout.write({f"node_modules/.cache/{DEEP}": "", "node_modules/deep/index.js": "edited"})
    checkout.run("ls", "-R")  # The kernel may now keep every listing.
    return checkout


@pytest.mark.needs("fuse")
@pytest.mark.parametrize("deleter", DELETERS)
def test_the_tree_goes_and_its_edit_can_be_restored(mounted, deleter):
    assert mounted.run("sh", "-c", DELETERS[deleter]).stderr == ""
    assert not (mounted.root / "node_modules").exists()
    mounted.yarn("install")
    assert mounted.read("node_modules/deep/index.js") == "zipped"
    mounted.zipoverlay("restore")
    assert mounted.read("node_modules/deep/index.js") == "edited"


@pytest.mark.needs("fuse")
def test_rm_removes_the_project(mounted):
    assert mounted.run("rm", "-rf", mounted.root, cwd="..").stderr == ""
    assert not mounted.root.exists() and mounted.mounts() == []


@pytest.mark.needs("fuse")
def test_an_rm_that_may_leave_something_gets_the_true_listing(mounted):
    before = mounted.tree()
    mounted.run("sh", "-c", "yes n | rm -ri node_modules; rm -d node_modules", check=False)
    assert mounted.tree() == before


@pytest.mark.needs("fuse")
@pytest.mark.parametrize("linker", ["node-modules", "pnpm"])
def test_a_branch_without_the_plugin_installs(small, linker):
    stock, ours = small(linker), small(linker, "fuse")
    ours.write({".yarnrc.yml": stock.read(".yarnrc.yml")})
    if linker == "pnpm":  # Its hard links cannot be made in a mount, which makes way.
        eventually(lambda: not ours.mounts())
    for checkout in (stock, ours):
        checkout.yarn("up", "b@2.0.0")
    assert ours.yarn("b").stdout == stock.yarn("b").stdout
    ours.enable("copy")
    ours.yarn("install")
    assert_same_tree(stock.tree(), ours.tree())


@pytest.mark.needs("fuse")
@pytest.mark.parametrize("folder", ["overlay", "cache"])
def test_a_walk_lists_nothing_that_has_gone_with_yarns_folder(mounted, folder):
    """`git clean` deletes `.yarn` first, and gives up at a listed file that is then missing."""
    mounted.write({"node_modules/deep/lib/added.js": "", "w/node_modules/deep/lib/added.js": ""})
    mounted.run("ls", "-RL")
    shutil.rmtree(mounted.root / ".yarn" / folder)
    for top in (mounted.root / "node_modules", mounted.root / "w/node_modules"):
        listed = {name for _, _, names in os.walk(top) for name in names}
        assert not listed & ({"added.js"} if folder == "overlay" else {"added.js", "index.js"})


@pytest.mark.needs("fuse")
@pytest.mark.parametrize("linker", ["pnpm"])
def test_the_mount_waits_for_a_git_clean_that_has_taken_an_uncommitted_plugin(mounted):
    (mounted.root / ".yarn/plugins/zipoverlay.cjs").unlink()
    mounted.zipoverlay("run", "true")  # At its end the server decides whether to stay.
    settle(mounted.root)
    assert mounted.read("node_modules/deep/index.js") == "edited"
