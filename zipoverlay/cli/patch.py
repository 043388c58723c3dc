"""`patch`."""

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import complete_package, overlay_option
from zipoverlay.commands import patch as command
from zipoverlay.commands.wording import Notice, near


@click.command()
@click.argument("pkg", shell_complete=complete_package)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option("--save", "-s", is_flag=True, help="Also record the patch in package.json.")
@overlay_option
def patch(pkg: str, paths: tuple[str, ...], save: bool, overlay: str | None) -> None:
    """Write a package's changes as a Yarn patch, which needs no zipoverlay.

    The patch goes to .yarn/patches, and its path to stdout. If Yarn could not reproduce one of
    the edits, it fails and writes nothing: name the PATHs to patch. Caches, build output and
    editors' leftovers are left out, unless given as a PATH.

    \b
    Examples:
      zipoverlay patch lodash --save && yarn install
      zipoverlay patch @babel/core lib/config
      zipoverlay patch prisma . .cache
    """
    for each in command.patch(overlay, pkg, paths, save=save, progress=output.progress):
        if isinstance(each, Notice):
            output.show(each)
        else:
            output.result(near(each))
