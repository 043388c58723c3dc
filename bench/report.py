"""Results as JSON and as Markdown."""

import json
import re
from dataclasses import asdict

from bench.results import OURS, YARN, Row, Target

_WORDS = ("Work", "Beside it", "Target")
_SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "\N{MICRO SIGN}s"), (1e-9, "ns")],
    "B": [(1e6, "MB"), (1e3, "kB"), (1, "B")],
}


def to_json(about, rows):
    def saved(row):
        targets = [
            {**asdict(t), "figure": row.figure(t), "holds": row.holds(t)} for t in row.targets
        ]
        return {**asdict(row), "medians": row.medians, "targets": targets}

    return json.dumps({**about, "rows": [saved(row) for row in rows]}, indent=1) + "\n"


def from_json(text):
    about, rows = json.loads(text), []
    for row in about.pop("rows"):
        del row["medians"]
        targets = [Target(t["limit"], t["peer"], t["subject"]) for t in row.pop("targets")]
        rows.append(Row(**row, targets=targets))
    return about, rows


def quantity(value, unit):
    scale, name = next((s for s in _SCALES[unit] if abs(value) >= s[0]), _SCALES[unit][-1])
    scaled = value / scale
    return f"{scaled:.{(abs(scaled) < 100) + (abs(scaled) < 10)}f} {name}"


def markdown(about, rows):
    verdicts = [row.holds(target) for row in rows for target in row.targets]
    lines = [*_machine(about), f"{sum(verdicts)} of {len(verdicts)} targets hold."]
    for name, table in _tables(rows).items():
        lines += ["", f"## {name}", "", *table]
    if asked := [row for row in rows if row.requests]:
        lines += ["", "| Work | Requests | By opcode |", "|---|--:|---|"]
        for row in asked:
            counts = ", ".join(f"{name} {count:,}" for name, count in row.requests.items())
            lines.append(f"| {row.work} | {sum(row.requests.values()):,} | {counts} |")
    if about["failed"]:
        lines += ["", f"**Failed, and so not measured:** {', '.join(about['failed'])}."]
    return "\n".join(lines) + "\n"


def updated(page, about, rows):
    """`page` with new rows between each `<!-- NAME -->` and `<!-- end -->`. Other rows stay."""
    tables = _tables(rows)

    def fill(found):
        name, lines = found[1], found[2].splitlines()
        if name == "machine":
            lines = _machine(about)
        elif name in tables:
            lines = {line.split(" | ")[0]: line for line in [*lines, *tables[name]]}.values()
        return "\n".join([f"<!-- {name} -->", *lines, "<!-- end -->"])

    return re.sub(r"<!-- ([\w-]+) -->\n(.*?)<!-- end -->", fill, page, flags=re.DOTALL)


def _machine(about):
    machine = about["machine"]
    return [
        f"Measured on {', '.join(machine['hardware'])}.",
        f"{', '.join(machine['software'])}.",
        f"A hypervisor withheld {machine['stolen']:.0%} of the time that the cores wanted.",
    ]


def _tables(rows):
    tables = {}
    for row in rows:
        heading, cells = _shares(row) if row.table == "node" else _beside(row)
        rule = _line("---" if title in _WORDS else "--:" for title in heading)
        tables.setdefault(row.table, [_line(heading), rule]).append(_line(cells))
    return tables


def _shares(row):
    """Each contender as a share of stock Yarn's time, with its target in brackets."""
    medians, targets = row.medians, {target.subject: target for target in row.targets}
    stock, cells = medians.pop(YARN), []
    for name, seconds in medians.items():
        cell = f"{seconds / stock:.2f}"
        if target := targets.get(name):
            cell = f"{_marked(cell, row.holds(target))} ({target.limit:g})"
        cells.append(cell)
    heading = ["Work", YARN, *medians, "Rounds"]
    return heading, [row.work, quantity(stock, row.unit), *cells, str(row.rounds)]


def _beside(row):
    (subject, ours), *peers = row.medians.items()
    targets, results = [], []
    for target in row.targets:
        if target.peer is None:
            targets.append(f"\u2264 {quantity(target.limit, row.unit)}")
            result = quantity(row.figure(target), row.unit)
        else:
            targets.append(f"\u2264 {target.limit:g} of {target.peer}")
            result = f"{row.figure(target):.2f}"
        results.append(_marked(result, row.holds(target)))
    return ["Work", OURS, "Beside it", "Target", "Result", "Rounds"], [
        row.work if subject == OURS else f"{row.work}, {subject}",
        quantity(ours, row.unit),
        ", ".join(f"{name} {quantity(value, row.unit)}" for name, value in peers),
        "; ".join(targets),
        "; ".join(results),
        str(row.rounds),
    ]


def _marked(result, holds):
    return result if holds else f"**{result}**"


def _line(cells):
    return f"| {' | '.join(cells)} |"
