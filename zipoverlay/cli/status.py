"""`status`."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import click

from zipoverlay.cli import listing, output
from zipoverlay.cli.options import overlay_option
from zipoverlay.commands.project import count_present, open_project
from zipoverlay.commands.wording import counted, near
from zipoverlay.packages.catalog import REMOTE
from zipoverlay.packages.changes import PackageChanges, list_changes
from zipoverlay.server import client, mounts
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project

_SCHEMA = 1
_UNFETCHED = "its zip is not fetched yet: the changes apply as soon as it is"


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
    with open_project(overlay) as (project, tree):
        packages = list_changes(tree, partial(output.progress, label="Comparing"))
        manifest = project.read_manifest()
        state = _state(project, manifest, tree.store.root)
    if os.environ.get(REMOTE) or (state["server"] and state["server"]["remote"]):
        packages = [_awaiting_fetch(package, manifest) for package in packages]
    if as_json:
        click.echo(json.dumps({**state, "packages": list(map(_as_json, packages))}, indent=2))
    else:
        output.result(_mount_line(state))
        output.result(_archives_line(state))
        _print(packages, fold=not verbose)
    if exit_code and packages:
        raise SystemExit(output.FAILED)


def _state(project: Project, manifest: Manifest, overlay: str) -> dict[str, Any]:
    view = str(project.view)
    server = client.describe(view)
    return {
        "schema": _SCHEMA,
        "project": str(project.root),
        "overlay": overlay,
        "view": view,
        "mounted": mounts.at(view) is not None,
        "archives": {"present": count_present(manifest), "total": len(manifest.archives)},
        "server": server
        and {
            "pid": server["pid"],
            "overlay": server["options"]["overlay"],
            "read_only": server["options"]["read_only"],
            "remote": server["options"].get("remote"),
            "kept": server["kept"],
            "runs": server["runs"],
        },
    }


def _awaiting_fetch(package: PackageChanges, manifest: Manifest) -> PackageChanges:
    if package.reason == "missing" and os.fsencode(package.archive) in manifest.archives:
        return replace(package, explanation=_UNFETCHED)
    return package


def _as_json(package: PackageChanges) -> dict[str, Any]:
    fields = asdict(package)
    files = fields.pop("files")
    return {**fields, "applies": package.applies, "size": package.size, "files": files}


def _mount_line(state: dict[str, Any]) -> str:
    if not state["mounted"]:
        return "Not mounted: Yarn and Node see the zips without any change"
    server, line = state["server"], f"Mounted at {near(state['view'])}"
    if server is None:
        return f"{line}, by another user"
    if server["read_only"]:
        line += ", read-only"
    if not server["kept"]:
        line += f", for {counted(server['runs'], 'running command')}"
    if server["overlay"] != f"{state['project']}/.yarn/overlay":
        line += f", with the overlay {near(server['overlay'])}"
    return line


def _archives_line(state: dict[str, Any]) -> str:
    line = "Archives: {present:,} of {total:,} present".format_map(state["archives"])
    remote = state["server"] and state["server"]["remote"]
    return f"{line}, fetched on first use from {remote}" if remote else line


def _print(packages: list[PackageChanges], *, fold: bool) -> None:
    if not packages:
        output.result("No changes")
    unapplied = [each for each in packages if not each.applies and each.explanation != _UNFETCHED]
    for package in sorted(packages, key=unapplied.__contains__):
        output.result("")
        if unapplied and package is unapplied[0]:
            output.result("Changes that no longer apply:", "red")
        output.result(listing.heading(package))
        if package.explanation == _UNFETCHED:
            output.result(f"  {_UNFETCHED}")
        elif not package.applies:
            output.result(f"  why: {package.explanation}")
            output.result(f"  kept in {near(package.location)}")
        for line, colour in listing.lines(package.files, fold=fold):
            output.result(line, colour)
    if any(package.reason not in ("missing", "unreadable") for package in unapplied):
        output.result("")
        output.result("Copy out what you still need. Then `zipoverlay reset PKG` drops the rest.")
