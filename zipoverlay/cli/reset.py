"""`reset`."""

import sys
from collections.abc import Callable

import click

from zipoverlay.cli import listing, output
from zipoverlay.cli.options import complete_package, overlay_option
from zipoverlay.commands.reset import Drop, ResetPlan, plan_reset


@click.command()
@click.option("--all", "everything", is_flag=True, help="Drop the changes to every package.")
@click.option("--dry-run", "-n", is_flag=True, help="Say what would go, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask, even on a terminal.")
@overlay_option
@click.argument("spec", metavar="[PKG]", required=False, shell_complete=complete_package)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
def reset(
    spec: str | None,
    paths: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    yes: bool,
    overlay: str | None,
) -> None:
    """Drop changes, and go back to the zip's content.

    A PATH is relative to the package, or leads into it through the view or the cache. A live mount
    shows the result at once. On a terminal it asks first. `restore` brings the edits back.

    \b
    Examples:
      zipoverlay reset lodash
      zipoverlay reset lodash@4.17.21 fp/map.js .cache
      zipoverlay reset --all --yes
    """
    if everything == (spec is not None):
        raise click.UsageError(f"Name a package, or pass --all{', not both' if spec else ''}.")
    with plan_reset(overlay, spec, paths, dry_run=dry_run, progress=output.progress) as plan:
        for notice in plan.notices:
            output.show(notice)
        if not plan.drops:
            output.notice("there is nothing to reset")
        elif dry_run:
            _list(plan.drops, "Would drop", output.result)
        else:
            _carry_out(plan, ask=not yes and output.is_terminal(sys.stdin))


def _carry_out(plan: ResetPlan, *, ask: bool) -> None:
    if ask:
        _list(plan.drops, "About to drop", lambda text, colour: output.remark(text))
        if not click.confirm("Drop these changes?", err=True):
            output.notice("nothing was dropped")
            raise SystemExit(output.FAILED)
    done, problems = plan.carry_out(output.progress)
    # Only now: a reader that closes the pipe must not leave the work half done.
    _list(done, "Dropped", output.result, files=not ask)
    for problem in problems:
        output.show(problem)
    if len(done) < len(plan.drops):
        raise SystemExit(output.FAILED)


def _list(
    drops: list[Drop], verb: str, show: Callable[[str, str | None], None], *, files: bool = True
) -> None:
    for changes in (drop.changes for drop in drops):
        show(f"{verb} from {listing.heading(changes)}", None)
        if files and not changes.applies:
            show(f"  not applied: {changes.explanation}", None)
        lines = *listing.conflict_lines(changes.conflicts), *listing.lines(changes.files)
        for line in lines if files else ():
            show(*line)
