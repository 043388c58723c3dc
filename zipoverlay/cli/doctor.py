"""`doctor`."""

from collections import Counter

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import overlay_option
from zipoverlay.commands import doctor as command
from zipoverlay.commands.wording import counted

_COLOURS = {"fixed": "green", "warning": "yellow", "problem": "red"}
_WIDTH = 9


@click.command()
@click.option("--fix", is_flag=True, help="Make the repairs that lose nothing.")
@overlay_option
def doctor(fix: bool, overlay: str | None) -> None:
    """Check the machine, the project and the overlay.

    Each problem comes with the command that cures it. Exits with 1 if a problem remains; a warning
    does not count. --fix clears dead mounts, adds the ignore rules and deletes temporary files.

    \b
    Examples:
      zipoverlay doctor
      zipoverlay doctor --fix
    """
    counts: Counter[str] = Counter()
    repairable = 0
    for finding in command.doctor(overlay, fix=fix, progress=output.progress):
        level = finding.level
        counts[level] += 1
        repairable += not fix and finding.repair is not None
        output.result(f"{level:{_WIDTH}}{finding.topic}: {finding.text}", _COLOURS.get(level))
        if finding.cure:
            output.result(f"{'':{_WIDTH}}cure: {finding.cure}")

    totals = [counted(counts[each], each) for each in ("problem", "warning") if counts[each]]
    summary = " and ".join(totals) or "No problems"
    if repairable:
        summary += f"; `zipoverlay doctor --fix` repairs {repairable}"
    output.result("")
    output.result(summary)
    if counts["problem"]:
        raise SystemExit(output.FAILED)
