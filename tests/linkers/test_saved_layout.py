"""A new `node_modules` that is written from a saved layout is the one that Yarn lays out.

`LINKER_SEEDS="$(seq 20)"` runs those seeds in place of the usual two.
"""

import json
import os
import shutil

import pytest

from tests.linkers.checkouts import BACKENDS, NOTE_BUILD, Checkouts, assert_same_tree
from tests.linkers.workspaces import RandomWorkspace
from tests.support.needs import lack
from tests.support.zips import Symlink

SEEDS = [int(seed) for seed in os.environ.get("LINKER_SEEDS", "0 3").split()]
# Yarn's linker begins by looking for the old tree's state file. A saved layout needs no linker.
SPY = """const fs = require("fs"), { stat } = fs;
fs.stat = (file, ...rest) => {
  if (String(file).endsWith(".yarn-state.yml") && new Error().stack.includes("finalizeInstall")) {
    fs.writeFileSync(`${process.cwd()}/linker-ran`, "");
  }
  return stat(file, ...rest);
};
Error.stackTraceLimit = 50;"""


class Project:
    """Locked, and installed once. Its later checkouts lie at another depth, on the same caches."""

    def __init__(self, checkouts, top, files, backend="copy", **options):
        folder = checkouts.folder
        (spy := folder / "spy.cjs").write_text(SPY)
        self.env = {
            "XDG_CACHE_HOME": str(folder / "cache"),
            "YARN_GLOBAL_FOLDER": str(folder / "global"),
            "NODE_OPTIONS": f"--require {spy}",
        }
        self.checkouts, self.top, self.files, self.backend = checkouts, top, dict(files), backend
        self.options = {"linker": "node-modules", "cache": "global", **options}
        self.files["yarn.lock"] = self.installed(None).read("yarn.lock")
        self.computed = self.installed(backend)
        assert ran_linker(self.computed)
        self.checkouts = Checkouts(folder / "a/b", checkouts.registry)
        self.checkouts.made = checkouts.made

    def installed(self, backend, files=None):
        files = self.files | (files or {})
        made = self.checkouts.make(self.top, files, backend=backend, **self.options)
        made.env |= self.env
        made.yarn("install")
        return made

    def compare(self, files=None):
        stock, ours = (self.installed(each, files) for each in (None, self.backend))
        assert_alike(stock, ours)
        return ours


def assert_alike(expected, actual):
    assert actual.take_builds() == expected.take_builds()
    assert_same_tree(expected.tree(), actual.tree())


def ran_linker(checkout):
    return (checkout.root / "linker-ran").exists()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_workspace(checkouts, registry, seed):
    random = RandomWorkspace(registry, seed, "node-modules")
    for name in ("door", "linked"):  # No key covers these.
        del random.top["dependencies"][name]
    yarnrc = random.yarnrc | {"nmMode": "classic"}
    yarn = ("4", "4.0.0")[seed % 2]
    backend = "copy" if lack("fuse") else BACKENDS[seed // 2 % 2]
    project = Project(checkouts, random.top, random.files, backend, yarn=yarn, yarnrc=yarnrc)
    both = project.computed, project.installed(backend)
    assert not ran_linker(both[1])
    assert_alike(*both)
    assert json.loads(both[1].zipoverlay("status", "--json").stdout)["packages"] == []
    for each in both:
        each.yarn("add", f"{random.names[0]}@1.1.0")
    assert_alike(*both)


def test_what_the_linker_reads_from_the_disk_is_in_the_key(checkouts, registry):
    registry.publish("built", scripts={"postinstall": NOTE_BUILD})
    registry.publish("leaf")
    wanted = {"member": "workspace:*", "built": "1.0.0", "leaf": "1.0.0"}
    top = {"workspaces": ["member"], "dependencies": wanted}
    files = {"member/package.json": {"name": "member", "bin": "cli.js"}}
    project = Project(checkouts, top, files, yarnrc={"enableScripts": True})

    for is_new in (True, False):
        ours = project.compare(files={"member/cli.js": "0"})
        assert ran_linker(ours) == is_new
        assert os.access(ours.root / "node_modules/.bin/member", os.X_OK)
    assert ran_linker(project.compare(files={"member/node_modules/stray/index.js": ""}))

    for workspace in (".", "member"):
        shutil.rmtree(ours.root / workspace / "node_modules")
    (ours.root / "linker-ran").unlink(missing_ok=True)
    ours.yarn("install")
    assert not ran_linker(ours)
    assert ours.take_builds() == ["node_modules/built"]


def test_a_link_that_leads_out_of_the_project_is_made_anew(checkouts, registry):
    files = {"out": Symlink("/nowhere")}
    registry.publish("built", files=files, scripts={"postinstall": "true"})
    project = Project(checkouts, {"dependencies": {"built": "1.0.0"}}, {})
    assert os.path.realpath(project.compare().root / "node_modules/built/out") == "/nowhere"
