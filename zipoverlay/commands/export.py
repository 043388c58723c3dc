"""`export`: one workspace and its dependencies as a folder, archive or image for plain Node."""

import signal
from functools import partial
from types import FrameType
from typing import Any

from zipoverlay.commands.checkout import Progress, open_checkout
from zipoverlay.commands.notices import edit_notices
from zipoverlay.commands.wording import Line, Notice, Report, counted, format_size
from zipoverlay.errors import warn
from zipoverlay.export.packagemap import MAP
from zipoverlay.export.run import ExportOptions, run_export
from zipoverlay.history.saving import update
from zipoverlay.history.store import open_history


def export(dest: str, overlay: str | None, progress: Progress, **options: Any) -> Report:
    """`options` are those of `ExportOptions`."""
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    with open_checkout(overlay) as checkout:
        with open_history(checkout.root) as history:
            update(history, checkout)  # In memory, if it cannot be written.
            for line in edit_notices(history, checkout):
                warn(line)
        shown = partial(progress, label="Exporting")
        done = run_export(checkout.project, checkout.tree, dest, ExportOptions(**options), shown)

    graph, contents = done.scope.part, done.contents
    if secrets := done.screen.withheld:
        yield Notice(
            f"left out {counted(len(secrets), 'possible secret')} that git does not track; "
            "to export one, pass --include PATH",
            [f"{path}: {what}" for path, what in secrets],
        )
    for glob in done.screen.unused_patterns():
        yield Notice(f"--include {glob} matches nothing that would stay behind as a secret")
    for path, what in contents.left_out:
        yield Notice(f"left out {path}: it is {what}")
    for first, second in done.case_collisions:
        yield Notice(
            f"{first} and {second} are both in the export, "
            "but most disks of macOS and Windows can hold only one of them"
        )
    if duplicates := contents.duplicates:
        yield Notice(
            f"version conflicts force second copies of {counted(len(duplicates), 'package')}"
            ", which Node loads separately; --package-map needs none",
            [f"{label}: {', '.join(places)}" for label, places in duplicates.items()],
        )
    packages = counted(len(graph.packages) - 1, "package")
    sizes = [entry.attributes.size for _, entry in contents.members if entry.is_file]
    yield Line(
        f"Exported {graph.top_level.name} and {packages} to {dest} "
        f"({counted(len(sizes), 'file')}, {format_size(sum(sizes))})"
    )
    if options["package_map"]:
        yield Line(f"  run it with: node --experimental-package-map=node_modules/{MAP} FILE")
    if done.replaced_current_folder:
        yield Notice('the current folder was replaced; run `cd "$PWD"` to see the new one')


def _stop(number: int, frame: FrameType | None) -> None:
    """Unwind, so that the unfinished result is deleted."""
    raise SystemExit(128 + number)
