"""Whether the tools of a Plug'n'Play project get what they are known to need."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from zipoverlay import system
from zipoverlay.commands.checks import Finding
from zipoverlay.commands.tools import advice, enable_command, tools_in
from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.graph import Graph, read_graph
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.preferences import read_preferences

_ALLOW_LIST = re.compile(rb"\bfs\b.*\ballow\b", re.DOTALL)


def check(manifest: Manifest) -> Iterator[Finding]:
    graph = read_graph(manifest)
    if any(package.name == "vite" for package in graph.packages.values()):
        yield from _vite_allow_lists(graph, manifest.root)
    if not (tools := tools_in(graph)):
        return
    try:
        layout = read_preferences(manifest.root).node_modules
    except ZipOverlayError as error:
        yield Finding("problem", "tools", str(error))
        return
    if found := advice(tools, layout):
        reasons, best = found
        yield Finding("warning", "tools", reasons, enable_command(best))
    else:
        names = ", ".join(tool.package for tool in tools)
        yield Finding("ok", "tools", f"the {layout} layout suits {names}")


def _vite_allow_lists(graph: Graph, root: Path) -> Iterator[Finding]:
    """To a list in `server.fs.allow`, Vite adds Yarn's cache by itself, but not the view."""
    for folder in sorted(Path(graph.packages[each].location) for each in graph.workspaces):
        for config in filter(Path.is_file, sorted(folder.glob("vite.config.*[jt]s"))):
            if _ALLOW_LIST.search(text := config.read_bytes()) and b".yarn/view" not in text:
                view = system.with_slashes(os.path.relpath(root / ".yarn/view", folder))
                yield Finding(
                    "warning",
                    "tools",
                    f"Vite may refuse to serve the packages' files: in {config}, "
                    f'add the line `"{view}",` to the list in server.fs.allow',
                )
