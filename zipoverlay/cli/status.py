"""`status`."""

from __future__ import annotations

import json
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from zipoverlay.cli import context, listing, output
from zipoverlay.library.changes import PackageChanges, list_changes
from zipoverlay.server import client, mounts
from zipoverlay.yarn.project import Project

_SCHEMA = 1


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every file.")
@click.option("--exit-code", is_flag=True, help="Exit with 1 if there are changes.")
@click.option("--verbose", "-v", is_flag=True, help="List every file, and fold no tree.")
@context.overlay_option
def status(as_json: bool, exit_code: bool, verbose: bool, overlay: str | None) -> None:
    """Show the mount and the changed packages.

    Also shows changes that no longer apply, because a package was upgraded or its zip replaced.

    \b
    Examples:
      zipoverlay status
      zipoverlay status --exit-code
      zipoverlay status --json | jq -r '.packages[].label'
    """
    with context.open_project(overlay) as (project, tree):
        packages = list_changes(tree, partial(output.progress, label="Comparing"))
        state = _state(project, tree.store.root)
    if as_json:
        click.echo(json.dumps({**state, "packages": list(map(_as_json, packages))}, indent=2))
    else:
        output.result(_mount_line(state))
        _print(packages, fold=not verbose)
    if exit_code and packages:
        raise SystemExit(output.FAILED)


def _state(project: Project, overlay: str) -> dict[str, Any]:
    view = str(project.view)
    server = client.describe(view)
    return {
        "schema": _SCHEMA,
        "project": str(project.root),
        "overlay": overlay,
        "view": view,
        "mounted": mounts.at(view) is not None,
        "server": server
        and {
            "pid": server["pid"],
            "overlay": server["options"]["overlay"],
            "read_only": server["options"]["read_only"],
            "kept": server["kept"],
            "runs": server["runs"],
        },
    }


def _as_json(package: PackageChanges) -> dict[str, Any]:
    fields = asdict(package)
    files = fields.pop("files")
    return {**fields, "applies": package.applies, "size": package.size, "files": files}


def _mount_line(state: dict[str, Any]) -> str:
    if not state["mounted"]:
        return "Not mounted: Yarn and Node see the zips without any change"
    server, line = state["server"], f"Mounted at {output.near(state['view'])}"
    if server is None:
        return f"{line}, by another user"
    if server["read_only"]:
        line += ", read-only"
    if not server["kept"]:
        line += f", for {output.counted(server['runs'], 'running command')}"
    if server["overlay"] != f"{state['project']}/.yarn/overlay":
        line += f", with the overlay {output.near(server['overlay'])}"
    return line


def _print(packages: list[PackageChanges], *, fold: bool) -> None:
    if not packages:
        output.result("No changes")
    unapplied = [package for package in packages if not package.applies]
    for package in packages:
        output.result("")
        if unapplied and package is unapplied[0]:
            output.result("Changes that no longer apply:", "red")
        output.result(listing.heading(package))
        if not package.applies:
            output.result(f"  why: {package.explanation}")
            output.result(f"  kept in {output.near(package.location)}")
        for line, colour in listing.lines(package.files, fold=fold):
            output.result(line, colour)
    if any(package.reason not in ("missing", "unreadable") for package in unapplied):
        output.result("")
        output.result("Copy out what you still need. Then `zipoverlay reset PKG` drops the rest.")
