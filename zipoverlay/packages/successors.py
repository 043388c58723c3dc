"""Zips that stay in yarn.lock although Node no longer reads them."""

import os
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote

from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.lockfile import zip_prefix


def successor(graph: Graph, archive: bytes) -> Literal["unplugged", "patched"] | None:
    """What the project made of a zip that is not in its manifest, and uses in its place."""
    slug = os.fsdecode(zip_prefix(archive))
    for package in graph.packages.values():
        if not slug.startswith(package.name.replace("/", "-")):
            continue
        locator = package.locator.physical
        if package.archive is None and locator.slug == slug:
            return "unplugged"
        with suppress(ValueError):
            while locator.reference.startswith("patch:"):
                source = locator.reference.removeprefix("patch:").partition("#")[0]
                locator = Locator.parse(unquote(source))
                if locator.slug == slug:
                    return "patched"
    return None
