"""`path`."""

import os
import sys

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import complete_package
from zipoverlay.commands.project import open_project
from zipoverlay.packages.lookup import NotZipped, find_package
from zipoverlay.server import mounts
from zipoverlay.yarn.manifest import PACKAGES, package_folder


@click.command()
@click.argument("spec", metavar="PKG", shell_complete=complete_package)
def path(spec: str) -> None:
    """Print a package's folder in the view.

    The folder exists while the project is mounted. A workspace or an unplugged package is an
    ordinary folder, and this prints that.

    \b
    Examples:
      cd "$(zipoverlay path lodash)"
      code "$(zipoverlay path @babel/core)/lib/index.js"
    """
    with open_project(None) as (project, tree):
        try:
            package = find_package(tree, spec)
        except NotZipped as error:
            output.notice(str(error))
            _print(error.location)
            return
    inside = os.fsdecode(package_folder(package.archive)), os.fsdecode(package.folder)
    _print(str(project.view.joinpath(PACKAGES, *inside)))
    if mounts.at(str(project.view)) is None:
        output.notice("that folder exists only while the project is mounted: `zipoverlay mount`")


def _print(folder: str) -> None:
    if output.is_terminal(sys.stdout):
        output.result(folder)
    else:
        click.echo(os.fsencode(folder))  # `cd` needs the very bytes.
