"""`path`: where a package's files are."""

import os
from contextlib import closing

from zipoverlay.commands.project import find_project, is_shown, settled_manifest
from zipoverlay.errors import warn
from zipoverlay.layouts.entries import Folder
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.packages.lookup import NotZipped, Packages
from zipoverlay.project import links
from zipoverlay.vfs import Tree
from zipoverlay.yarn.manifest import PACKAGES, package_folder
from zipoverlay.yarn.project import Project, real_path
from zipoverlay.yarn.tree import read_tree


def path(spec: str) -> str:
    """Warns if the folder is not in the view, or is not there at the moment."""
    project = find_project()
    catalog = ProjectCatalog(settled_manifest(project))
    with closing(Tree(catalog, str(project.overlay), read_only=True)) as tree:
        try:
            package = Packages(tree).find_zipped(spec)
        except NotZipped as error:
            warn(str(error))
            return error.location
    if not is_shown(project):
        warn("that folder exists only while the project is mounted: `zipoverlay mount`")
    inside = os.fsdecode(package_folder(package.archive)), os.fsdecode(package.folder)
    return _in_tree(project, package.archive) or str(project.view.joinpath(PACKAGES, *inside))


def _in_tree(project: Project, archive: bytes) -> str | None:
    """A package's folder in `node_modules`: the highest of those that the current folder sees."""
    if project.has_tree:
        places = read_tree(project.read_manifest()).places
        found = [path for path in places if places[path].archive == archive]
    elif layout := links.recorded_layout(project):
        from zipoverlay.project.lent import lend

        shown = lend(project.read_manifest(), layout).packages.entries
        backings = ((path, x.backing or b"") for path, x in shown.items() if isinstance(x, Folder))
        found = [os.fsdecode(path) for path, each in backings if each.startswith(archive + b"/")]
    else:
        return None

    def distance(path: str) -> tuple[bool, int]:
        workspace = project.root / f"/{path}".partition("/node_modules/")[0].lstrip("/")
        return not real_path(".").is_relative_to(workspace), path.count("node_modules/")

    return os.path.normpath(project.root / min(found, key=distance)) if found else None
