"""The hoisted layouts: a folder for each package, nested where versions conflict."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from zipoverlay.layouts.commands import BIN, bin_folder
from zipoverlay.layouts.entries import Folder, Item, Link
from zipoverlay.layouts.folders import PackageFolders, holding
from zipoverlay.layouts.hoisting import Copy, Edges, hoist
from zipoverlay.layouts.instances import (
    Needs,
    gather,
    is_link_to_disk,
    is_package_name,
    is_prebuilt,
)
from zipoverlay.layouts.model import Bins, Duplicate, Layout, LayoutError, PeerConflict, label
from zipoverlay.layouts.places import real_tree, workspace_paths
from zipoverlay.layouts.variants import Variants
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator


def hoisted(graph: Graph, bins: Bins) -> Layout:
    """The layout with no links, in which a workspace shows as a folder. Raises `LayoutError`.

    A workspace does not find itself by name: that would take a second copy of all its files.
    """
    needs = gather(graph, workspace_paths(graph).values())
    try:
        return _without_links(graph, needs, Variants(needs), bins)
    except LayoutError:
        # A merged variant has more dependencies, and they can close a cycle.
        return _without_links(graph, needs, Variants(needs, lambda _: False), bins)


def npm(graph: Graph, bins: Bins) -> Layout:
    """The layout of npm and of Yarn's own linker, in which a workspace is a link to its source.

    So a workspace has one set of peers: its own development dependencies, or else those of its
    most used variant. Raises `LayoutError`.
    """
    paths = workspace_paths(graph)
    variants = Variants(gather(graph, paths.values()))
    own: dict[Locator, dict[str, Locator]] = {workspace: {} for workspace in paths.values()}
    merged = {
        locator: locator.physical if locator.physical in own else kept
        for locator, kept in variants.merged.items()
    }
    edges = {
        locator: {name: merged[target] for name, target in needs.items() if target}
        for locator, needs in variants.needs.items()
    }
    for locator, each in edges.items():
        if locator.physical in own:
            own[locator.physical] = each | own[locator.physical]
    root = paths["."]
    if own[root].get(root.name) == root:
        del own[root][root.name]
    for path, workspace in paths.items():
        if path.partition("/")[0] not in (".", "..") and is_package_name(workspace.name):
            own[root].setdefault(workspace.name, workspace)

    links = {
        locator
        for locator in edges
        if locator.physical in own
        or is_link_to_disk(graph.packages[locator])
        or is_prebuilt(graph, locator)
    }
    edges |= {locator: {} for locator in links}
    workspaces = hoist(
        {path: (workspace, own[workspace]) for path, workspace in paths.items()},
        edges,
        _peers(graph, merged, edges),
        link_cycles=True,
    )
    layout = _Trees(graph, workspaces, links, every_command=True).layout(bins, merged)
    conflicts = {
        PeerConflict(variant.name, label(loaded), label(provided))
        for variant, needs in variants.needs.items()
        if variant.physical in own
        for name in graph.packages[variant].peers
        if (provided := needs.get(name))
        and (loaded := own[variant.physical].get(name, provided)).physical != provided.physical
    }
    return replace(layout, peer_conflicts=tuple(sorted(conflicts)))


def _without_links(
    graph: Graph, needs: Mapping[Locator, Needs], variants: Variants, bins: Bins
) -> Layout:
    edges = {
        locator: {name: target for name, target in each.items() if target}
        for locator, each in variants.needs.items()
    }
    own = {
        path: (w, {name: t for name, t in edges[w].items() if needs[w].get(name) != w})
        for path, w in workspace_paths(graph).items()
    }
    workspaces = hoist(own, edges, _peers(graph, variants.merged, edges))
    return _Trees(graph, workspaces, set()).layout(bins, variants.merged)


def _peers(
    graph: Graph, merged: Mapping[Locator, Locator], edges: Mapping[Locator, Edges]
) -> dict[Locator, set[str]]:
    peers: defaultdict[Locator, set[str]] = defaultdict(set)
    for locator, kept in merged.items():
        package = graph.packages[locator]
        # A `link:` package has no dependencies but those that it shares with its owner.
        peers[kept].update(edges[kept] if package.discard_from_lookup else package.peers)
    return peers


class _Trees:
    """Turns the hoister's copies into a layout. The instances in `links` stay where they are.

    With `every_command`, a `.bin` also has the commands of what was hoisted beside it.
    """

    def __init__(
        self,
        graph: Graph,
        workspaces: list[Copy],
        links: set[Locator],
        *,
        every_command: bool = False,
    ) -> None:
        self._every_command = every_command
        self._graph = graph
        self._workspaces = workspaces
        self._links = links
        self._folders = PackageFolders(graph)
        self._real_trees = {w.name: real_tree(graph.top_level.location, w.name) for w in workspaces}
        #: Each copy's workspace, and its path in that one's tree. Outer copies come first.
        self._places = {
            child: (workspace.name, name)
            for workspace in workspaces
            for name, child in workspace.children.items()
        }
        copies = list(self._places)
        for copy in copies:
            workspace, path = self._places[copy]
            for name, child in copy.children.items():
                self._places[child] = workspace, f"{path}/node_modules/{name}"
                copies.append(child)
        self._needed = {
            target
            for copy in (*workspaces, *copies)
            for target in copy.edges.values()
            if target != copy.locator
        }

    def layout(self, bins: Bins, merged: Mapping[Locator, Locator]) -> Layout:
        trees = {workspace.name: self._tree(workspace, bins) for workspace in self._workspaces}
        first = {copy.locator: self._real_path(copy) for copy in reversed(self._places)}
        first |= {w.locator: self._source(w.locator) for w in self._workspaces}
        return Layout(
            {path: each for path, each in trees.items() if each.entries or path == "."},
            {each: os.fsdecode(first[kept]) for each, kept in merged.items() if kept in first},
            self._duplicates(),
        )

    def _tree(self, workspace: Copy, bins: Bins) -> Folder:
        entries = {name: self._item(child) for name, child in workspace.children.items()}
        offering = list(workspace.children.values()) if self._every_command else []
        offering += [
            found
            for name, target in workspace.edges.items()
            if target != workspace.locator and (found := workspace.find(name))
        ]
        if offering:
            placed = [(self._graph.packages[c.locator], self._real_path(c)) for c in offering]
            entries[BIN] = bin_folder(placed, bins, self._real_trees[workspace.name])
        # A workspace that is here only to find itself would make a packager copy the project twice.
        unlisted = {
            n for n, child in workspace.children.items() if child.locator not in self._needed
        }
        return holding(entries, Folder(), unlisted)

    def _item(self, copy: Copy) -> Item:
        if self._is_link(copy):
            beside = posixpath.dirname(self._place(copy))
            return Link(posixpath.relpath(self._real_path(copy), beside))
        nested = {name: self._item(child) for name, child in copy.children.items()}
        return self._folders.show(self._graph.packages[copy.locator], nested)

    def _is_link(self, copy: Copy) -> bool:
        return copy.locator in self._links or copy.link_to is not None

    def _place(self, copy: Copy) -> bytes:
        workspace, path = self._places[copy]
        return b"%b/%b" % (self._real_trees[workspace], os.fsencode(path))

    def _real_path(self, copy: Copy) -> bytes:
        if copy.locator in self._links:
            return self._source(copy.locator)
        return self._place(copy.link_to or copy)

    def _source(self, locator: Locator) -> bytes:
        return os.fsencode(self._graph.packages[locator].location)

    def _duplicates(self) -> tuple[Duplicate, ...]:
        by_instance: defaultdict[Locator, list[str]] = defaultdict(list)
        for copy, (workspace, path) in self._places.items():
            if not self._is_link(copy):
                place = posixpath.normpath(f"{workspace}/node_modules/{path}")
                by_instance[copy.locator].append(place)
        return tuple(
            Duplicate(label(locator), tuple(sorted(places)), locator)
            for locator, places in sorted(by_instance.items())
            if len(places) > 1
        )
