"""Whether the project around the current folder is fit to mount."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from zipoverlay.commands.checks import Finding, mounts, overlay, plugin, tools
from zipoverlay.commands.project import Progress, find_overlay, sync_to_overlay
from zipoverlay.commands.wording import counted, near, quoted
from zipoverlay.errors import ZipOverlayError
from zipoverlay.git import ignore as gitignore
from zipoverlay.git.repository import is_in_repository, is_tracked
from zipoverlay.packages.catalog import REMOTE
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.lockfile import read_lockfile
from zipoverlay.yarn.manifest import PACKAGES, VIEW, Manifest
from zipoverlay.yarn.project import Project, locate, real_path


def check(given_overlay: str | None, progress: Progress) -> Iterator[Finding]:
    try:
        root = locate()
    except ZipOverlayError as error:
        yield from mounts.check(real_path("."))
        yield Finding("skipped", "project", str(error))
        return
    if not (yield from mounts.check(root)):
        yield Finding("skipped", "project", "cannot be read under a mount that does not answer")
        return
    try:
        project = Project.find(root, installed=False)
    except ZipOverlayError as error:
        yield Finding("problem", "project", str(error))
        return

    manifest = None
    try:
        manifest = project.read_manifest()
        read_graph(manifest)
    except ZipOverlayError as error:
        manifest = None
        yield Finding("problem", "project", str(error), "yarn install")
    else:
        yield _installation(project, manifest)
        yield from () if project.has_tree else tools.check(manifest)
    yield from _lockfile(root)
    yield from plugin.check(root)
    yield _ignore_rules(root)
    if not project.has_tree:
        yield _tracked_manifest(project)
    folder = find_overlay(project, given_overlay)
    try:
        sync_to_overlay(project, folder, promptly=True)
    except ZipOverlayError as error:
        yield Finding("problem", "copy", str(error))
    yield from overlay.check(folder, given_overlay, manifest, progress)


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


def _lockfile(root: Path) -> Iterator[Finding]:
    try:
        if (root / "yarn.lock").exists():
            read_lockfile(root / "yarn.lock")
    except ZipOverlayError as error:
        yield Finding("problem", "lockfile", str(error))


def _ignore_rules(root: Path) -> Finding:
    topic = "ignore rules"
    try:
        missing = gitignore.missing_rules(root)
    except ZipOverlayError as error:
        return Finding("problem", topic, str(error))
    if not missing:
        return Finding("ok", topic, "git ignores the overlay and the view")
    return Finding(
        "problem" if is_in_repository(root) else "warning",
        topic,
        f"{near(gitignore.ignore_file(root))} lacks {' and '.join(missing)}",
        "zipoverlay gitignore",
        partial(gitignore.add_rules, root),
    )


def _tracked_manifest(project: Project) -> Finding:
    name = project.manifest_path.name
    if not is_tracked(project.manifest_path):
        return Finding("ok", "manifest", f"git does not track {name}")
    return Finding("ok", "manifest", f"git tracks {name}, and sees it as Yarn wrote it")
