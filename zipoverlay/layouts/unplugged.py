"""Lets an unplugged package find its dependencies from its own folder.

Yarn runs a package's build scripts there, and not in the tree. Node's search from there would reach
only the root's `node_modules`, which may have another version or none.
"""

import os
from collections.abc import Mapping

from zipoverlay.layouts.instances import usable
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator


def links_beside(graph: Graph, locations: Mapping[Locator, str]) -> dict[str, dict[str, str]]:
    """The target of each link by its path, by the `node_modules` around an unplugged package."""
    found = {}
    for package in map(graph.packages.__getitem__, locations):
        holder = package.location.removesuffix(f"/node_modules/{package.name}")
        if package.archive is None and package.link_type == "HARD" and holder != package.location:
            base = os.path.join(os.path.realpath(holder), "node_modules")
            links = {
                os.path.normpath(os.path.join(base, name)): os.path.normpath(locations[target])
                for name, target in usable(graph, package.dependencies).items()
                if name != package.name and target and target in locations
            }
            if links:
                found[base] = links
    return found
