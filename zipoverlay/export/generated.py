"""What tools have generated in the project's `node_modules`, gathered for the export's only one."""

from pathlib import Path

from zipoverlay import system
from zipoverlay.layouts.instances import flat
from zipoverlay.layouts.places import workspace_paths
from zipoverlay.layouts.tool_folders import in_stores, package_names, tool_names
from zipoverlay.migrations.layouts import tools_layer
from zipoverlay.view import Entry, View
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.tree import read_tree

_CACHES = frozenset({".cache", ".vite", ".vite-temp", ".vitest", ".tmp", ".temp", ".turbo"})


def gather_generated(project: Project, view: View, whole: Graph, part: Graph) -> dict[str, Entry]:
    """By the name that loads each, such as `.prisma` or `@types/made`.

    A generator writes beside its own package, which may lie in a store or in the tree of a
    workspace around the exported one. If two have one name, the nearer to that workspace wins.
    """
    overlay = view.tree.overlay
    trees = [
        folder
        for path in workspace_paths(whole)
        if path == "." or Path(part.top_level.location).is_relative_to(project.root / path)
        for folder in (tools_layer(overlay, path), project.root / path / "node_modules")
    ]
    instances, packages = _instance_folders(project, part), package_names(whole)
    stored = [each for tree in trees for each in in_stores(tree) if each.parent.name in instances]
    return {
        name: view.real(system.encode_path(folder / name))
        for folder in (*stored, *trees)
        for name in tool_names(folder, packages)
        if name not in _CACHES
        # Under Plug'n'Play, a plain name in a real folder is what some installer has left.
        if name[0] in ".@" or project.has_tree or folder.is_relative_to(overlay)
    }


def _instance_folders(project: Project, part: Graph) -> set[str]:
    """The names that the exported packages may have in a store."""
    names = set(flat(part).values())
    if project.has_tree:
        wanted = {locator.physical for locator in part.packages}
        places = read_tree(project.read_manifest()).places
        paths = [path for path, placed in places.items() if placed.locator in wanted]
        paths += [each.location for each in part.packages.values() if each.archive is None]
        names |= {path.rpartition("/.store/")[2].partition("/")[0] for path in paths}
    return names
