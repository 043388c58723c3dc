"""`status`: the mount, the archives present and the changed packages."""

import os
from dataclasses import asdict, replace
from typing import Any

from zipoverlay.commands import listing
from zipoverlay.commands.checkout import Progress, open_checkout
from zipoverlay.commands.notices import dropped_notices
from zipoverlay.commands.project import describe_promptly, is_shown
from zipoverlay.commands.wording import Line, Report, counted, format_size, near
from zipoverlay.errors import warn
from zipoverlay.fuse.mounting import NoFuseError, require_fuse, try_mounting
from zipoverlay.history.store import open_history
from zipoverlay.layouts.tool_folders import list_tool_folders
from zipoverlay.node.installed import InstalledPlugin
from zipoverlay.packages.catalog import REMOTE
from zipoverlay.packages.changes import PackageChanges, survey
from zipoverlay.project import trees
from zipoverlay.server import mounts
from zipoverlay.server.choice import MOUNT_WORKS, Choice, wanted_backend
from zipoverlay.server.control import Message
from zipoverlay.yarn.preferences import Preferences, read_preferences
from zipoverlay.yarn.project import Project, locate
from zipoverlay.yarn.tree import deleted_archives, read_tree

_SCHEMA = 1
_UNFETCHED = "its zip is not fetched yet: the changes apply as soon as it is"
_DELETED = "was deleted: after `yarn install`, `zipoverlay restore` brings its edits back"

#: The fields of `status --json`. `as_json` converts each of its `packages`.
Status = dict[str, Any]


def status(overlay: str | None, progress: Progress) -> Status:
    state = describe_promptly(locate())
    with open_checkout(overlay, promptly=True) as checkout:
        found = survey(checkout, progress([*checkout.stored(), *checkout.unplugged], "Comparing"))
        with open_history(checkout.root) as history:
            for line in dropped_notices(history, checkout):
                warn(line)
    if os.environ.get(REMOTE) or (state and state["options"].get("remote")):
        for package, changes in found.items():
            if changes.reason == "missing" and package.locator:
                found[package] = replace(changes, explanation=_UNFETCHED)
    project, zips = checkout.project, checkout.manifest.archives.values()
    if project.has_tree and (changed := {each.archive for each in found if found[each].applies}):
        deleted = deleted_archives(project.root, read_tree(checkout.manifest), changed)
        for package in [each for each in found if each.archive in deleted and found[each].applies]:
            warn(f"{found.pop(package).label} {_DELETED}")
    overlay, backend = checkout.tree.overlay, backend_in_effect(project, state)
    return {
        "schema": _SCHEMA,
        "project": str(project.root),
        "overlay": overlay,
        "view": str(project.root / "node_modules" if project.has_tree else project.view),
        "mounted": bool(state) or is_shown(project),
        "enabled": InstalledPlugin.read(project.root) is not None,
        "backend": {"name": backend.name, "reason": backend.reason},
        "archives": {"present": sum(map(os.path.exists, zips)), "total": len(zips)},
        "server": _server(state) if state else None,
        "packages": list(found.values()),
        "tool_folders": [each._asdict() for each in list_tool_folders(project, overlay)],
    }


def as_json(value: PackageChanges) -> dict[str, Any]:
    conflicts = [{"path": c.path, "kind": c.kind, "source": c.source} for c in value.conflicts]
    return asdict(value) | {"applies": value.applies, "size": value.size, "conflicts": conflicts}


def report(status: Status, *, fold: bool) -> Report:
    yield Line(_mount(status))
    remote = status["server"] and status["server"]["remote"]
    archives = "Archives: {present:,} of {total:,} present".format_map(status["archives"])
    yield Line(f"{archives}, fetched on first use from {remote}" if remote else archives)
    yield Line("Back end: {name}, because {reason}".format_map(status["backend"]))
    yield from _packages(status["packages"], fold) if status["packages"] else [Line("No changes")]
    if status["tool_folders"]:
        yield Line("")
        yield Line("Tools' own folders, which `zipoverlay reset FOLDER` deletes:")
    for folder in status["tool_folders"]:
        yield Line(f"  {folder['path']} ({format_size(folder['size'])})")


def backend_in_effect(project: Project | None, state: Message | None) -> Choice:
    """That of the server with this `state`, or else of the installed tree, or of a new server."""
    if state is not None:
        return Choice(state["backend"], state["reason"])
    if project is not None and project.has_tree:
        return trees.installed_backend(project)
    if project is not None and mounts.serving(str(project.view)) is not None:
        return Choice("fuse", "another user or container has mounted the project")
    wanted = wanted_backend(None, read_preferences(project.root) if project else Preferences())
    if not wanted.may_fall_back:
        return wanted
    try:
        require_fuse()
        try_mounting()
    except NoFuseError as refusal:
        return wanted.after(refusal)
    return MOUNT_WORKS


def _mount(status: Status) -> str:
    if not status["mounted"] and status["enabled"]:
        return "Not mounted: the next Yarn command mounts, since the project is enabled"
    if not status["mounted"]:
        return "Not mounted: Yarn and Node see the zips without any change"
    server, line = status["server"], f"Mounted at {near(status['view'])}"
    if server is None and status["backend"]["name"] == "copy":
        return f"Installed as real files in {near(status['view'])}"
    if server is None:
        return f"{line}, by another user or in another container"
    if server["read_only"]:
        line += ", read-only"
    if server["runs"] and not server["kept"]:
        line += f", for {counted(server['runs'], 'running command')}"
    if server["overlay"] != os.path.join(status["project"], ".yarn", "overlay"):
        line += f", with the overlay {near(server['overlay'])}"
    return line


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
