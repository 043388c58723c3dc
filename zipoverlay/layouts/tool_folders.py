"""What tools have put beside the packages of a `node_modules`, such as `.prisma`.

They are real folders. While a workspace has no `node_modules`, as during a change of linker, they
wait in a layer of the overlay. That is also where 0.1.0 and 0.2.0 kept them.
"""

import itertools
import os
import posixpath
import shutil
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.entries import STORE, TOOLS_LAYER
from zipoverlay.layouts.instances import folder_name, workspace_paths
from zipoverlay.yarn.graph import Graph, read_graph
from zipoverlay.yarn.project import Project, real_path

_STORES = (STORE, ".store")
# The records of npm, pnpm and Yarn 1.
_OF_OTHER_INSTALLERS = (".package-lock.json", ".modules.yaml", ".yarn-integrity")
_OF_INSTALLERS = (
    *(".zipoverlay", ".gitignore", ".yarn-", ".package-map.", ".pnpm", ".bin"),
    *_STORES,
    *_OF_OTHER_INSTALLERS,
)


class ToolFolder(NamedTuple):
    """What `status` lists and `reset` deletes."""

    path: str
    """Where tools see it, from the project's root, such as `packages/app/node_modules/.vite`."""
    location: str
    """Where it is stored."""
    size: int
    in_overlay: bool
    """Whether it waits in the overlay for a `node_modules`."""

    def delete(self) -> None:
        (system.remove_tree if os.path.isdir(self.location) else system.remove_file)(self.location)


def list_tool_folders(project: Project, overlay: str) -> list[ToolFolder]:
    workspaces, packages = workspaces_and_packages(project)
    found = []
    for workspace in workspaces:
        layer = tools_layer(overlay, workspace)
        for top in (layer, Path(os.path.normpath(project.root / workspace / "node_modules"))):
            for place in (f / n for f in (top, *in_stores(top)) for n in tool_names(f, packages)):
                # What has no dot may be a package that someone has put there.
                if top == layer or place.name.startswith("."):
                    inside = place.relative_to(top).as_posix()
                    path = posixpath.normpath(f"{workspace}/node_modules/{inside}")
                    size = system.tree_size(place)
                    found.append(ToolFolder(path, str(place), size, top == layer))
    return sorted(found, key=lambda each: each.path)


def named_by(project: Project, folders: list[ToolFolder], spec: str) -> list[ToolFolder]:
    """Those that `spec` means: a name such as `.vite`, or a path to one or its `node_modules`."""
    if spec.startswith(".") and "/" not in spec.rstrip("/"):
        return [each for each in folders if posixpath.basename(each.path) == spec.rstrip("/")]
    if "node_modules" not in Path(spec).parts:
        return []
    for start in (real_path("."), project.root):
        given = os.path.normpath(start / spec)
        if named := [each for each in folders if (project.root / each.path).is_relative_to(given)]:
            return named
    return []


def workspaces_and_packages(project: Project) -> tuple[list[str], set[str]]:
    """The project's workspaces and `package_names`. With no sound manifest, only its root."""
    with suppress(ZipOverlayError):
        graph = read_graph(project.read_manifest())
        return list(workspace_paths(graph)), package_names(graph)
    return ["."], set()


def package_names(graph: Graph) -> set[str]:
    """Every name that a package of the project can have in a `node_modules`."""
    return {name for each in graph.packages.values() for name in (each.name, *each.dependencies)}


def tool_names(node_modules: Path, packages: Set[str]) -> list[str]:
    """The entries that are neither packages nor links, such as `.prisma` or `@scope/made`."""
    names = _list(node_modules)
    if any(name in _OF_OTHER_INSTALLERS for name in names):  # The rest may be its packages.
        names = [name for name in names if name.startswith(".")]
    found = []
    for name in names:
        if name.startswith("@"):
            found += [f"{name}/{inner}" for inner in _list(node_modules / name)]
        elif not name.startswith(_OF_INSTALLERS):
            found.append(name)
    found = [name for name in found if name not in packages]
    return [name for name in found if not system.is_link(node_modules / name)]


def in_stores(node_modules: Path) -> list[Path]:
    """The `node_modules` beside each instance of the `isolated` layout or the `pnpm` linker."""
    return sorted(path for s in _STORES for path in (node_modules / s).glob("*/node_modules"))


def tools_layer(overlay: str, workspace: str) -> Path:
    suffix = "" if workspace == "." else f"-{folder_name(workspace, workspace)}"
    return Path(overlay, TOOLS_LAYER.decode() + suffix)


def move_from_overlay(project: Project, overlay: str) -> None:
    if not any(Path(overlay).glob(f"{TOOLS_LAYER.decode()}*")):
        return
    workspaces, packages = workspaces_and_packages(project)
    for workspace in workspaces:
        layer = tools_layer(overlay, workspace)
        move(layer, project.root / workspace / "node_modules", packages)
        if not any(p.is_file() for p in layer.rglob("*") if layer / ".zipoverlay" not in p.parents):
            shutil.rmtree(layer, ignore_errors=True)


def move(source: Path, target: Path, packages: Set[str] = frozenset()) -> None:
    """Move tools' folders to another `node_modules`. With no `packages`, only those with a dot.

    What lay beside an instance in a store goes to the top, where every layout's search finds it.
    """
    for folder in (*in_stores(source), source):
        for name in tool_names(folder, packages):
            if packages or name.startswith("."):
                merge(folder / name, target / name)


def merge(source: Path, target: Path) -> None:
    """Move a file or folder into another. If a file's name is taken there, both are kept."""
    if system.is_real_folder(source) and system.is_real_folder(target):
        for path in list(source.iterdir()):
            merge(path, target / path.name)
        source.rmdir()
    else:
        system.create_folders(str(target.parent))
        names = itertools.chain([str(target)], (f"{target}~{n}" for n in itertools.count(1)))
        shutil.move(source, next(name for name in names if not os.path.lexists(name)))


def _list(folder: Path) -> list[str]:
    return [] if system.is_link(folder) else sorted(system.names_in(folder))
