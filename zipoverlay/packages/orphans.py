"""The zips that a project no longer uses."""

import os
from typing import Literal

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.lockfile import read_lockfile, zip_prefix, zip_prefixes
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.patched import sources


def orphans(manifest: Manifest, graph: Graph, names: list[bytes]) -> list[bytes]:
    """Those of `names` that the project no longer uses. The cache is not asked: it may be empty."""
    if not manifest.is_complete:
        raise ZipOverlayError(f"the manifest of {manifest.root} is damaged: run `yarn install`")
    unlisted = [name for name in names if name not in manifest.archives]
    lockfile = manifest.root / "yarn.lock"
    if not unlisted or not lockfile.exists():
        return unlisted
    # `yarn workspaces focus` leaves packages out of the manifest that the project still has.
    installed = {zip_prefix(name) for name in manifest.archives}
    dormant = zip_prefixes(read_lockfile(lockfile)).keys() - installed
    return [name for name in unlisted if zip_prefix(name) not in dormant or successor(graph, name)]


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
