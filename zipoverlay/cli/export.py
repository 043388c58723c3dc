"""`export`."""

import signal
from collections.abc import Sequence
from types import FrameType

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import overlay_option
from zipoverlay.commands import export as exporting
from zipoverlay.commands.wording import counted, format_size


@click.command()
@click.argument("dest", type=click.Path(readable=False))
@click.option(
    "--workspace", "-w", metavar="NAME", help="Its name or folder.  [default: the current one]"
)
@click.option("--production", is_flag=True, help="Leave out devDependencies.")
@click.option(
    "--package-map", is_flag=True, help="Lay packages out flat, with a map that Node 26 reads."
)
@click.option(
    "--include",
    metavar="GLOB",
    multiple=True,
    help="Include files that would be left out as secrets. May be repeated.",
)
@click.option("--force", is_flag=True, help="Replace DEST if it exists.")
@overlay_option
def export(
    dest: str,
    workspace: str | None,
    production: bool,
    package_map: bool,
    include: tuple[str, ...],
    force: bool,
    overlay: str | None,
) -> None:
    """Write a workspace and its dependencies for plain Node.

    DEST is a folder, a .zip, a .tar.gz, or an .erofs image that Linux mounts. It gets the
    workspace's own files and a node_modules with your changes applied, and no symlinks. The same
    input gives the same archive or image. What looks like a secret stays behind, unless git
    tracks it.

    \b
    Examples:
      zipoverlay export ../app
      zipoverlay export --workspace api --production lambda.zip
      zipoverlay export --package-map app.tar.gz
      zipoverlay export --include .env.production app.erofs
    """
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    options = exporting.ExportOptions(
        workspace=workspace,
        production=production,
        package_map=package_map,
        force=force,
        include=include,
    )
    done = exporting.export(dest, options, overlay=overlay, progress=output.progress)
    _report_secrets(done)
    for path, what in done.left_out:
        output.notice(f"left out {path}: it is {what}")
    for first, second in done.case_collisions:
        output.notice(
            f"{first} and {second} are both in the export, "
            "but most disks of macOS and Windows can hold only one of them"
        )
    _report_copies(done.duplicates)
    output.result(
        f"Exported {done.workspace} and {counted(done.packages, 'package')} to {dest} "
        f"({counted(done.files, 'file')}, {format_size(done.size)})"
    )
    if done.package_map:
        output.result(f"  run it with: node --experimental-package-map={done.package_map} FILE")
    if done.replaced_current_folder:
        output.notice('the current folder was replaced; run `cd "$PWD"` to see the new one')


def _stop(number: int, frame: FrameType | None) -> None:
    """Unwind, so that the unfinished result is deleted."""
    raise SystemExit(128 + number)


def _report_secrets(done: exporting.Exported) -> None:
    if done.secrets:
        output.notice(
            f"left out {counted(len(done.secrets), 'possible secret')} that git does not track; "
            "to export one, pass --include PATH"
        )
    for path, what in done.secrets:
        output.remark(f"  {path}: {what}")
    for glob in done.unused_patterns:
        output.notice(f"--include {glob} matches nothing that would stay behind as a secret")


def _report_copies(duplicates: dict[str, Sequence[str]]) -> None:
    if duplicates:
        output.notice(
            f"version conflicts force second copies of {counted(len(duplicates), 'package')}"
            ", which Node loads separately; --package-map needs none"
        )
    for label, places in duplicates.items():
        output.remark(f"  {label}: {', '.join(places)}")
