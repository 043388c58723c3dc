"""`gc`."""

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import overlay_option
from zipoverlay.commands import gc as command
from zipoverlay.commands.copies import DroppedCopy
from zipoverlay.commands.user_cache import PrunedCache
from zipoverlay.commands.wording import Notice, counted, format_size, near
from zipoverlay.vfs import Removal, Skipped, Tidying

_WHY = {
    "orphan": "the project no longer uses it",
    "stale": "its zip has other content now",
    "leftover": "left by an interrupted deletion",
}


@click.command()
@click.option("--dry-run", "-n", is_flag=True, help="Say what would go, and change nothing.")
@click.option("--force", is_flag=True, help="Also empty the history, for good.")
@overlay_option
def gc(dry_run: bool, force: bool, overlay: str | None) -> None:
    """Free the space of changes that no longer matter.

    Changes to packages that the project no longer uses go; `restore` can bring them back for two
    weeks. The files of the copy back end go too, unless they are in use.
    Safe while mounted.

    \b
    Examples:
      zipoverlay gc --dry-run
      zipoverlay gc --force
    """
    freed, failed, has_dropped = 0, False, False
    for outcome in command.gc(overlay, dry_run=dry_run, force=force):
        if isinstance(outcome, Notice):
            output.show(outcome)
        elif isinstance(outcome, Skipped):
            output.notice(f"left {outcome.name} as it is: {outcome.problem}")
            failed = True
        elif isinstance(outcome, DroppedCopy):
            freed += _report_copy(outcome, dry_run)
        elif isinstance(outcome, PrunedCache):
            verb = "Would delete" if dry_run else "Deleted"
            output.result(f"{verb} what was unused for a month in {near(outcome.path)}")
            freed += outcome.size
        elif isinstance(outcome, Tidying):
            freed += _report_tidying(outcome, dry_run)
        else:
            freed += _report_removal(outcome, dry_run)
            has_dropped |= outcome.reason != "leftover"
    if has_dropped and not force:
        output.result("Edits stay in the history for two weeks: see `zipoverlay restore --list`")
    output.result(f"{'Would free' if dry_run else 'Freed'} {format_size(freed)}")
    if failed:
        raise SystemExit(output.FAILED)


def _report_copy(outcome: DroppedCopy, dry_run: bool) -> int:
    what = f"the copy in {near(outcome.path)}"
    if outcome.size is None:
        output.result(f"Kept {what}: it is in use")
        return 0
    verb, size = "Would delete" if dry_run else "Deleted", format_size(outcome.size)
    output.result(f"{verb} {what} ({size}): the next run makes it again")
    return outcome.size


def _report_tidying(outcome: Tidying, dry_run: bool) -> int:
    tidied = outcome.tidied
    parts = (
        (tidied.copies, "unchanged copy", "unchanged copies"),
        (tidied.tombstones, "needless tombstone", None),
        (tidied.temporaries, "temporary file", None),
    )
    what = ", ".join(counted(*part) for part in parts if part[0])
    verb = "Would remove" if dry_run else "Removed"
    output.result(f"{verb} {what} from {outcome.name} ({format_size(tidied.size)})")
    return tidied.size


def _report_removal(outcome: Removal, dry_run: bool) -> int:
    what = f"{outcome.name} from the overlay ({format_size(outcome.size)})"
    output.result(f"{'Would delete' if dry_run else 'Deleted'} {what}: {_WHY[outcome.reason]}")
    return outcome.size
