"""`status`: the mount, the archives present and the changed packages.

`status --json` prints the fields of these classes under their own names.
"""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from zipoverlay import vfs
from zipoverlay.commands.notices import dropped_notices
from zipoverlay.commands.project import (
    Progress,
    count_present,
    describe_promptly,
    is_shown,
    no_progress,
    open_workset,
)
from zipoverlay.commands.tool_folders import ToolFolder, list_tool_folders
from zipoverlay.errors import warn
from zipoverlay.history.store import open_history
from zipoverlay.node.installed import InstalledPlugin
from zipoverlay.packages.catalog import REMOTE
from zipoverlay.packages.changes import PackageChanges, Survey
from zipoverlay.project import trees
from zipoverlay.server import choice
from zipoverlay.server.control import Message
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project, locate

_SCHEMA = 1
UNFETCHED = "its zip is not fetched yet: the changes apply as soon as it is"


@dataclass(frozen=True)
class Archives:
    present: int
    total: int


@dataclass(frozen=True)
class Server:
    pid: int
    overlay: str
    read_only: bool
    remote: str | None
    kept: bool
    """Whether `mount` keeps it, rather than only the `runs`."""
    runs: int
    redirect: str | None
    """`swap`, as the manifest is rewritten on disk; None on a linker that has no manifest."""
    idle: bool
    """Whether it stays only because the project is enabled."""


@dataclass(frozen=True)
class Backend:
    """The back end of the server, or else the one that a new server would take."""

    name: str
    reason: str


@dataclass(frozen=True)
class Status:
    project: str
    overlay: str
    view: str
    mounted: bool
    enabled: bool
    """Whether the project has the Yarn plugin."""
    backend: Backend
    archives: Archives
    server: Server | None
    """None if nothing is mounted, or the server is another user's or container's."""
    packages: list[PackageChanges]
    tool_folders: list[ToolFolder]

    def as_json(self) -> dict[str, Any]:
        fields = asdict(replace(self, packages=[]))
        return {"schema": _SCHEMA, **fields, "packages": list(map(_as_json, self.packages))}


def status(overlay: str | None, progress: Progress = no_progress) -> Status:
    state = describe_promptly(locate())
    with open_workset(overlay, promptly=True) as (project, workset):
        tree, manifest, view = workset.tree, workset.manifest, project.view
        assert manifest is not None
        shown = partial(progress, label="Comparing")
        packages = Survey(workset).of(vfs.stored_archives(tree), shown, unplugged=True)
        with open_history(project.root) as history:
            for line in dropped_notices(history, workset):
                warn(line)
    server, backend = _server(state) if state else None, backend_in_effect(project, state)
    if os.environ.get(REMOTE) or (server and server.remote):
        packages = [_awaiting_fetch(package, manifest) for package in packages]
    return Status(
        project=str(project.root),
        overlay=tree.overlay,
        view=str(project.root / "node_modules" if project.has_tree else view),
        mounted=server is not None or is_shown(project),
        enabled=InstalledPlugin.read(project.root) is not None,
        backend=Backend(backend.name, backend.reason),
        archives=Archives(count_present(manifest), len(manifest.archives)),
        server=server,
        packages=packages,
        tool_folders=list_tool_folders(project, tree.overlay),
    )


def backend_in_effect(project: Project, state: Message | None) -> choice.Choice:
    """That of the server with this `state`, or else of the installed tree, or of a new server."""
    if state is None and project.has_tree:
        found = trees.installed(project)
        return choice.Choice(found.backend, found.reason) if found else trees.COPY_IS_DEFAULT
    return choice.in_effect(project.root, state)


def _server(state: Message) -> Server:
    options = state["options"]
    return Server(
        pid=state["pid"],
        overlay=options["overlay"],
        read_only=options["read_only"],
        remote=options.get("remote"),
        kept=state["kept"],
        runs=state["runs"],
        redirect="swap" if state.get("linker", "pnp") == "pnp" else None,
        idle=state["idle"],
    )


def _awaiting_fetch(package: PackageChanges, manifest: Manifest) -> PackageChanges:
    if package.reason == "missing" and os.fsencode(package.archive) in manifest.archives:
        return replace(package, explanation=UNFETCHED)
    return package


def _as_json(package: PackageChanges) -> dict[str, Any]:
    fields = asdict(package)
    files = fields.pop("files")
    return {**fields, "applies": package.applies, "size": package.size, "files": files}
