"""The command behind `scripts/bench`."""

import argparse
import fcntl
import shlex
import signal
import sys
import time
import traceback
from dataclasses import asdict
from pathlib import Path

from bench import chart, machine, report, workspace
from bench.results import Settings
from bench.scenarios import SCENARIOS


def parse():
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measure zipoverlay beside its peers.",
        epilog=f"Scenarios: {', '.join(SCENARIOS)}.",
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=SCENARIOS, metavar="NAME", help="run these scenarios")
    add("--rounds", type=int, default=3, metavar="N", help="turns for each contender (default: 3)")
    add(
        "--zips",
        nargs="+",
        choices=workspace.COMPRESSION,
        help="default: both, or with --only, stored",
    )
    add(
        "--ratarmount",
        action=argparse.BooleanOptionalAction,
        help="one slow round of it in find and tar (default: yes, or with --only, no)",
    )
    add("--out", type=Path, metavar="DIR", help="where results.json, table.md and chart.svg go")
    add("--redraw", type=Path, metavar="JSON", help="measure nothing; report these results again")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def measure(options, out):
    full = not options.only
    zips = options.zips or (workspace.COMPRESSION if full else ["stored"])
    ratarmount = full if options.ratarmount is None else options.ratarmount
    settings = Settings(options.rounds, tuple(dict.fromkeys(zips)), ratarmount)
    about = {
        "command": shlex.join(["scripts/bench", *sys.argv[1:]]),
        "machine": machine.describe(),
        "settings": asdict(settings),
        "failed": [],
    }
    rows, ticks = [], machine.ticks()
    for name in options.only or SCENARIOS:
        start = time.monotonic()
        try:
            rows += list(SCENARIOS[name](settings))
        except Exception:  # One broken scenario must not cost the others their run.
            traceback.print_exc()
            about["failed"].append(name)
        workspace.say(f"{name} took {time.monotonic() - start:.0f} s")
        about["machine"]["stolen"] = machine.stolen_share(ticks)
        save(about, rows, out)
    return about, rows


def save(about, rows, out):
    out.mkdir(parents=True, exist_ok=True)
    (out / "results.json").write_text(report.to_json(about, rows))
    (out / "table.md").write_text(report.markdown(about, rows), encoding="utf-8")
    if drawn := chart.svg(rows):
        (out / "chart.svg").write_text(drawn)
    else:
        (out / "chart.svg").unlink(missing_ok=True)


def main():
    options = parse()
    # As an exception, so that whatever is mounted gets unmounted.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if options.redraw:
        out = options.out or options.redraw.parent
        about, rows = report.from_json(options.redraw.read_text())
        save(about, rows, out)
    else:
        out = options.out or workspace.WORK / ("partial-results" if options.only else "results")
        workspace.WORK.mkdir(parents=True, exist_ok=True)
        with open(workspace.WORK / "lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                sys.exit("bench: another run is using the projects: wait for it to end")
            about, rows = measure(options, out)
    print(report.markdown(about, rows), end="")
    workspace.say(f"saved in {out}")
    return 1 if about["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
