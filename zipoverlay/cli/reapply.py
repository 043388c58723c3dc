"""`reapply`."""

import sys
from collections.abc import Sequence

import click

from zipoverlay import system
from zipoverlay.cli import listing, output
from zipoverlay.cli.options import complete_package, overlay_option
from zipoverlay.commands import reapply as command
from zipoverlay.commands.reapplying.run import Carried, Conflicts, Failure
from zipoverlay.commands.wording import Notice, counted, near
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.notes import FileConflict

_COLOURS = {"merged": "yellow", "added": "green", "deleted": "red", "conflict": "red"}
_MOST_PLAIN_LINES = 40


@click.command()
@click.argument("pkg", required=False, shell_complete=complete_package)
@click.option(
    "--from",
    "old",
    metavar="OLD",
    type=click.Path(readable=False),
    help="The version, zip or patch file that has the changes.",
)
@click.option(
    "--resolved",
    metavar="PATH",
    multiple=True,
    type=click.Path(readable=False),
    help="Keep a file as it is, to resolve a conflict that has no markers.",
)
@click.option("--dry-run", "-n", is_flag=True, help="Show the outcome, and change nothing.")
@overlay_option
def reapply(
    pkg: str | None, old: str | None, resolved: tuple[str, ...], dry_run: bool, overlay: str | None
) -> None:
    """Carry changes over to the version that is installed now.

    It merges as git does, from the overlay or from a patch file that the upgrade left unused. A
    conflict gives exit status 1. The old version's changes stay whole until `gc`.

    \b
    Examples:
      yarn up lodash && zipoverlay reapply
      zipoverlay reapply lodash --dry-run
      zipoverlay reapply lodash@4.17.21 --from 4.17.20
      zipoverlay reapply lodash --from patches/lodash.patch
    """
    if pkg is None and (old or resolved):
        raise click.UsageError(f"Name the package that {'--from' if old else '--resolved'} is for.")
    if old and resolved:
        raise click.UsageError("Pass --from or --resolved, not both.")
    if pkg is not None and resolved:
        for path in command.resolve(overlay, pkg, resolved, dry_run=dry_run):
            output.result(f"{'Would resolve' if dry_run else 'Resolved'} {path}")
        return

    # Only once it is all done: a reader that closes the pipe must not leave the work half done.
    results = list(command.reapply(overlay, pkg, old, dry_run=dry_run, ask=_ask))
    print_results(results, dry_run=dry_run)


def print_results(results: Sequence[command.Result], *, dry_run: bool) -> None:
    """Exits with 1 after a conflict or a failure."""
    shown: set[FileConflict] = set()
    for each in results:
        if isinstance(each, Carried):
            _print_carried(each, dry_run)
            shown.update(each.conflicts)
        elif isinstance(each, Conflicts):
            _print_conflicts(each, shown, dry_run)
        else:
            output.show(Notice(each.text))
    if not results:
        output.notice("there is nothing to carry over")
    if any(isinstance(each, Conflicts | Failure) for each in results):
        raise SystemExit(output.FAILED)


def _ask(question: str, choices: Sequence[Sequence[str]]) -> int:
    commands = [f"zipoverlay {' '.join(map(system.quote, arguments))}" for arguments in choices]
    if not output.is_terminal(sys.stdin):
        raise ZipOverlayError(f"{question} Run {' or '.join(f'`{each}`' for each in commands)}")
    output.notice(question)
    for number, each in enumerate(commands, 1):
        output.remark(f"  {number}. {each}")
    chosen: int = click.prompt("Number", type=click.IntRange(1, len(commands)), err=True)
    return chosen - 1


def _print_carried(carried: Carried, dry_run: bool) -> None:
    verb = "Would carry" if dry_run else "Carried"
    if carried.is_restored and carried.origin == carried.target and not dry_run:
        output.result(f"Restored the changes of {carried.origin}:")
    else:
        output.result(f"{verb} the changes of {carried.origin} over to {carried.target}:")
    kinds = {each.path: listing.CONFLICTS[each.kind] for each in carried.conflicts}
    plain = 0
    for action, path, note in carried.lines:
        note = "; ".join(filter(None, (kinds.get(path), note)))
        plain += not note
        if note or plain <= _MOST_PLAIN_LINES:
            output.result(
                f"  {action:9} {path}{f'  ({note})' if note else ''}", _COLOURS.get(action)
            )
    if plain > _MOST_PLAIN_LINES:
        output.result(f"  and {counted(plain - _MOST_PLAIN_LINES, 'more file')}")
    if any(each.kind != "text" for each in carried.conflicts):
        output.result(f"  Your side is in {near(carried.kept_in)}")


def _print_conflicts(found: Conflicts, shown: set[FileConflict], dry_run: bool) -> None:
    if earlier := [each for each in found.conflicts if each not in shown]:
        output.result(f"Unresolved in {found.label}:")
        for line in listing.conflict_lines(earlier):
            output.result(*line)
    verb = "would have" if dry_run else "has"
    output.notice(f"{found.label} {verb} {counted(len(found.conflicts), 'conflict')}")
    for text in () if dry_run else listing.how_to_resolve(found.label, found.conflicts):
        output.remark(f"  {text}")
