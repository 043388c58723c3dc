"""What 0.2.0 stored opens whole. `make_data_0_2.py` lists the changes."""

import json
import os
import shutil

import pytest

from tests.released import projects
from tests.released.projects import DATA, cli, extract
from tests.released.test_data import assert_whole
from zipoverlay import OverlayFS

LAYOUTS = ["npm", "hoisted", "pnpm"]
SHOW = """
node -p "[require('plain'), require('edited'), require('.client')].join()"
cat node_modules/plain/added.txt node_modules/.vite/state app/node_modules/.cache/state
test ! -e node_modules/edited/same.txt
"""
SHOWN = "waiting,changed,beside\nadded\nroot\napp\n"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return projects.install(tmp_path_factory.mktemp("0.2") / "project", "0.2.0/project.tar.gz")


@pytest.fixture
def project(installed, tmp_path):
    made = projects.copy(installed, tmp_path / "project")
    yield made
    cli(made, "unmount", "--force")


def replace_with(project, name):
    shutil.rmtree(project.root / ".yarn/overlay")
    extract(f"0.2.0/{name}.tar.gz", project.root)


def leave_redirected(project):
    """Returns the manifest as Yarn wrote it."""
    text = stock = (project.root / ".pnp.cjs").read_text()
    for inserted, following in json.loads((DATA / "0.2.0/redirect.json").read_text()):
        assert text.count(following) == 1
        text = text.replace(following, inserted + following)
    (project.root / ".pnp.cjs").write_text(text)
    return stock


def changes(project):
    packages = json.loads(cli(project, "status", "--json").stdout)["packages"]
    return {(each["label"], file["path"]) for each in packages for file in each["files"]}


def test_the_overlay_with_its_base_and_notes(project):
    with OverlayFS.for_project(project.root) as fs:
        assert_whole(fs.package("edited"))
    packages = json.loads(cli(project, "status", "--json").stdout)["packages"]
    conflicts = [(p["name"], each["path"]) for p in packages for each in p["conflicts"]]
    assert conflicts == [("conflicted", "index.js")]

    assert "-last\n+mine\n" in cli(project, "diff", "pending@1.0.0").stdout
    cli(project, "reapply", "pending")
    with OverlayFS.for_project(project.root) as fs:
        assert (fs.package("pending") / "index.js").read_text() == "two\n\n\n\n\nmine\n"


@pytest.mark.parametrize("backend", ["copy", "fuse"])
def test_edits_that_wait_in_its_copy_are_saved(project, backend):
    before = changes(project)
    replace_with(project, "copy")
    script = "require('plain') + fs.existsSync(require.resolve('edited') + '/../same.txt')"
    done = cli(project, "run", f"--backend={backend}", "yarn", "node", "-p", script)
    assert done.stdout == "waitingfalse\n"
    added = {(label.partition("@")[0], path) for label, path in changes(project) - before}
    assert added == {("plain", "index.js"), ("plain", "added.txt"), ("edited", "same.txt")}
    assert before < changes(project)


@pytest.mark.parametrize("backend", ["copy", "fuse"])
def test_a_manifest_that_it_left_redirected_is_taken_over(project, backend):
    stock, script = leave_redirected(project), "require('edited')"
    done = cli(project, "run", f"--backend={backend}", "yarn", "node", "-p", script)
    assert done.stdout == "changed\n"
    assert (project.root / ".pnp.cjs").read_text() == stock


def test_enable_and_an_install_replace_its_redirect(project):
    stock = leave_redirected(project)
    cli(project, "enable")
    project.yarn("install", env={"YARN_ENABLE_NETWORK": "0"})
    cli(project, "unmount")
    # Only today's redirect starts the view by itself.
    assert project.run("node", "-r", "./.pnp.cjs", "-p", "require('edited')").stdout == "changed\n"
    cli(project, "disable")
    assert (project.root / ".pnp.cjs").read_text() == stock


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_a_layout_left_shows_in_a_lent_tree(project, layout):
    replace_with(project, layout)
    for _ in range(2):
        assert cli(project, "run", f"--node-modules={layout}", "sh", "-ec", SHOW).stdout == SHOWN
    assert not os.path.lexists(project.root / "node_modules/.zipoverlay")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_a_layout_left_shows_after_enable_has_set_the_linker(project, layout):
    replace_with(project, layout)
    cli(project, "enable")
    project.yarn("install", env={"YARN_ENABLE_NETWORK": "0"})
    assert not (project.root / ".pnp.cjs").exists()
    assert project.run("sh", "-ec", SHOW).stdout == SHOWN
