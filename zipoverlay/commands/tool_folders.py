"""Tools' own folders in `node_modules`, such as `.vite`, for `status` and `reset`."""

import os
import posixpath
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from zipoverlay import system
from zipoverlay.layouts.tool_folders import in_stores, survey, tool_names, tools_layer
from zipoverlay.yarn.project import Project, real_path


@dataclass(frozen=True)
class ToolFolder:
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
    found, (workspaces, packages) = [], survey(project)
    for workspace in workspaces:
        layer = tools_layer(overlay, workspace)
        for top in (layer, Path(os.path.normpath(project.root / workspace / "node_modules"))):
            for place in (f / n for f in (top, *in_stores(top)) for n in tool_names(f, packages)):
                # What has no dot may be a package that someone has put there.
                if top == layer or place.name.startswith("."):
                    inside = place.relative_to(top).as_posix()
                    path = posixpath.normpath(f"{workspace}/node_modules/{inside}")
                    found.append(ToolFolder(path, str(place), _size(str(place)), top == layer))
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


def _size(path: str) -> int:
    """Tools may be writing meanwhile."""
    files = [os.path.join(top, name) for top, _, names in system.walk(path) for name in names]
    total = 0
    for file in files if os.path.isdir(path) else [path]:
        with suppress(OSError):
            total += os.lstat(file).st_size
    return total
