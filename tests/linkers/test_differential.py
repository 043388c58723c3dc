"""Each back end gives stock Yarn's tree, through a series of upgrades.

`LINKER_SEEDS="$(seq 20)"` runs those seeds in place of the usual two. A seed also chooses the
linker, the version of Yarn and the umask.
"""

import json
import os
from pathlib import Path

import pytest

from tests.linkers.checkouts import LINKERS
from tests.linkers.workspaces import RandomWorkspace

YARNS = ("4", "3", "4", "4.0.0", "3.2.0")
SEEDS = [int(seed) for seed in os.environ.get("LINKER_SEEDS", "0 3").split()]


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield os.umask
    os.umask(before)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_workspace(checkouts, registry, umask, seed):
    linker, yarn = LINKERS[seed % 2], YARNS[seed // 2 % len(YARNS)]
    umask(0o002 if seed % 3 == 0 else 0o022)
    project = RandomWorkspace(registry, seed, linker)
    twins = checkouts.twins(
        project.top, project.files, linker=linker, yarn=yarn, yarnrc=project.yarnrc
    )
    first = twins.yarn("install")
    assert first.returncode == 0, first.stdout
    for folder, *arguments in project.steps():
        twins.yarn(*arguments, cwd=folder)
    for checkout in twins.enabled:
        assert json.loads(checkout.zipoverlay("status", "--json").stdout)["packages"] == []


def test_real_lockfile(checkouts, linker):
    case = Path(__file__).parents[1] / "cases/gh-pages-clone"
    files = {"yarn.lock": (case / "yarn.lock").read_text()}
    twins = checkouts.twins(
        (case / "package.json").read_text(), files, linker=linker, registry=None
    )
    assert twins.yarn("install").returncode == 0
    assert len(twins.stock.tree()) > 500
