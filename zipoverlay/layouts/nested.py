"""The hoisted layouts: a folder for each package, nested where versions conflict."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Mapping

from zipoverlay.layouts.commands import Bins, launchers
from zipoverlay.layouts.entries import Item, Link
from zipoverlay.layouts.folders import PackageFolders
from zipoverlay.layouts.hoisting import Copy, Edges, Hoister
from zipoverlay.layouts.instances import gather, is_package_name, stays_in_place, workspace_paths
from zipoverlay.layouts.model import Layout, LayoutError, SelfLink, label
from zipoverlay.layouts.variants import Variants
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator


def hoisted(graph: Graph, bins: Bins) -> Layout:
    """The layout with no links, in which a workspace shows as a folder. Raises `LayoutError`.

    A workspace does not find itself by name: that would take a second copy of all its files.
    """
    needs = gather(graph, workspace_paths(graph).values())

    def lay_out(variants: Variants) -> Layout:
        edges = _edges(variants, variants.merged)
        own = {
            w: {name: target for name, target in edges[w].items() if needs[w].get(name) != w}
            for w in graph.workspaces
        }
        return _lay_out(graph, bins, variants.merged, edges, own, None)

    try:
        return lay_out(Variants(needs))
    except LayoutError:
        # A merged variant has more dependencies, and they can close a cycle.
        return lay_out(Variants(needs, lambda _: False))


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
    edges = _edges(variants, merged)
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
        locator: graph.packages[locator].location
        for locator in edges
        if locator.physical in own or stays_in_place(graph, locator)
    }
    edges |= {locator: {} for locator in links}
    conflicts = {
        f"the workspace {variant.name} loads {label(loaded)}, though a dependent has {label(given)}"
        for variant, needs in variants.needs.items()
        if variant.physical in own
        for name in graph.packages[variant].peers
        if (given := needs.get(name))
        and (loaded := own[variant.physical].get(name, given)).physical != given.physical
    }
    layout = _lay_out(graph, bins, merged, edges, own, links)
    return layout._replace(peer_conflicts=tuple(sorted(conflicts)))


def _edges(
    variants: Variants, merged: Mapping[Locator, Locator]
) -> dict[Locator, dict[str, Locator]]:
    return {
        locator: {name: merged[target] for name, target in needs.items() if target}
        for locator, needs in variants.needs.items()
    }


def _lay_out(
    graph: Graph,
    bins: Bins,
    merged: Mapping[Locator, Locator],
    edges: Mapping[Locator, Edges],
    own: Mapping[Locator, Edges],
    links: Mapping[Locator, str] | None,
) -> Layout:
    """`own` has the edges from each workspace's source folder. See `Hoister` for `links`."""
    peers: defaultdict[Locator, set[str]] = defaultdict(set)
    for locator, kept in merged.items():
        package = graph.packages[locator]
        # A `link:` package has no dependencies but those that it shares with its owner.
        peers[kept].update(edges[kept] if package.discard_from_lookup else package.peers)
    paths, folders = workspace_paths(graph), PackageFolders(graph)
    sources = {graph.packages[w].location: (w, own[w]) for w in paths.values()}
    try:
        copies = Hoister(edges, peers, links).run(sources)
    except LayoutError:  # Right versions come before shared peers.
        copies = Hoister(edges, {}, links).run(sources)

    def item(copy: Copy) -> Item:
        if not copy.link_to:
            nested = {name: item(child) for name, child in copy.children.items()}
            return folders.show(graph.packages[copy.locator], nested)
        is_self = copy.wanted_by is not None and copy.wanted_by.locator == copy.locator
        target = posixpath.relpath(copy.link_to, posixpath.dirname(copy.folder))
        return (SelfLink if is_self else Link).to(target)

    def tree(workspace: Copy) -> dict[str, Item]:
        # As with npm, a `.bin` among links also has the commands of what was hoisted beside it.
        offering = [] if links is None else list(workspace.children.values())
        offering += [
            found
            for name, target in workspace.edges.items()
            if target != workspace.locator and (found := workspace.find(name))
        ]
        commands = launchers(workspace.folder, [(c.locator, c.real_folder) for c in offering], bins)
        return {name: item(child) for name, child in workspace.children.items()} | commands

    trees = dict(zip(paths, map(tree, copies[: len(paths)]), strict=True))
    packages = copies[len(paths) :]
    highest = {c.locator: c.real_folder for c in sorted(packages, key=lambda c: c.depth)[::-1]}
    highest |= {workspace: folder for folder, (workspace, _) in sources.items()}
    return Layout(
        {path: entries for path, entries in trees.items() if entries or path == "."},
        {each: highest[kept] for each, kept in merged.items() if kept in highest},
        _duplicates(packages, graph.top_level.location),
    )


def _duplicates(copies: list[Copy], root: str) -> dict[str, list[str]]:
    copies = [copy for copy in copies if not copy.link_to]
    counts = Counter(copy.locator for copy in copies)
    found: dict[str, list[str]] = {}
    for locator, folder in sorted((c.locator, c.folder) for c in copies if counts[c.locator] > 1):
        found.setdefault(label(locator), []).append(posixpath.relpath(folder, root))
    return found
