"""`status`."""

from __future__ import annotations

import json
import os

import click

from zipoverlay.cli import listing, output
from zipoverlay.cli.options import overlay_option
from zipoverlay.commands import status as command
from zipoverlay.commands.status import UNFETCHED, Status
from zipoverlay.commands.wording import counted, format_size, near
from zipoverlay.packages.changes import PackageChanges


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every file.")
@click.option("--exit-code", is_flag=True, help="Exit with 1 if there are changes.")
@click.option("--verbose", "-v", is_flag=True, help="List every file, and fold no tree.")
@overlay_option
def status(as_json: bool, exit_code: bool, verbose: bool, overlay: str | None) -> None:
    """Show the mount, the archives present and the changed packages.

    Also shows changes that no longer apply, because a package was upgraded or its zip replaced.

    \b
    Examples:
      zipoverlay status
      zipoverlay status --exit-code
      zipoverlay status --json | jq -r '.packages[].label'
    """
    state = command.status(overlay, output.progress)
    if as_json:
        click.echo(json.dumps(state.as_json(), indent=2))
    else:
        output.result(_mount_line(state))
        output.result(_archives_line(state))
        output.result(f"Back end: {state.backend.name}, because {state.backend.reason}")
        _print(state.packages, fold=not verbose)
        _print_tool_folders(state)
    if exit_code and state.packages:
        raise SystemExit(output.FAILED)


def _mount_line(state: Status) -> str:
    if not state.mounted and state.enabled:
        return "Not mounted: the next Yarn command mounts, since the project is enabled"
    if not state.mounted:
        return "Not mounted: Yarn and Node see the zips without any change"
    server, line = state.server, f"Mounted at {near(state.view)}"
    if server is None and state.backend.name == "copy":
        return f"Installed as real files in {near(state.view)}"
    if server is None:
        return f"{line}, by another user or in another container"
    if server.read_only:
        line += ", read-only"
    if server.runs and not server.kept:
        line += f", for {counted(server.runs, 'running command')}"
    if server.overlay != os.path.join(state.project, ".yarn", "overlay"):
        line += f", with the overlay {near(server.overlay)}"
    return line


def _archives_line(state: Status) -> str:
    line = f"Archives: {state.archives.present:,} of {state.archives.total:,} present"
    remote = state.server and state.server.remote
    return f"{line}, fetched on first use from {remote}" if remote else line


def _print_tool_folders(state: Status) -> None:
    if state.tool_folders:
        output.result("")
        output.result("Tools' own folders, which `zipoverlay reset FOLDER` deletes:")
    for folder in state.tool_folders:
        output.result(f"  {folder.path} ({format_size(folder.size)})")


def _print(packages: list[PackageChanges], *, fold: bool) -> None:
    if not packages:
        output.result("No changes")
    unapplied = [each for each in packages if not each.applies and each.explanation != UNFETCHED]
    for package in sorted(packages, key=unapplied.__contains__):
        output.result("")
        if unapplied and package is unapplied[0]:
            output.result("Changes that no longer apply:", "red")
        output.result(listing.heading(package))
        if package.explanation == UNFETCHED:
            output.result(f"  {UNFETCHED}")
        elif not package.applies:
            output.result(f"  why: {package.explanation}")
            output.result(f"  kept in {near(package.location)}")
        elif package.unplugged:
            output.result(f"  unplugged in {near(package.path)}")
        conflicted = {each.path for each in package.conflicts}
        files = [file for file in package.files if file.path not in conflicted]
        for line in (*listing.conflict_lines(package.conflicts), *listing.lines(files, fold=fold)):
            output.result(*line)
        for text in listing.how_to_resolve(package.label, package.conflicts) if conflicted else ():
            output.result(f"  {text}")
    if any(package.reason not in ("missing", "unreadable") for package in unapplied):
        output.result("")
        output.result(
            "`zipoverlay reapply` carries them over to the installed versions, and "
            "`zipoverlay reset PKG` drops them."
        )
