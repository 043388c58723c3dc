"""The hoisted layout: real folders only, nested where versions conflict."""

import os
import posixpath
from collections import defaultdict

from zipoverlay.layouts.commands import BIN, bin_folder
from zipoverlay.layouts.copies import Copy, Problem
from zipoverlay.layouts.entries import Item
from zipoverlay.layouts.folders import PackageFolders, tree
from zipoverlay.layouts.hoisting import hoist
from zipoverlay.layouts.instances import Needs, gather
from zipoverlay.layouts.model import Bins, Duplicate, Layout, label
from zipoverlay.layouts.places import NODE_MODULES, real_tree, tools_layer, workspace_paths
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator


def hoisted(graph: Graph, bins: Bins, *, mounted: bool = True) -> Layout:
    """The layout with no links. Raises `LayoutError`.

    A workspace finds itself by name only if `mounted`: on disk that would take a second, stale
    copy of all its files.
    """
    problem = _problem(graph, mounted)
    workspaces = hoist(problem)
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
        spare = b"/".join((layers[workspace_path], os.fsencode(path), NODE_MODULES))
        nested = {name: shown[child] for name, child in copy.children.items()}
        shown[copy] = folders.show(graph.packages[copy.locator], nested, spare)

    # A workspace that is here only to find itself would make a packager copy the project twice.
    needed = {t for owner, needs in problem.needs.items() for t in needs.values() if t != owner}
    trees = {}
    for workspace in workspaces:
        path = workspace.name
        entries = {name: shown[child] for name, child in workspace.children.items()}
        unlisted = {name for name, c in workspace.children.items() if c.locator not in needed}
        direct = [
            (graph.packages[target], _real_path(real, *places[found]))
            for name, target in workspace.needs.items()
            if target and target != workspace.locator and (found := workspace.find(name))
        ]
        if direct:
            entries[BIN] = bin_folder(direct, bins, real[path], layers[path])
        if entries or path == ".":
            trees[path] = tree(entries, layers[path], unlisted)
    return Layout(trees, _duplicates(places))


def _real_path(real_trees: dict[str, bytes], workspace: str, path: str) -> bytes:
    return b"%b/%b" % (real_trees[workspace], os.fsencode(path))


def _problem(graph: Graph, mounted: bool) -> Problem:
    paths = workspace_paths(graph)
    needs = {
        locator: _without_unmet_types(declared)
        for locator, declared in gather(graph, paths.values()).items()
    }
    packages = graph.packages
    return Problem(
        needs=needs,
        peers={
            # A `link:` package has no dependencies but those that it shares with its owner.
            locator: frozenset(names if packages[locator].discard_from_lookup else ())
            | packages[locator].peers
            for locator, names in needs.items()
        },
        workspaces={
            path: (own, {name: t for name, t in needs[own].items() if mounted or t != own})
            for path, own in paths.items()
        },
    )


def _without_unmet_types(needs: Needs) -> Needs:
    """Yarn adds an `@types/` peer for every peer. No code loads one, so it need not be hidden."""
    return {n: target for n, target in needs.items() if target or not n.startswith("@types/")}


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
