"""`doctor`: checking the machine, the project and the overlay."""

from collections import Counter
from itertools import chain

from zipoverlay.commands.checkout import Progress
from zipoverlay.commands.checks import machine, project
from zipoverlay.commands.wording import Failure, Line, Notice, Report, counted
from zipoverlay.errors import ZipOverlayError

_COLOURS = {"fixed": "green", "warning": "yellow", "problem": "red"}


def doctor(overlay: str | None, progress: Progress, *, fix: bool) -> Report:
    counts: Counter[str] = Counter()
    findings = chain(machine.check(), project.check(overlay, progress))
    for level, topic, text, cure, repair in findings:
        if repair and fix:
            try:
                repair()
                level, cure = "fixed", None
            except (ZipOverlayError, OSError) as error:
                yield Notice(f"a repair failed: {error}")
        counts[level] += 1
        counts["repairable"] += bool(repair and not fix)
        yield Line(f"{level:9}{topic}: {text}", _COLOURS.get(level))
        if cure:
            yield Line(f"{'':9}cure: {cure}")

    totals = [counted(counts[each], each) for each in ("problem", "warning") if counts[each]]
    summary = " and ".join(totals) or "No problems"
    if counts["repairable"]:
        summary += f"; `zipoverlay doctor --fix` repairs {counts['repairable']}"
    yield Line("")
    yield Line(summary)
    if counts["problem"]:
        yield Failure("")
