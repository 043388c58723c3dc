"""`gc`."""

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import overlay_option
from zipoverlay.commands.gc import Removal, Skipped, Tidying, collect
from zipoverlay.commands.project import find_overlay, find_project, open_tree
from zipoverlay.commands.wording import counted, format_size, quoted
from zipoverlay.server import client, mounts

_WHY = {
    "orphan": "the project no longer uses it",
    "stale": "its zip has other content now",
    "trash": "from the trash",
    "leftover": "left by an interrupted deletion",
}


@click.command()
@click.option("--dry-run", "-n", is_flag=True, help="Say what would go, and change nothing.")
@click.option("--force", is_flag=True, help="Delete unused changes now, and empty the trash.")
@overlay_option
def gc(dry_run: bool, force: bool, overlay: str | None) -> None:
    """Free the space of changes that no longer matter.

    Changes to packages that the project no longer uses go to a trash folder, and a later `gc`
    deletes them after two weeks. Safe while mounted.

    \b
    Examples:
      zipoverlay gc --dry-run
      zipoverlay gc --force
    """
    project = find_project()
    client.require_uncovered(project, mounts.listed())
    manifest, overlay = project.read_manifest(), find_overlay(project, overlay)
    freed, failed = 0, False
    with open_tree(manifest, overlay, read_only=dry_run) as tree:
        for outcome in collect(tree, manifest, dry_run=dry_run, force=force):
            if isinstance(outcome, Skipped):
                output.notice(f"left {outcome.name} as it is: {outcome.problem}")
                failed = True
            elif isinstance(outcome, Tidying):
                freed += _report_tidying(outcome, dry_run)
            else:
                freed += _report_removal(outcome, overlay, dry_run)
    output.result(f"{'Would free' if dry_run else 'Freed'} {format_size(freed)}")
    if failed:
        raise SystemExit(output.FAILED)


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


def _report_removal(outcome: Removal, overlay: str, dry_run: bool) -> int:
    what = f"{outcome.name} ({format_size(outcome.size)})"
    if not outcome.trashed:
        output.result(f"{'Would delete' if dry_run else 'Deleted'} {what}: {_WHY[outcome.reason]}")
        return outcome.size
    verb = "Would move" if dry_run else "Moved"
    output.result(f"{verb} {what} to the trash for two weeks: {_WHY[outcome.reason]}")
    if outcome.path is not None:
        output.result(f"  to get it back: mv {quoted(outcome.path)} {quoted(overlay)}")
    return 0
