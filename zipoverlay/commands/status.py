"""`status`: the mount, the archives present and the changed packages."""

import os
from dataclasses import asdict, replace
from typing import Any

from zipoverlay.commands import listing
from zipoverlay.commands.notices import dropped_notices
from zipoverlay.commands.project import (
    Progress,
    count_present,
    describe_promptly,
    is_shown,
    open_workset,
)
from zipoverlay.commands.tool_folders import list_tool_folders
from zipoverlay.commands.wording import Line, Report, counted, format_size, near
from zipoverlay.errors import warn
from zipoverlay.history.store import open_history
from zipoverlay.node.installed import InstalledPlugin
from zipoverlay.packages.catalog import REMOTE
from zipoverlay.packages.changes import PackageChanges, survey
from zipoverlay.project import trees
from zipoverlay.server import choice
from zipoverlay.server.control import Message
from zipoverlay.yarn.project import Project, locate

_SCHEMA = 1
_UNFETCHED = "its zip is not fetched yet: the changes apply as soon as it is"


class Status:
    """The project around the current folder, as it was when this was made."""

    def __init__(self, overlay: str | None, progress: Progress) -> None:
        state = describe_promptly(locate())
        with open_workset(overlay, promptly=True) as (project, workset):
            every = [*workset.stored(), *workset.unplugged]
            found = survey(workset, progress(every, "Comparing"))
            with open_history(project.root) as history:
                for line in dropped_notices(history, workset):
                    warn(line)
        assert workset.manifest is not None
        self._project, self._overlay = project, workset.tree.overlay
        self._view = str(project.root / "node_modules" if project.has_tree else project.view)
        #: Empty if nothing is mounted, or the server is another user's or container's.
        self._server = _server(state) if state else {}
        self._is_mounted = bool(state) or is_shown(project)
        self._is_enabled = InstalledPlugin.read(project.root) is not None
        self._backend = backend_in_effect(project, state)
        self._present, self._total = count_present(workset.manifest), len(workset.manifest.archives)
        self._tool_folders = list_tool_folders(project, self._overlay)
        has_remote = os.environ.get(REMOTE) or self._server.get("remote")
        self.packages = [
            replace(changes, explanation=_UNFETCHED)
            if has_remote and changes.reason == "missing" and package.locator
            else changes
            for package, changes in found.items()
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "schema": _SCHEMA,
            "project": str(self._project.root),
            "overlay": self._overlay,
            "view": self._view,
            "mounted": self._is_mounted,
            "enabled": self._is_enabled,
            "backend": {"name": self._backend.name, "reason": self._backend.reason},
            "archives": {"present": self._present, "total": self._total},
            "server": self._server or None,
            "packages": list(map(_as_json, self.packages)),
            "tool_folders": list(map(asdict, self._tool_folders)),
        }

    def report(self, *, fold: bool) -> Report:
        yield Line(self._mount())
        remote = self._server.get("remote")
        fetched = f", fetched on first use from {remote}" if remote else ""
        yield Line(f"Archives: {self._present:,} of {self._total:,} present{fetched}")
        yield Line(f"Back end: {self._backend.name}, because {self._backend.reason}")
        yield from _packages(self.packages, fold) if self.packages else [Line("No changes")]
        if self._tool_folders:
            yield Line("")
            yield Line("Tools' own folders, which `zipoverlay reset FOLDER` deletes:")
        for folder in self._tool_folders:
            yield Line(f"  {folder.path} ({format_size(folder.size)})")

    def _mount(self) -> str:
        if not self._is_mounted and self._is_enabled:
            return "Not mounted: the next Yarn command mounts, since the project is enabled"
        if not self._is_mounted:
            return "Not mounted: Yarn and Node see the zips without any change"
        server, line = self._server, f"Mounted at {near(self._view)}"
        if not server and self._backend.name == "copy":
            return f"Installed as real files in {near(self._view)}"
        if not server:
            return f"{line}, by another user or in another container"
        if server["read_only"]:
            line += ", read-only"
        if server["runs"] and not server["kept"]:
            line += f", for {counted(server['runs'], 'running command')}"
        if server["overlay"] != os.path.join(self._project.root, ".yarn", "overlay"):
            line += f", with the overlay {near(server['overlay'])}"
        return line


def backend_in_effect(project: Project, state: Message | None) -> choice.Choice:
    """That of the server with this `state`, or else of the installed tree, or of a new server."""
    if state is None and project.has_tree:
        return trees.installed_backend(project)
    return choice.in_effect(project.root, state)


def _packages(packages: list[PackageChanges], fold: bool) -> Report:
    unapplied = [each for each in packages if not each.applies and each.explanation != _UNFETCHED]
    for package in sorted(packages, key=unapplied.__contains__):
        yield Line("")
        if unapplied and package is unapplied[0]:
            yield Line("Changes that no longer apply:", "red")
        yield Line(listing.heading(package))
        if package.explanation == _UNFETCHED:
            yield Line(f"  {_UNFETCHED}")
        elif not package.applies:
            yield Line(f"  why: {package.explanation}")
            yield Line(f"  kept in {near(package.location)}")
        elif package.unplugged:
            yield Line(f"  unplugged in {near(package.path)}")
        yield from listing.lines(package, fold=fold)
        if package.conflicts:
            for text in listing.how_to_resolve(package.label, package.conflicts):
                yield Line(f"  {text}")
    if any(package.reason not in ("missing", "unreadable") for package in unapplied):
        yield Line("")
        yield Line(
            "`zipoverlay reapply` carries them over to the installed versions, and "
            "`zipoverlay reset PKG` drops them."
        )


def _server(state: Message) -> dict[str, Any]:
    return {
        **{name: state[name] for name in ("pid", "kept", "runs", "idle")},
        **{name: state["options"].get(name) for name in ("overlay", "read_only", "remote")},
        "redirect": "swap" if state.get("linker", "pnp") == "pnp" else None,
    }


def _as_json(package: PackageChanges) -> dict[str, Any]:
    conflicts = [{"path": c.path, "kind": c.kind, "source": c.source} for c in package.conflicts]
    derived = {"applies": package.applies, "size": package.size}
    return asdict(package) | derived | {"conflicts": conflicts}
