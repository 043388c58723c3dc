"""The hoisted layout: real folders only, nested where versions conflict."""

import os
import posixpath
from collections import defaultdict

from zipoverlay.layouts.commands import BIN, bin_folder
from zipoverlay.layouts.entries import Item
from zipoverlay.layouts.folders import PackageFolders, tree
from zipoverlay.layouts.hoisting import Copy, Edges, hoist
from zipoverlay.layouts.instances import gather
from zipoverlay.layouts.model import Bins, Duplicate, Layout, label
from zipoverlay.layouts.places import NODE_MODULES, real_tree, tools_layer, workspace_paths
from zipoverlay.layouts.variants import Variants
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator


def hoisted(graph: Graph, bins: Bins, *, mounted: bool = True) -> Layout:
    """The layout with no links. Raises `LayoutError`.

    A workspace finds itself by name only if `mounted`: on disk that would take a second, stale
    copy of all its files.
    """
    paths = workspace_paths(graph)
    variants = Variants(gather(graph, paths.values()))
    edges: dict[Locator, Edges] = {
        locator: {name: target for name, target in needs.items() if target}
        for locator, needs in variants.needs.items()
    }
    workspaces = hoist(
        {
            path: (own, {name: t for name, t in edges[own].items() if mounted or t != own})
            for path, own in paths.items()
        },
        edges,
        _peers(graph, variants, edges),
    )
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


def _peers(
    graph: Graph, variants: Variants, edges: dict[Locator, Edges]
) -> dict[Locator, set[str]]:
    peers: defaultdict[Locator, set[str]] = defaultdict(set)
    for locator, merged in variants.merged.items():
        package = graph.packages[locator]
        # A `link:` package has no dependencies but those that it shares with its owner.
        peers[merged].update(edges[merged] if package.discard_from_lookup else package.peers)
    return peers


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
