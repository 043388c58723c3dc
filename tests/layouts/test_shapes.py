"""What the layouts look like, case by case."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.graphs import ROOT, graph_of, locator_of
from tests.support.node_search import Model
from zipoverlay.layouts.commands import lockfile_bins
from zipoverlay.layouts.entries import Folder, Link
from zipoverlay.layouts.folders import holding
from zipoverlay.layouts.instances import flat, reachable
from zipoverlay.layouts.model import LayoutError, SelfLink
from zipoverlay.layouts.nested import hoisted, npm
from zipoverlay.layouts.store import isolated

APP = "app@workspace:."
BOTH = pytest.mark.parametrize("layout", [isolated, hoisted])


def at(tree, path):
    item = holding(tree, Folder())
    for name in path.encode().split(b"/"):
        item = item.entries[name]
    return item


def bins_by_name(graph, offered):
    return {locator: offered.get(locator.name, {}) for locator in graph.packages}


def changed(graph, text, **fields):
    locator = locator_of(text)
    package = replace(graph.packages[locator], **fields)
    return replace(graph, packages={**graph.packages, locator: package})


def unpacked(layout, graph):
    return Model(graph, layout(graph, {}))


def test_the_popular_version_goes_on_top():
    graph = graph_of({APP: "a@1 b@1 c@1", "a@1": "x@1", "b@1": "x@2", "c@1": "x@2"})
    layout = hoisted(graph, {})
    assert at(layout.trees["."], "x").backing.startswith(b"x-npm-2.0.0")
    assert not layout.duplicates


def test_duplicates_have_a_label_and_places():
    graph = graph_of({APP: "a@1 x@2", "a@1": "x@1", "w@workspace:p/w": "x@1"})
    places = ["node_modules/a/node_modules/x", "p/w/node_modules/x"]
    assert hoisted(graph, {}).duplicates == {"x@1.0.0": places}


def test_a_plugin_shares_the_copy_of_its_peer():
    graph = graph_of({APP: "x@2 a@1", "a@1": "x@1 plugin@1#v", "plugin@1#v": "^x@1"})
    model = unpacked(hoisted, graph)
    host = model.require(ROOT, "a")
    assert model.require(model.require(host, "plugin"), "x") == model.require(host, "x")


def test_an_unmet_peer_stays_unmet_when_isolated():
    graph = graph_of({APP: "a@1 b@1", "a@1": "x@1", "b@1": "plugin@1#v", "plugin@1#v": "^x"})
    model = unpacked(isolated, graph)
    assert model.require(model.require(model.require(ROOT, "b"), "plugin"), "x") is None


def test_variants_that_differ_in_an_unmet_peer_share_a_folder():
    rows = {"a@1": "x@1 outer@1#met", "b@1": "outer@1#unmet", "in@1#met": "^x@1", "in@1#no": "^x"}
    rows |= {"outer@1#met": "^x@1 in@1#met", "outer@1#unmet": "^x in@1#no"}
    model = unpacked(hoisted, graph_of({APP: "a@1 b@1", **rows}))
    assert model.walk(False).keys() - {ROOT} == {
        f"{ROOT}/node_modules/{name}" for name in ("a", "b", "x", "outer", "in")
    }


def test_variants_whose_dependencies_disagree_stay_apart():
    rows = {"a@1": "outer@1#one", "b@1": "outer@1#two", "in@1#one": "^x@1", "in@1#two": "^x@2"}
    rows |= {"outer@1#one": "in@1#one", "outer@1#two": "in@1#two"}
    graph = graph_of({APP: "a@1 b@1", **rows})
    assert set(unpacked(hoisted, graph).walk(False).values()) == set(graph.packages)


def test_an_unpacked_workspace_does_not_find_its_namesake():
    model = unpacked(hoisted, graph_of({APP: "a@1", "a@1": "ms@1", "ms@workspace:ms": ""}))
    assert model.require(f"{ROOT}/ms", "ms") is None


@pytest.mark.parametrize("layout", [isolated, npm])
def test_a_workspace_with_one_set_of_peers_is_its_source(layout):
    variant = "ui@workspace:ui#v"
    rows = {"web@workspace:web": f"x@1 {variant}", "ui@workspace:ui": "", variant: "^x@1"}
    model = unpacked(layout, graph_of({APP: "x@2", **rows}))
    assert model.require(f"{ROOT}/web", "ui") == f"{ROOT}/ui"
    assert model.folders[model.require(f"{ROOT}/ui", "x")].backing.startswith(b"x-npm-1")


def test_a_workspace_whose_peers_conflict():
    variant = "ui@workspace:ui#v"
    graph = graph_of({APP: f"x@1 y@1 {variant}", "ui@workspace:ui": "x@2", variant: "^x@1 ^y@1"})
    assert unpacked(isolated, graph).walk()
    (conflict,) = npm(graph, {}).peer_conflicts
    assert conflict == "the workspace ui loads x@2.0.0, though a dependent has x@1.0.0"
    model = unpacked(npm, graph)
    assert model.require(ROOT, "ui") == f"{ROOT}/ui"
    assert model.folders[model.require(f"{ROOT}/ui", "x")].backing.startswith(b"x-npm-2")


def test_npm_links_every_workspace_at_the_root_but_the_root():
    tree = npm(graph_of({APP: "", "w@workspace:p/w": "x@1"}), {}).trees["."]
    assert tree.keys() == {"w", "x"} and at(tree, "w") == Link(b"../p/w")


def test_cycle_that_alternates_versions():
    graph = graph_of({APP: "a@1", "a@1": "b@1", "b@1": "a@2", "a@2": "b@2", "b@2": "a@1"})
    with pytest.raises(LayoutError) as refusal:
        hoisted(graph, {})
    assert re.fullmatch(
        r"cannot hoist node_modules: the cycle "
        r"b@1\.0\.0 -> a@2\.0\.0 -> b@2\.0\.0 -> a@1\.0\.0 -> b@1\.0\.0 .*`isolated`.*",
        str(refusal.value),
    )
    assert len(unpacked(isolated, graph).walk()) == 5
    assert set(unpacked(npm, graph).walk(False).values()) == set(graph.packages)


def test_finite_tree_that_explodes():
    table = {APP: "a@0 b@0"}
    for n in range(30):
        table[f"a@{n}"] = table[f"b@{n}"] = f"c@{n} d@{n}"
        table[f"c@{n}"] = table[f"d@{n}"] = f"a@{n + 1} b@{n + 1}"
    with pytest.raises(LayoutError, match=r"limit of 11,230 package folders.*`isolated`"):
        hoisted(graph_of(table), {})


def test_finite_tree_that_is_too_deep():
    table = {APP: "a@0"} | {f"a@{n}": f"a@{n + 1}" for n in range(100)}
    with pytest.raises(LayoutError, match=r"limit of 64 levels, along app@workspace:\. -> a@0"):
        hoisted(graph_of(table), {})


def test_nested_folders_keep_bundled_dependencies_visible():
    graph = graph_of({APP: "a@1 b@1 @s/x@2", "a@1": "@s/x@1", "b@1": "@s/x@1"})
    tree = hoisted(changed(graph, "b@1", archive=None, location="/b"), {}).trees["."]
    zipped, unplugged = at(tree, "a/node_modules/@s"), at(tree, "b/node_modules/@s")
    assert (zipped.backing, zipped.alias) == (at(tree, "a").backing + b"/node_modules/@s", True)
    assert (unplugged.disk, unplugged.is_user_source) == ("/b/node_modules/@s", False)


def test_the_users_folders_are_protected_and_show_no_tree():
    graph = graph_of(
        {APP: "door@portal:door free@link:free same@link:p/w", "w@workspace:p/w": APP},
    )
    tree = hoisted(graph, {}).trees["."]
    shown = {name: at(tree, name) for name in ("door", "free", "same", "app", "app/p/w")}
    assert all(
        f.is_user_source and {b".yarn", b".git", b".pnp.cjs"} <= f.masked for f in shown.values()
    )
    assert [name for name in shown if b"node_modules" not in shown[name].masked] == ["free"]


@BOTH
def test_link_into_a_zip_finds_what_its_owner_finds(layout):
    graph = graph_of({APP: "a@1 x@2 part@link:part", "a@1": "x@1"})
    owner = graph.packages[locator_of("a@1")]
    inside = {"location": f"{owner.location}/part", "folder": owner.folder + b"/part"}
    graph = changed(graph, "part@link:part", archive=owner.archive, **inside)
    model = unpacked(layout, graph)
    part = model.require(ROOT, "part")
    assert model.folders[part].backing.endswith(b".zip/node_modules/a/part")
    assert model.holds(model.require(part, "x"), graph.packages[locator_of("x@1")])


def test_an_instance_in_the_store():
    graph = graph_of({APP: "a@1", "a@1": "@s/x@1"})
    names = flat(graph)
    path = f".instances/{names[locator_of('a@1')]}/node_modules"
    target = f"{ROOT}/node_modules/.instances/{names[locator_of('@s/x@1')]}/node_modules/@s/x"
    assert isolated(graph, {}).trees["."][f"{path}/@s/x"] == Link.to(target)


def test_a_workspaces_link_to_itself_is_marked():
    tree = isolated(graph_of({"@my/app@workspace:.": "a@1"}), {}).trees["."]
    assert [name for name, item in tree.items() if isinstance(item, SelfLink)] == ["@my/app"]


def test_fallback_serves_packages_and_not_workspaces():
    pool = {"loose": locator_of("loose@1"), "top": locator_of("top@2")}
    graph = graph_of({APP: "a@1 top@1", "a@1": "b@1", "b@1": "loose@1 top@2"}, fallback_pool=pool)
    model = unpacked(isolated, graph)
    package = model.require(ROOT, "a")
    assert model.holds(model.require(package, "loose"), graph.packages[pool["loose"]])
    assert model.require(package, "top") == model.require(ROOT, "top")
    assert model.require(ROOT, "loose") is None
    assert (
        unpacked(isolated, replace(graph, fallback_enabled=False)).require(package, "loose") is None
    )


@BOTH
def test_names_that_are_no_folder_and_missing_packages_are_left_out(layout):
    graph = graph_of({APP: "a@1 foreign@1 ../up=a@1 .bin=a@1 @s=a@1 @s/..=a@1 x/y=a@1"})
    tree = layout(changed(graph, "foreign@1", installed=False), {}).trees["."]
    assert {name for name in tree if not name.startswith((".instances/", "app"))} == {"a"}


@BOTH
def test_only_sound_commands_of_direct_dependencies(layout):
    offered = {
        "a": {"fine": "./bin\\cli.js", "shared": "a.js"},
        "b": {"shared": "b.js", "up": "x/../../y", "root": "/y", "lines": "a\nb", "odd": ["x"]},
        "c": dict.fromkeys(["", "..", "x/y", "x\\y", "nul\0", "n" * 256], "c.js"),
        "indirect": {"indirect": "i.js"},
    }
    graph = graph_of({APP: "a@1 b@1 c@1", "a@1": "indirect@1"})
    commands = at(layout(graph, bins_by_name(graph, offered)).trees["."], ".bin").entries
    assert commands.keys() == {b"fine", b"shared"}
    assert b"/a/bin/cli.js" in commands[b"fine"].content
    assert b"/b/b.js" in commands[b"shared"].content


def test_with_npm_hoisted_commands_are_at_the_root_and_a_direct_one_wins():
    offered = {"a": {"x": "a.js"}, "z": {"x": "z.js", "only": "z.js"}}
    graph = graph_of({APP: "a@1", "w@workspace:w": "z@1"})
    trees = npm(graph, bins_by_name(graph, offered)).trees
    assert b"/a/a.js" in at(trees["."], ".bin/x").content
    assert b"/z/z.js" in at(trees["."], ".bin/only").content
    assert b"/z/z.js" in at(trees["w"], ".bin/x").content


def test_commands_come_from_the_lockfile_unless_it_is_damaged(tmp_path):
    (tmp_path / "yarn.lock").write_text(
        '{__metadata: {}, a: {resolution: "a@npm:1.0.0", version: 1, linkType: hard, bin: {a: x}}}'
    )
    assert lockfile_bins(tmp_path) == {locator_of("a@1"): {"a": "x"}}
    (tmp_path / "yarn.lock").write_text("<<<<<<< ours\n")
    assert lockfile_bins(tmp_path) == {}


def test_reachable_drops_names_but_not_provided_peers():
    variant = "lib@workspace:lib#v"
    graph = graph_of({APP: "z@1", "w@workspace:w": f"{variant} dev@1", variant: "^x@1 dev@1"})
    part = reachable(graph, locator_of("w@workspace:w"), lambda package: {"dev", "x"})
    assert [locator.name for locator in part.packages] == ["w", "lib", "x"]
    assert (part.top_level.name, part.other_workspaces) == ("w", {ROOT})


def test_flat_names_are_distinct_safe_and_stable():
    row = f"a@1 v=a@1#v w=a@1#w A@1 @s/b@1 s+b@1 {'n' * 214}@1 door@portal:../x.zip"
    names = flat(graph_of({APP: row}))
    assert len({name.lower() for name in names.values()}) == 9
    assert all(re.fullmatch(r"[\w@][\w@+.-]{1,99}", name) for name in names.values())
    assert flat(graph_of({APP: "a@1"})).items() <= names.items()


def test_a_mount_with_no_layout_loads_no_graph():
    script = "import sys, zipoverlay.view.project, zipoverlay.project.pnp; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "zipoverlay.layouts.entries" in loaded and "zipoverlay.yarn.graph" not in loaded


@pytest.mark.parametrize("layout", [isolated, hoisted, npm])
def test_a_project_at_the_root_of_a_container(layout):
    graph = graph_of({APP: "", "w@workspace:w": "a@1"})
    graph = changed(changed(graph, APP, location="/"), "w@workspace:w", location="/w")
    graph = replace(graph, top_level=graph.packages[locator_of(APP)])
    assert layout(graph, {}).locations[locator_of("a@1")].startswith("/node_modules/")
