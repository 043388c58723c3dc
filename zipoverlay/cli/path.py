"""`path`."""

import os
import sys

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import complete_package
from zipoverlay.commands import path as command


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
    folder = command.path(spec)
    if output.is_terminal(sys.stdout):
        output.result(folder.path)
    else:
        click.echo(os.fsencode(folder.path))  # `cd` needs the exact bytes.
    if folder.note:
        output.notice(folder.note)
