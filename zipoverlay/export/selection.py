"""Which workspace is exported, and which packages go with it."""

import os
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.instances import reachable
from zipoverlay.vfs import Tree
from zipoverlay.yarn.graph import Graph, Package, read_graph
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.packagejson import PackageJson
from zipoverlay.yarn.project import Project, real_path

_NAMES_SHOWN = 8


class Scope(NamedTuple):
    """What an export is made from."""

    project: Project
    tree: Tree
    whole: Graph
    part: Graph
    """What the workspace leads to, with it as the top level."""
    stores: set[str]
    """Where Yarn and zipoverlay keep packages, which settings can move out of `.yarn`."""


def select(project: Project, tree: Tree, name: str | None, *, production: bool) -> Scope:
    whole = read_graph(project.read_manifest())
    workspace = _find_workspace(whole, name, real_path("."))
    part = reachable(whole, workspace, _for_development if production else lambda _: set())
    return Scope(project, tree, whole, part, _stores(project, tree, whole))


def _stores(project: Project, tree: Tree, graph: Graph) -> set[str]:
    found = {tree.overlay, str(project.overlay), str(project.view), str(project.manifest_path)}
    for package in graph.packages.values():
        if package.archive is not None:
            found.add(package.location.rpartition(f"/{os.fsdecode(package.archive)}/")[0])
        elif package.link_type == "HARD" and "/node_modules/" in package.location:
            found.add(package.location.rpartition("/node_modules/")[0])
    return found


def _find_workspace(graph: Graph, name: str | None, here: Path) -> Locator:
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


def _for_development(package: Package) -> Set[str]:
    """Yarn installs no other package's `devDependencies` than a workspace's."""
    if not package.locator.physical.reference.startswith("workspace:"):
        return set()
    fields = PackageJson(Path(package.location, "package.json"))
    needed = fields.section("dependencies").keys() | fields.section("optionalDependencies").keys()
    return fields.section("devDependencies").keys() - needed
