"""Layouts of real Yarn projects, written to disk and judged by real Node."""

import shutil

import pytest

from tests.support.graphs import publish_random_project
from tests.support.monorepo import OUTPUT, create_monorepo
from tests.support.registry import Registry
from tests.support.resolution import check_resolution
from tests.support.trees import write_item, written
from zipoverlay.layouts.commands import lockfile_bins
from zipoverlay.layouts.instances import reachable
from zipoverlay.layouts.nested import hoisted
from zipoverlay.project.lent import LAYOUTS
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.project import Project


@pytest.fixture(scope="module")
def monorepo(tmp_path_factory):
    with Registry() as registry:
        return create_monorepo(tmp_path_factory.mktemp("layout").resolve() / "it's here", registry)


def manifest_of(project):
    return Project(project.root).read_manifest()


def build(manifest, name):
    return LAYOUTS[name](read_graph(manifest), lockfile_bins(manifest.root))


def test_output_under_pnp(monorepo):
    assert monorepo.run("node", "-r", "./.pnp.cjs", "main.js").stdout == OUTPUT


@pytest.mark.parametrize("name", ["isolated", "hoisted"])
def test_monorepo(monorepo, name):
    manifest = manifest_of(monorepo)
    with written(build(manifest, name), manifest):
        found = check_resolution(monorepo, self_references=name == "isolated")
        assert found.edges > 50 and not found.accidents
        assert name == "hoisted" or {len(paths) for paths in found.places.values()} == {1}
        assert monorepo.run("node", "main.js").stdout == OUTPUT
        for workspace in (".", "packages/app", "../outside"):
            tool = monorepo.run("node_modules/.bin/tool", "x", cwd=workspace)
            assert tool.stdout == "tool core@1.0.0 x\n"


def test_the_check_notices_a_wrong_version(monorepo):
    manifest = manifest_of(monorepo)
    with written(build(manifest, "hoisted"), manifest):
        shutil.rmtree(monorepo.root / "node_modules/self/node_modules")
        with pytest.raises(AssertionError, match=r"gives self@2\.0\.0, not self@1\.0\.0"):
            check_resolution(monorepo, self_references=False)


def test_exported_tree_runs_elsewhere(monorepo, tmp_path):
    manifest = manifest_of(monorepo)
    whole = read_graph(manifest)
    graph = reachable(whole, whole.top_level.locator, lambda package: {"devtool"})
    (tree,) = hoisted(graph, lockfile_bins(monorepo.root)).trees.values()
    for inside, item in tree.items():
        write_item(item, tmp_path / "node_modules" / inside, manifest.archives)
    shutil.copy(monorepo.root / "main.js", tmp_path)

    assert monorepo.run("node", "main.js", cwd=tmp_path).stdout == OUTPUT
    assert monorepo.run("node_modules/.bin/tool", cwd=tmp_path).stdout == "tool core@1.0.0\n"
    assert not {"devtool", "foreign", "top"} & tree.keys()
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


@pytest.mark.parametrize(("seed", "yarn"), [(1, 4), (5, 4), (4, 3)])
def test_random_projects(make_project, registry, seed, yarn):
    project = make_project(*publish_random_project(registry, seed), yarn=yarn)
    manifest = manifest_of(project)
    for name in ("isolated", "hoisted"):
        with written(build(manifest, name), manifest):
            assert check_resolution(project, self_references=name == "isolated").edges > 30
