"""Where each workspace's tree appears, and the names of the folders in it."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zipoverlay.yarn.graph import Graph
    from zipoverlay.yarn.locator import Locator

_UNSAFE = re.compile(r"[^A-Za-z0-9@+._-]|^[.-]")
_READABLE_LENGTH = 80


def workspace_paths(graph: Graph) -> dict[str, Locator]:
    """The workspaces by their path from the root, each after those that lie around it."""
    root = graph.top_level.location
    paths = {posixpath.relpath(graph.packages[w].location, root): w for w in graph.workspaces}
    return {path: paths[path] for path in sorted(paths, key=lambda p: (p != ".", p.split("/")))}


def source_entries(workspace: str) -> list[str]:
    """The names in a workspace's real folder that a link may lead to without making a loop."""
    try:
        names = os.listdir(workspace)
    except OSError:
        return []
    return sorted(name for name in names if name != "node_modules" and not name.startswith("."))


def folder_name(readable: str, identity: str) -> str:
    """A short ASCII name that stays distinct for each `identity`, even where case is ignored."""
    digest = hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()[:12]
    return f"{_UNSAFE.sub('_', readable.replace('/', '+'))[:_READABLE_LENGTH]}-{digest}"
