"""The isolated layout: one folder for each instance, and links to what it declares."""

import os
import posixpath

from zipoverlay.layouts.commands import BIN, bin_folder
from zipoverlay.layouts.entries import STORE, Folder, Item, Link
from zipoverlay.layouts.folders import PackageFolders, holding
from zipoverlay.layouts.instances import (
    Needs,
    gather,
    instance_name,
    is_link_to_disk,
    is_package_name,
    is_prebuilt,
    usable,
)
from zipoverlay.layouts.model import Bins, Layout
from zipoverlay.layouts.places import NODE_MODULES, real_tree, workspace_paths
from zipoverlay.layouts.variants import Variants
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator


def isolated(graph: Graph, bins: Bins) -> Layout:
    """The layout with a store. Prebuilt packages stay where they are."""
    store = _Store(graph)
    trees = {}
    for path, workspace in workspace_paths(graph).items():
        real, needs = real_tree(graph.top_level.location, path), store.needs[workspace]
        entries = store.links(needs, real)
        direct = [
            (graph.packages[target], store.real_path(target))
            for target in needs.values()
            if target and target != workspace
        ]
        if direct:
            entries[BIN] = bin_folder(direct, bins, real)
        if path == ".":
            entries[STORE] = store.folder()
        # A crawler that followed a workspace's link to itself would never finish.
        trees[path] = holding(entries, Folder(), {n for n in needs if needs[n] == workspace})
    locations = {each: os.fsdecode(store.real_path(kept)) for each, kept in store.merged.items()}
    return Layout(trees, locations)


class _Store:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._folders = PackageFolders(graph)
        self._real = b"%b/%b" % (real_tree(graph.top_level.location, "."), STORE.encode())
        # The top level's own dependencies need no help: the search reaches the root's tree.
        pool = {
            name: target
            for name, target in usable(graph, graph.fallback_pool).items()
            if graph.fallback_enabled and target and not graph.top_level.dependencies.get(name)
        }
        workspaces = set(graph.workspaces)
        # A workspace with peers is its own source folder, unless its dependents disagree on them.
        needs = gather(graph, [*workspace_paths(graph).values(), *pool.values()])
        variants = Variants(needs, workspaces.__contains__)
        self.needs, self.merged = variants.needs, variants.merged
        self._pool = {name: self.merged[target] for name, target in pool.items()}
        self._ids = {
            locator: instance_name(locator).encode()
            for locator in self.needs
            if locator not in workspaces
            and not is_link_to_disk(graph.packages[locator])
            and not is_prebuilt(graph, locator)
        }
        self._inside = {
            locator: b"%b/%b/%b" % (id_, NODE_MODULES, os.fsencode(_own_name(locator)))
            for locator, id_ in self._ids.items()
        }

    def real_path(self, locator: Locator) -> bytes:
        if locator in self._inside:
            return b"%b/%b" % (self._real, self._inside[locator])
        return os.fsencode(self._graph.packages[locator].location)

    def links(self, needs: Needs, folder: bytes) -> dict[str, Item]:
        """The links that meet `needs` from the `node_modules` whose real path is `folder`."""
        # `relpath` is slow, so it is asked once for all the links that lead into the store.
        if folder.startswith(self._real + b"/"):
            to_store = b"../" * folder.count(b"/", len(self._real))
        else:
            to_store = posixpath.relpath(self._real, folder) + b"/"
        links: dict[str, Item] = {}
        for name, target in needs.items():
            if target is None:
                continue
            if target in self._inside:
                path = to_store + self._inside[target]
            else:
                path = posixpath.relpath(self.real_path(target), folder)
            links[name] = Link(b"../" + path if "/" in name else path)
        return links

    def folder(self) -> Folder:
        entries: dict[bytes, Item] = {
            id_: Folder({NODE_MODULES: self._instance_folder(locator)})
            for locator, id_ in self._ids.items()
        }
        if self._pool:
            # Only a search that starts inside the store passes this folder.
            links = self.links(self._pool, b"%b/%b" % (self._real, NODE_MODULES))
            entries[NODE_MODULES] = holding(links, Folder())
        return Folder(entries)

    def _instance_folder(self, locator: Locator) -> Folder:
        """The `node_modules` that holds an instance and the links to its dependencies."""
        name, needs = _own_name(locator), self.needs[locator]
        beside = b"%b/%b" % (self._ids[locator], NODE_MODULES)
        within = b"%b/%b" % (self._inside[locator], NODE_MODULES)
        entries = self.links(needs, b"%b/%b" % (self._real, beside))
        # Another version of the package itself cannot lie beside it under the same name.
        namesake = {} if needs.get(name, locator) == locator else {name: needs[name]}
        nested = self.links(namesake, b"%b/%b" % (self._real, within))
        entries[name] = self._folders.show(self._graph.packages[locator], nested)
        return holding(entries, Folder())


def _own_name(locator: Locator) -> str:
    return locator.name if is_package_name(locator.name) else "package"
