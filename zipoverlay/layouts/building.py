"""A project's layout, by its name."""

from dataclasses import replace

from zipoverlay.layouts.commands import lockfile_bins
from zipoverlay.layouts.model import Layout
from zipoverlay.layouts.nested import hoisted, npm
from zipoverlay.layouts.store import isolated
from zipoverlay.layouts.unplugged import links_beside
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.manifest import Manifest

_LAYOUTS = {"isolated": isolated, "hoisted": hoisted, "npm": npm, "pnpm": isolated}


def build(manifest: Manifest, name: str) -> Layout:
    """The layout called `name` of the project that `manifest` describes."""
    graph = read_graph(manifest)
    layout = _LAYOUTS[name](graph, lockfile_bins(manifest.root))
    return replace(layout, beside_unplugged=links_beside(graph, layout.locations))
