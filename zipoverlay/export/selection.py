"""Which workspace is exported, and which packages go with it."""

import os
from collections.abc import Set
from pathlib import Path

from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.instances import reachable
from zipoverlay.yarn.graph import Graph, Package
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.packagejson import PackageJson

_NAMES_SHOWN = 8


def find_workspace(graph: Graph, name: str | None, here: Path) -> Locator:
    """The workspace with this name or in this folder, or else the innermost around `here`."""
    folders = {Path(os.path.realpath(graph.packages[w].location)): w for w in graph.workspaces}
    if name is None:
        around = (folders[each] for each in (here, *here.parents) if each in folders)
        return next(around, graph.top_level.locator)
    by_name = {workspace.name: workspace for workspace in graph.workspaces}
    if found := by_name.get(name) or (name and folders.get(Path(os.path.realpath(here / name)))):
        return found
    import difflib

    names = difflib.get_close_matches(name, by_name, _NAMES_SHOWN, cutoff=0)
    more = ", ..." if len(by_name) > _NAMES_SHOWN else ""
    raise ZipOverlayError(
        f"the project has no workspace {name!r}; choose one of {', '.join(names)}{more}"
    )


def select(graph: Graph, workspace: Locator, *, production: bool) -> Graph:
    """The part of the graph that `workspace` leads to, with it as the top level."""
    return reachable(graph, workspace, _for_development if production else lambda _: set())


def _for_development(package: Package) -> Set[str]:
    """Yarn installs no other package's `devDependencies` than a workspace's."""
    if not package.locator.physical.reference.startswith("workspace:"):
        return set()
    fields = PackageJson(Path(package.location, "package.json"))
    needed = fields.section("dependencies").keys() | fields.section("optionalDependencies").keys()
    return fields.section("devDependencies").keys() - needed
