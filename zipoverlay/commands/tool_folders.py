"""Tools' own folders in `node_modules`, such as `.vite`, for `status`, `reset` and `gc`.

They are real folders. The layouts of 0.1.0 and 0.2.0 kept some in a layer of the overlay that has
no zip, where they stay until the project next has a `node_modules`.
"""

from __future__ import annotations

import os
import posixpath
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from zipoverlay import system, vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.entries import STORE, TOOLS_LAYER
from zipoverlay.layouts.places import tools_layer, workspace_paths
from zipoverlay.layouts.tool_folders import top_names
from zipoverlay.vfs import Tree
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.lockfile import read_lockfile
from zipoverlay.yarn.project import Project, real_path


@dataclass(frozen=True)
class ToolFolder:
    path: str
    """Where tools see it, from the project's root, such as `packages/app/node_modules/.vite`."""
    location: str
    """Where it is stored."""
    size: int
    in_overlay: bool


def list_tool_folders(project: Project, overlay: str) -> list[ToolFolder]:
    found = []
    for workspace in _workspaces(project) or ["."]:
        real = os.path.normpath(project.root / workspace / "node_modules")
        layer = os.path.join(overlay, os.fsdecode(tools_layer(workspace)))
        stored = [(layer, name) for name in (*top_names(layer), *_beside_instances(layer))]
        if not system.is_link(real):
            # What has no dot may be a package that another package manager installed.
            stored += [(real, name) for name in top_names(real) if name.startswith(".")]
            stored += [(real, name) for name in _beside_instances(real)]
        for folder, name in stored:
            if not system.is_link(location := os.path.join(folder, name)):
                path = posixpath.normpath(f"{workspace}/node_modules/{Path(name).as_posix()}")
                found.append(ToolFolder(path, location, _size(location), folder == layer))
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


def drop(tree: Tree, folder: ToolFolder) -> None:
    if folder.in_overlay:
        layer, *inside = Path(folder.location).relative_to(tree.overlay).parts
        vfs.reset_paths(tree, os.fsencode(layer), [os.fsencode("/".join(inside))])
    elif os.path.isdir(folder.location):
        system.remove_tree(folder.location)
    else:
        system.remove_file(folder.location)


def unused_layers(project: Project, overlay: str) -> list[bytes]:
    """The tools' layers of workspaces that the project no longer has."""
    workspaces = _workspaces(project)
    if workspaces is None or not os.path.isdir(overlay):
        return []
    try:  # A focused install leaves workspaces out of the manifest.
        references = [e.resolution.reference for e in read_lockfile(project.root / "yarn.lock")]
    except ZipOverlayError:
        return []
    locked = [
        each.removeprefix("workspace:") for each in references if each.startswith("workspace:")
    ]
    if not set(workspaces) <= set(locked):
        return []
    used = set(map(tools_layer, locked))
    names = os.listdir(os.fsencode(overlay))
    return [name for name in names if name.startswith(TOOLS_LAYER + b"-") and name not in used]


def _workspaces(project: Project) -> list[str] | None:
    try:
        return list(workspace_paths(read_graph(project.read_manifest())))
    except ZipOverlayError:
        return None


def _beside_instances(layer: str) -> list[str]:
    return [
        os.path.join(folder.relative_to(layer), name)
        for folder in sorted(Path(layer, STORE).glob("*/node_modules"))
        for name in top_names(str(folder))
        if name.startswith(".")
    ]


def _size(path: str) -> int:
    """Tools may be writing meanwhile."""
    files = [os.path.join(top, name) for top, _, names in system.walk(path) for name in names]
    total = 0
    for file in files if os.path.isdir(path) else [path]:
        with suppress(OSError):
            total += os.lstat(file).st_size
    return total
