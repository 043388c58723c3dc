"""The command behind `scripts/bench`."""

import argparse
import fcntl
import shlex
import signal
import sys
import time
import traceback
from dataclasses import replace
from pathlib import Path

from bench import chart, machine, report, workspace
from bench.results import Settings
from bench.scenarios import CHECKOUTS, SCENARIOS


def parse():
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measure zipoverlay beside its peers.",
        epilog=f"Scenarios: {', '.join(SCENARIOS)}.",
    )
    add = parser.add_argument
    add(
        "--only",
        nargs="+",
        choices=[*SCENARIOS, "checkouts"],
        metavar="NAME",
        help=f"run these scenarios; checkouts stands for {', '.join(CHECKOUTS)}",
    )
    add("--rounds", type=int, metavar="N", help="turns for each contender (default: 1 to 5)")
    add(
        "--zips",
        nargs="+",
        choices=workspace.COMPRESSION,
        default=["stored"],
        help="default: stored",
    )
    add("--ratarmount", action="store_true", help="one slow round of it in find and tar")
    add("--write", action="store_true", help="update the measured rows in the docs")
    add("--out", type=Path, metavar="DIR", help="where results.json, table.md and chart.svg go")
    add("--redraw", type=Path, metavar="JSON", help="measure nothing; report these results again")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.only:
        groups = [CHECKOUTS if name == "checkouts" else [name] for name in options.only]
        options.only = [name for group in groups for name in group]
    return options


def measure(options, out):
    zips = tuple(dict.fromkeys(options.zips))
    about = {
        "command": shlex.join(["scripts/bench", *sys.argv[1:]]),
        "machine": machine.describe(),
        "failed": [],
    }
    rows, ticks = [], machine.ticks()
    for name in options.only or [name for name, each in SCENARIOS.items() if each.table]:
        start, (run, table, rounds) = time.monotonic(), SCENARIOS[name]
        settings = Settings(options.rounds or rounds, zips, options.ratarmount)
        try:
            rows += [replace(r, table=table or name, rounds=settings.rounds) for r in run(settings)]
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


def write_docs(about, rows):
    docs = workspace.BENCH.parent / "docs/internals"
    page = docs / "performance.md"
    page.write_text(report.updated(page.read_text("utf-8"), about, rows), "utf-8")
    if drawn := chart.svg(rows):
        (docs / "chart.svg").write_text(drawn)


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
    if options.write:
        write_docs(about, rows)
    return 1 if about["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
