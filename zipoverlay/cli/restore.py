"""`restore`."""

import time

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import complete_package, overlay_option
from zipoverlay.cli.reapply import print_results
from zipoverlay.commands import restore as command
from zipoverlay.commands.wording import counted

_FATES = {
    "superseded": "edited since",
    "reset": "dropped by reset",
    "gc": "dropped by gc",
    "lost": "deleted",
    "restored": "restored",
}


@click.command()
@click.argument("pkg", required=False, shell_complete=complete_package)
@click.option("--list", "-l", "listed", is_flag=True, help="List the earlier states.")
@click.option(
    "--from", "number", metavar="N", type=click.IntRange(1), help="Take state N of that list."
)
@overlay_option
def restore(pkg: str | None, listed: bool, number: int | None, overlay: str | None) -> None:
    """Bring back the edits that were dropped last.

    It undoes `reset`, `gc`, `git clean` and the like, for two weeks. The edits are merged with
    the installed version and with newer edits, as by `reapply`. A conflict gives exit status 1.

    \b
    Examples:
      zipoverlay restore
      zipoverlay restore lodash --list
      zipoverlay restore --from 12
    """
    if listed and number:
        raise click.UsageError("Pass --list or --from, not both.")
    if not listed:
        print_results(list(command.restore(overlay, pkg, number)), dry_run=False)
        return
    states = command.list_states(overlay, pkg)
    for state in states:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(state.time))
        what = f"{state.label}, {counted(state.files, 'file')}"
        output.result(f"{state.number:4}  {when}  {_FATES[state.fate]:16}  {what}")
    if not states:
        output.notice("the history has no earlier states")
