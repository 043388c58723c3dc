"""Finding the project around the current folder, and asking after its mount."""

import os
import time
from contextlib import suppress
from pathlib import Path

from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError
from zipoverlay.patching.saving import clear_staged
from zipoverlay.project import locks, recovery
from zipoverlay.server import client
from zipoverlay.server.control import Message
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project, locate, real_view
from zipoverlay.yarn.redirection import READY

_SETTLE_SECONDS = 1


def find_project(start: str = ".", *, installed: bool = True) -> Project:
    """Also undoes whatever a dead server or a killed command has left there."""
    recovery.recover(root := locate(start))
    clear_staged(root)
    return Project.find(start, installed=installed)


def find_overlay(project: Project, given: str | None) -> str:
    """The overlay that was asked for, or else the one that is mounted, or else the usual one."""
    state = None if given else client.describe(str(project.view))
    return given or (state["options"]["overlay"] if state else str(project.overlay))


def settled_manifest(project: Project) -> Manifest:
    """Yarn writes the manifest in place, so one that is cut short gets a moment to become whole."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    while not (manifest := project.read_manifest()).is_complete and time.monotonic() < deadline:
        time.sleep(0.02)
    return manifest


def describe_promptly(root: Path) -> Message | None:
    """For a command that must answer whatever state the server is in. Raises if that hangs."""
    recovery.recover(root, within=client.PROMPT_SECONDS)
    return client.describe(str(real_view(root)), within=client.PROMPT_SECONDS)


def is_shown(project: Project) -> bool:
    """Whether the packages are in their folders now, with a server or without."""
    if locks.is_served(project):
        return True
    return projects.tree_store(project).exists() or os.path.exists(project.view / READY)


def package_labels() -> list[str]:
    """What can be typed for the project's packages. Outside a project, nothing."""
    from zipoverlay.yarn.graph import label_packages, read_graph

    with suppress(ZipOverlayError, OSError):
        return sorted(label_packages(read_graph(Project.find().read_manifest())))
    return []
