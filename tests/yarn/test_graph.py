from pathlib import Path

import pytest

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project


@pytest.fixture
def graph(sample):
    return read_graph(Project.find(sample.root).read_manifest())


def used_by_top(graph, name):
    return graph.packages[graph.top_level.dependencies[name]]


def test_workspaces(sample, graph):
    member = Locator("member", "workspace:member.zip")
    assert set(graph.workspaces) == graph.fallback_excluded == {graph.top_level.locator, member}
    assert (graph.top_level.name, graph.top_level.location) == ("top", str(sample.root))
    assert (graph.packages[member].archive, graph.packages[member].link_type) == (None, "SOFT")
    assert graph.fallback_enabled and not graph.fallback_pool


def test_loose_mode_fills_the_fallback_pool(make_project, registry):
    registry.publish("inner")
    registry.publish("outer", dependencies={"inner": "*"})
    project = make_project({"dependencies": {"outer": "*"}}, yarnrc={"pnpMode": "loose"})
    graph = read_graph(Project.find(project.root).read_manifest())
    assert graph.fallback_pool["inner"] == Locator("inner", "npm:1.0.0")


def test_zipped_package(sample, graph):
    tool, path = used_by_top(graph, "@scope/tool"), sample.zip_of("@scope/tool")
    assert (tool.archive, tool.folder) == (path.name.encode(), b"node_modules/@scope/tool")
    assert tool.location == f"{path}/node_modules/@scope/tool"
    assert (tool.locator.reference, tool.link_type) == ("npm:1.0.0", "HARD")


def test_versions_and_aliases(graph):
    assert graph.top_level.dependencies["alias"] == Locator("plain", "npm:2.0.0-rc.1")
    versions = [used_by_top(graph, name).version for name in ("alias", "patched", "packed")]
    assert versions == ["2.0.0-rc.1", "1.0.0", None]


def test_folders_on_disk(graph):
    unplugged, linked = used_by_top(graph, "unplugged"), used_by_top(graph, "linked")
    assert (unplugged.archive, unplugged.folder, linked.archive) == (None, None, None)
    assert Path(unplugged.location, "index.js").is_file()
    assert (linked.discard_from_lookup, unplugged.discard_from_lookup) == (True, False)


def test_virtual_package_and_its_peers(graph):
    plugin = used_by_top(graph, "plugin")
    assert plugin.locator.is_virtual and plugin.version == "1.0.0"
    assert plugin.peers >= {"plain", "absent"}
    assert plugin.dependencies["plain"] == Locator("plain", "npm:1.0.0")
    assert plugin.dependencies["absent"] is None
    physical = graph.packages[plugin.locator.physical]
    assert (physical.locator.reference, physical.location) == ("npm:1.0.0", plugin.location)


@pytest.mark.parametrize("data", [b"", b"{}", b"{,}", b'{"packageRegistryData": [1]}'])
def test_damaged_manifest(data):
    with pytest.raises(ZipOverlayError, match=r"damaged; run `yarn install`"):
        read_graph(Manifest(Path("/app"), data))
