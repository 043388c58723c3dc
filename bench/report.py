"""Results as JSON and as Markdown."""

import json
from dataclasses import asdict

from bench.results import Row, Target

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
        targets = [Target(each["limit"], each["peer"]) for each in row["targets"]]
        rows.append(Row(row["work"], row["samples"], targets, row["unit"], row["requests"]))
    return about, rows


def quantity(value, unit):
    scale, name = next((s for s in _SCALES[unit] if abs(value) >= s[0]), _SCALES[unit][-1])
    scaled = value / scale
    return f"{scaled:.{(abs(scaled) < 100) + (abs(scaled) < 10)}f} {name}"


def markdown(about, rows):
    machine, rounds = about["machine"], about["settings"]["rounds"]
    verdicts = [row.holds(target) for row in rows for target in row.targets]
    lines = [
        f"Measured with `{about['command']}` on {', '.join(machine['hardware'])}.",
        f"{', '.join(machine['software'])}.",
        f"A hypervisor withheld {machine['stolen']:.0%} of the time that the cores wanted.",
        f"Medians of {rounds} round{'s' * (rounds != 1)}"
        f"{' (ratarmount: one)' * about['settings']['ratarmount']}. "
        f"{sum(verdicts)} of {len(verdicts)} targets hold.",
        "",
        "| Work | zipoverlay | Beside it | Target | Result |",
        "|---|--:|---|---|---|",
        *map(_line, rows),
    ]
    if asked := [row for row in rows if row.requests]:
        lines += ["", "| Work | Requests | By opcode |", "|---|--:|---|"]
        for row in asked:
            counts = ", ".join(f"{name} {count:,}" for name, count in row.requests.items())
            lines.append(f"| {row.work} | {sum(row.requests.values()):,} | {counts} |")
    if about["failed"]:
        lines += ["", f"**Failed, and so not measured:** {', '.join(about['failed'])}."]
    return "\n".join(lines) + "\n"


def _line(row):
    (subject, ours), *peers = row.medians.items()
    targets, results = [], []
    for target in row.targets:
        verdict = "holds" if row.holds(target) else "**misses**"
        if target.peer is None:
            targets.append(f"\u2264 {quantity(target.limit, row.unit)}")
            results.append(verdict)
        else:
            targets.append(f"\u2264 {target.limit:g} of {target.peer}")
            results.append(f"{row.figure(target):.2f}, {verdict}")
    cells = [
        row.work if subject == "zipoverlay" else f"{row.work}, {subject}",
        quantity(ours, row.unit),
        ", ".join(f"{name} {quantity(value, row.unit)}" for name, value in peers),
        "; ".join(targets),
        "; ".join(results),
    ]
    return f"| {' | '.join(cells)} |"
