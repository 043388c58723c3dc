"""Whether the project around the current folder is fit to mount."""

import os
import re
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path

from zipoverlay import __version__, system
from zipoverlay.commands.checkout import Progress, sync_to_overlay
from zipoverlay.commands.checks import Finding, overlay
from zipoverlay.commands.enable import enable
from zipoverlay.commands.project import describe_promptly, find_overlay
from zipoverlay.commands.wording import counted, near, overlay_flag, quoted
from zipoverlay.errors import ZipOverlayError
from zipoverlay.git import ignore
from zipoverlay.git.repository import find_top, is_ignored, is_tracked
from zipoverlay.layouts.known_tools import advice, tools_in
from zipoverlay.node.installed import PATH, InstalledPlugin
from zipoverlay.packages.catalog import REMOTE
from zipoverlay.project import recovery
from zipoverlay.server import client, mounts
from zipoverlay.server.control import NoAnswerError
from zipoverlay.yarn.graph import Graph, read_graph
from zipoverlay.yarn.lockfile import read_lockfile
from zipoverlay.yarn.manifest import PACKAGES, VIEW, Manifest
from zipoverlay.yarn.preferences import read_preferences
from zipoverlay.yarn.project import Project, locate, real_path, real_view
from zipoverlay.yarn.rcfile import RcFile
from zipoverlay.yarn.settings import settings_file

_ALLOW_LIST = re.compile(rb"\bfs\b.*\ballow\b", re.DOTALL)


def check(given_overlay: str | None, progress: Progress) -> Iterator[Finding]:
    try:
        root = locate()
    except ZipOverlayError as error:
        yield from _mounts(real_path("."))
        yield Finding("skipped", "project", str(error))
        return
    if not (yield from _mounts(root)):
        yield Finding("skipped", "project", "cannot be read under a mount that does not answer")
        return
    try:
        project = Project.find(root, installed=False)
    except ZipOverlayError as error:
        yield Finding("problem", "project", str(error))
        return

    manifest = None
    try:
        graph = read_graph(read := project.read_manifest())
    except ZipOverlayError as error:
        yield Finding("problem", "project", str(error), "yarn install")
    else:
        yield _installation(project, manifest := read)
        yield from () if project.has_tree else _guarded("tools", _tools(graph, root))
    try:
        if (root / "yarn.lock").exists():
            read_lockfile(root / "yarn.lock")
    except ZipOverlayError as error:
        yield Finding("problem", "lockfile", str(error))
    yield from _guarded("plugin", plugin(root))
    yield from _guarded("ignore rules", _git(project))
    folder = find_overlay(project, given_overlay)
    try:
        sync_to_overlay(project, folder, promptly=True)
    except ZipOverlayError as error:
        yield Finding("problem", "copy", str(error))
    fault = None
    for fault in overlay.check(folder, overlay_flag(given_overlay), manifest, progress):
        yield fault
    if fault is None:
        state = "is consistent" if os.path.isdir(folder) else "is made by the first change"
        yield Finding("ok", "overlay", f"{near(folder)} {state}")


def plugin(root: Path) -> Iterator[Finding]:
    """Whether the Yarn plugin of an enabled project is there, current, and fit to commit."""
    if not RcFile(settings_file(root)).has(PATH):
        yield Finding("ok", "plugin", "not enabled, so only `run` and `mount` show the edits")
        return
    found, update = InstalledPlugin.read(root), "zipoverlay enable"
    if found is None:
        yield Finding("problem", "plugin", f"{PATH} is missing, so Yarn fails", update, enable)
    elif found.is_newer:
        text = f"{PATH} is from zipoverlay {found.version}, and this is {__version__}: upgrade"
        yield Finding("warning", "plugin", text)
    elif not found.is_current:
        yield Finding("warning", "plugin", f"{PATH} is out of date", update, enable)
    else:
        yield Finding("ok", "plugin", "enabled, and up to date")
    if is_ignored(root / PATH):
        text = f"git ignores {PATH}, and Yarn fails in a clone without it"
        yield Finding("problem", "plugin", text, f"git add -f {quoted(root / PATH)}")


def _guarded(topic: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    """An error ends one check, as a problem."""
    try:
        yield from findings
    except ZipOverlayError as error:
        yield Finding("problem", topic, str(error))


def _mounts(folder: Path) -> Generator[Finding, None, bool]:
    """Returns whether the folder's files can be read."""
    try:
        for path in (dead := _dead_mounts(folder)):
            text, repair = f"the server of {near(path)} has died", partial(recovery.recover, folder)
            yield Finding("problem", "mounts", text, f"zipoverlay unmount {quoted(path)}", repair)
        if dead and _dead_mounts(folder):
            return False
        describe_promptly(folder)
    except NoAnswerError as error:
        yield Finding("problem", "mounts", str(error))
        return False
    if not dead and mounts.at(str(real_view(folder).with_name("cache"))) is not None:
        text = "a plain mount covers the cache, which breaks `yarn install`, Vite and Rspack"
        yield Finding("warning", "mounts", text, "zipoverlay unmount && zipoverlay mount")
    elif not dead:
        yield Finding("ok", "mounts", "none is dead")
    return True


def _dead_mounts(folder: Path) -> list[str]:
    found = recovery.mounts_in(folder)
    return [each.path for each in found if mounts.has_died(each, within=client.PROMPT_SECONDS)]


def _installation(project: Project, manifest: Manifest) -> Finding:
    name = project.manifest_path.name
    if f"./{VIEW}/{PACKAGES}/".encode() in manifest.data:
        text = f"{name} is a copy that was taken while mounted, and points into the view"
        cure = f"zipoverlay unmount; rm {quoted(project.manifest_path)} && yarn install"
        return Finding("problem", "project", text, cure)
    zips = manifest.archives.values()
    if missing := sum(not os.path.exists(path) for path in zips):
        text = f"Yarn's cache lacks {missing:,} of the project's {counted(len(zips), 'zip')}"
        if os.environ.get(REMOTE):
            return Finding("ok", "project", f"{text}, which {REMOTE} can supply")
        return Finding("problem", "project", text, "yarn install")
    return Finding("ok", "project", f"{project.root}, with {counted(len(zips), 'zip')}")


def _git(project: Project) -> Iterator[Finding]:
    root, name = project.root, project.manifest_path.name
    if missing := " and ".join(ignore.missing_rules(root)):
        yield Finding(
            "problem" if find_top(root) else "warning",
            "ignore rules",
            f"{near(ignore.ignore_file(root))} lacks {missing}",
            "zipoverlay gitignore",
            partial(ignore.add_rules, root),
        )
    else:
        yield Finding("ok", "ignore rules", "git ignores the overlay and the view")
    if not project.has_tree and is_tracked(project.manifest_path):
        yield Finding("ok", "manifest", f"git tracks {name}, and sees it as Yarn wrote it")
    elif not project.has_tree:
        yield Finding("ok", "manifest", f"git does not track {name}")


def _tools(graph: Graph, root: Path) -> Iterator[Finding]:
    """Whether the tools of a Plug'n'Play project get what they are known to need."""
    if any(package.name == "vite" for package in graph.packages):
        yield from _vite_allow_lists(graph, root)
    if tools := tools_in(graph):
        layout = read_preferences(root).node_modules
        if found := advice(tools, layout):
            reasons, best = found
            yield Finding("warning", "tools", reasons, f"zipoverlay enable --node-modules={best}")
        else:
            names = ", ".join(tool.package for tool in tools)
            yield Finding("ok", "tools", f"the {layout} layout suits {names}")


def _vite_allow_lists(graph: Graph, root: Path) -> Iterator[Finding]:
    """To a list in `server.fs.allow`, Vite adds Yarn's cache by itself, but not the view."""
    for folder in sorted(Path(graph.packages[each].location) for each in graph.workspaces):
        for config in filter(Path.is_file, sorted(folder.glob("vite.config.*[jt]s"))):
            if _ALLOW_LIST.search(text := config.read_bytes()) and b".yarn/view" not in text:
                view = system.with_slashes(os.path.relpath(root / ".yarn/view", folder))
                yield Finding(
                    "warning",
                    "tools",
                    f"Vite may refuse to serve the packages' files: in {config}, "
                    f'add the line `"{view}",` to the list in server.fs.allow',
                )
