"""`doctor`: checking the machine, the project and the overlay."""

from collections.abc import Iterator
from itertools import chain

from zipoverlay.commands.checks import Finding, machine, project
from zipoverlay.commands.project import Progress, no_progress
from zipoverlay.errors import ZipOverlayError, warn


def doctor(
    overlay: str | None, *, fix: bool, progress: Progress = no_progress
) -> Iterator[Finding]:
    """With `fix`, a finding that could be repaired comes with the level `fixed`."""
    for finding in chain(machine.check(), project.check(overlay, progress)):
        if fix and finding.repair is not None:
            try:
                finding.repair()
                finding = finding._replace(level="fixed", cure=None)
            except (ZipOverlayError, OSError) as error:
                warn(f"a repair failed: {error}")
        yield finding
