"""The isolated layout: one folder for each instance, and links to what it declares."""

import posixpath

from zipoverlay.layouts import instances
from zipoverlay.layouts.commands import Bins, launchers
from zipoverlay.layouts.entries import STORE, Item, Link
from zipoverlay.layouts.folders import PackageFolders
from zipoverlay.layouts.model import Layout, SelfLink
from zipoverlay.layouts.variants import Variants
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator


def isolated(graph: Graph, bins: Bins) -> Layout:
    """The layout with a store."""
    paths, workspaces = instances.workspace_paths(graph), set(graph.workspaces)
    # The top level's own dependencies need no help: the search reaches the root's tree.
    pool = {
        name: target
        for name, target in instances.usable(graph, graph.fallback_pool).items()
        if graph.fallback_enabled and target and not graph.top_level.dependencies.get(name)
    }
    # A workspace with peers is its own source folder, unless its dependents disagree on them.
    wanted = instances.gather(graph, [*paths.values(), *pool.values()])
    variants = Variants(wanted, workspaces.__contains__)
    # The `node_modules` that holds an instance and the links to its dependencies.
    homes = {
        locator: f"{STORE}/{instances.instance_name(locator)}/node_modules"
        for locator in variants.needs
        if locator not in workspaces and not instances.stays_in_place(graph, locator)
    }
    real = {locator: graph.packages[locator].location for locator in variants.needs}
    root = graph.top_level.location
    for locator, home in homes.items():
        real[locator] = posixpath.join(root, "node_modules", home, _own_name(locator))

    trees: dict[str, dict[str, Item]] = {}
    for path, workspace in paths.items():
        needs = {name: target for name, target in variants.needs[workspace].items() if target}
        direct = [(target, real[target]) for target in needs.values() if target != workspace]
        trees[path] = launchers(real[workspace], direct, bins)
        for name, target in needs.items():
            trees[path][name] = (SelfLink if target == workspace else Link).to(real[target])

    top, folders = trees["."], PackageFolders(graph)
    # Only a search that starts inside the store passes this folder.
    top |= {f"{STORE}/node_modules/{n}": Link.to(real[variants.merged[t]]) for n, t in pool.items()}
    for locator, home in homes.items():
        own = _own_name(locator)
        needs = {name: target for name, target in variants.needs[locator].items() if target}
        top |= {f"{home}/{name}": Link.to(real[target]) for name, target in needs.items()}
        # Another version of the package itself cannot lie beside it under the same name.
        nested: dict[str, Item] = {}
        if needs.get(own, locator) != locator:
            beside = posixpath.dirname(f"{real[locator]}/node_modules/{own}")
            nested[own] = Link.to(posixpath.relpath(real[needs[own]], beside))
        top[f"{home}/{own}"] = folders.show(graph.packages[locator], nested)
    return Layout(trees, {each: real[kept] for each, kept in variants.merged.items()})


def _own_name(locator: Locator) -> str:
    return locator.name if instances.is_package_name(locator.name) else "package"
