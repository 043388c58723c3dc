"""`node_modules` trees in which Node's own search finds what Plug'n'Play would.

A layout follows from the dependency graph. It opens no zip and writes nothing.

instance
    A package with one choice of dependencies. Each set of peers makes another instance.
tree
    The content of one workspace's `node_modules`, as the values of `entries`. Exported, it is that
    real folder. Mounted, it lies in the view, at `view_place`, and the workspace links to it.
isolated
    Each instance is in the root tree's *store* once, beside links to its dependencies.
hoisted
    No links. A *copy* of an instance lies as high as it can, and is repeated where another
    version hides it. A cycle that alternates between versions may have no such tree.
npm
    Hoisted, but a workspace is a link to its source, and a link closes such a cycle.
pnpm
    Isolated, for which the server moves the view into the root's `node_modules`.
need
    A name that an instance may require, with the instance that it must get.
"""

from dataclasses import replace

from zipoverlay.layouts.commands import lockfile_bins
from zipoverlay.layouts.instances import flat, reachable
from zipoverlay.layouts.model import Bins, Duplicate, Layout, LayoutError
from zipoverlay.layouts.nested import hoisted, npm
from zipoverlay.layouts.places import WORKSPACES, view_place
from zipoverlay.layouts.store import isolated
from zipoverlay.layouts.unplugged import links_beside
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.manifest import Manifest

__all__ = [
    "WORKSPACES",
    "Bins",
    "Duplicate",
    "Layout",
    "LayoutError",
    "build",
    "flat",
    "hoisted",
    "isolated",
    "lockfile_bins",
    "npm",
    "reachable",
    "view_place",
]

_LAYOUTS = {"isolated": isolated, "hoisted": hoisted, "npm": npm, "pnpm": isolated}


def build(manifest: Manifest, name: str, *, mounted: bool = True) -> Layout:
    """The layout called `name` of the project that `manifest` describes."""
    graph = read_graph(manifest)
    layout = _LAYOUTS[name](graph, lockfile_bins(manifest.root), mounted=mounted)
    if not mounted:
        return layout
    return replace(layout, beside_unplugged=links_beside(graph, layout.locations))
