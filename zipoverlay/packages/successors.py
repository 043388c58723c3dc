"""Zips that stay in yarn.lock although Node no longer reads them."""

import os
from typing import Literal

from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.lockfile import zip_prefix
from zipoverlay.yarn.patched import sources


def successor(graph: Graph, archive: bytes) -> Literal["unplugged", "patched"] | None:
    """What the project made of a zip that is not in its manifest, and uses in its place."""
    slug = os.fsdecode(zip_prefix(archive))
    for package in graph.packages.values():
        if not slug.startswith(package.name.replace("/", "-")):
            continue
        locator = package.locator.physical
        if package.archive is None and locator.slug == slug:
            return "unplugged"
        if any(source.slug == slug for source in sources(locator)):
            return "patched"
    return None
