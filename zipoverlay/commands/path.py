"""`path`: where a package's files are."""

import os
from typing import NamedTuple

from zipoverlay.commands.project import open_project
from zipoverlay.packages.lookup import NotZipped, find_package
from zipoverlay.server import client
from zipoverlay.yarn.manifest import PACKAGES, package_folder


class Folder(NamedTuple):
    path: str
    note: str | None = None
    """Why the folder is not in the view, or is not there at the moment."""


def path(spec: str) -> Folder:
    with open_project(None) as (project, tree):
        try:
            package = find_package(tree, spec)
        except NotZipped as error:
            return Folder(error.location, str(error))
    inside = os.fsdecode(package_folder(package.archive)), os.fsdecode(package.folder)
    folder = str(project.view.joinpath(PACKAGES, *inside))
    if client.is_in_use(project):
        return Folder(folder)
    return Folder(
        folder, "that folder exists only while the project is mounted: `zipoverlay mount`"
    )
