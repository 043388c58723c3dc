"""The hoisted layout: real folders only, nested where versions conflict."""

import os
import posixpath
from collections import defaultdict

from zipoverlay.layouts.commands import BIN, bin_folder
from zipoverlay.layouts.entries import Item
from zipoverlay.layouts.folders import PackageFolders, tree
from zipoverlay.layouts.hoisting import Copy, Edges, hoist
from zipoverlay.layouts.instances import Needs, gather
from zipoverlay.layouts.model import Bins, Duplicate, Layout, LayoutError, label
from zipoverlay.layouts.places import NODE_MODULES, real_tree, tools_layer, workspace_paths
from zipoverlay.layouts.variants import Variants
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator


def hoisted(graph: Graph, bins: Bins, *, mounted: bool = True) -> Layout:
    """The layout with no links. Raises `LayoutError`.

    A workspace finds itself by name only if `mounted`: on disk that would take a second, stale
    copy of all its files.
    """
    needs = gather(graph, workspace_paths(graph).values())
    try:
        workspaces, edges = _hoist(graph, needs, Variants(needs), mounted)
    except LayoutError:
        # A merged variant has more dependencies, and they can close a cycle.
        workspaces, edges = _hoist(graph, needs, Variants(needs, lambda _: False), mounted)
    # Each copy with its workspace and its path in that one's tree, outer copies first.
    places = {
        child: (workspace.name, name)
        for workspace in workspaces
        for name, child in workspace.children.items()
    }
    copies = list(places)
    for copy in copies:
        workspace_path, path = places[copy]
        for name, child in copy.children.items():
            places[child] = workspace_path, f"{path}/node_modules/{name}"
            copies.append(child)

    layers = {workspace.name: tools_layer(workspace.name) for workspace in workspaces}
    real = {path: real_tree(graph.top_level.location, path, mounted) for path in layers}
    folders = PackageFolders(graph)
    shown: dict[Copy, Item] = {}
    for copy in reversed(copies):
        workspace_path, path = places[copy]
        backing = b"/".join((layers[workspace_path], os.fsencode(path), NODE_MODULES))
        nested = {name: shown[child] for name, child in copy.children.items()}
        shown[copy] = folders.show(graph.packages[copy.locator], nested, backing)

    # A workspace that is here only to find itself would make a packager copy the project twice.
    needed = {t for owner, each in edges.items() for t in each.values() if t != owner}
    trees = {}
    for workspace in workspaces:
        path = workspace.name
        entries = {name: shown[child] for name, child in workspace.children.items()}
        unlisted = {name for name, c in workspace.children.items() if c.locator not in needed}
        direct = [
            (graph.packages[target], _real_path(real, *places[found]))
            for name, target in workspace.edges.items()
            if target != workspace.locator and (found := workspace.find(name))
        ]
        if direct:
            entries[BIN] = bin_folder(direct, bins, real[path], layers[path])
        if entries or path == ".":
            trees[path] = tree(entries, layers[path], unlisted)
    return Layout(trees, _duplicates(places))


def _real_path(real_trees: dict[str, bytes], workspace: str, path: str) -> bytes:
    return b"%b/%b" % (real_trees[workspace], os.fsencode(path))


def _hoist(
    graph: Graph, needs: dict[Locator, Needs], variants: Variants, mounted: bool
) -> tuple[list[Copy], dict[Locator, Edges]]:
    edges: dict[Locator, Edges] = {
        locator: {name: target for name, target in each.items() if target}
        for locator, each in variants.needs.items()
    }
    peers: defaultdict[Locator, set[str]] = defaultdict(set)
    for locator, merged in variants.merged.items():
        package = graph.packages[locator]
        # A `link:` package has no dependencies but those that it shares with its owner.
        peers[merged].update(edges[merged] if package.discard_from_lookup else package.peers)
    workspaces = {
        path: (own, {n: t for n, t in edges[own].items() if mounted or needs[own].get(n) != own})
        for path, own in workspace_paths(graph).items()
    }
    return hoist(workspaces, edges, peers), edges


def _duplicates(places: dict[Copy, tuple[str, str]]) -> tuple[Duplicate, ...]:
    by_instance: defaultdict[Locator, list[tuple[str, str]]] = defaultdict(list)
    for copy, place in places.items():
        by_instance[copy.locator].append(place)
    return tuple(
        Duplicate(
            label(locator),
            tuple(sorted(posixpath.normpath(f"{w}/node_modules/{path}") for w, path in found)),
            locator,
        )
        for locator, found in sorted(by_instance.items())
        if len(found) > 1
    )
