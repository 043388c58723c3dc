"""`export`: one workspace and its dependencies as a folder, archive or image for plain Node."""

import signal
from functools import partial
from types import FrameType
from typing import Any

from zipoverlay.commands.checkout import Progress, open_checkout
from zipoverlay.commands.notices import edit_notices
from zipoverlay.commands.wording import Line, Notice, Report, counted, format_size
from zipoverlay.errors import warn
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

    if done.secrets:
        yield Notice(
            f"left out {counted(len(done.secrets), 'possible secret')} that git does not track; "
            "to export one, pass --include PATH",
            [f"{path}: {what}" for path, what in done.secrets],
        )
    for glob in done.unused_patterns:
        yield Notice(f"--include {glob} matches nothing that would stay behind as a secret")
    for path, what in done.left_out:
        yield Notice(f"left out {path}: it is {what}")
    for first, second in done.case_collisions:
        yield Notice(
            f"{first} and {second} are both in the export, "
            "but most disks of macOS and Windows can hold only one of them"
        )
    if done.duplicates:
        yield Notice(
            f"version conflicts force second copies of {counted(len(done.duplicates), 'package')}"
            ", which Node loads separately; --package-map needs none",
            [f"{label}: {', '.join(places)}" for label, places in done.duplicates.items()],
        )
    yield Line(
        f"Exported {done.workspace} and {counted(done.packages, 'package')} to {dest} "
        f"({counted(done.files, 'file')}, {format_size(done.size)})"
    )
    if done.package_map:
        yield Line(f"  run it with: node --experimental-package-map={done.package_map} FILE")
    if done.replaced_current_folder:
        yield Notice('the current folder was replaced; run `cd "$PWD"` to see the new one')


def _stop(number: int, frame: FrameType | None) -> None:
    """Unwind, so that the unfinished result is deleted."""
    raise SystemExit(128 + number)
