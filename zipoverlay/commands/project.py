"""Finding the project around the current folder, and opening its packages."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from zipoverlay import system
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.migrations.layouts import sync_unpacked_to_overlay
from zipoverlay.patching.saving import clear_staged
from zipoverlay.project import locks, recovery
from zipoverlay.server import client
from zipoverlay.server.control import Message
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project, locate, real_view
from zipoverlay.yarn.redirection import READY

if TYPE_CHECKING:
    from zipoverlay.packages.workset import Workset
    from zipoverlay.vfs import Tree

T = TypeVar("T")

_SETTLE_SECONDS = 1
_LOCK_SECONDS = 10


class Progress(Protocol):
    """Wraps a slow loop, so that a command's caller can show how far it is."""

    def __call__(self, items: Collection[T], label: str) -> Iterable[T]: ...


def find_project(start: str = ".", *, installed: bool = True) -> Project:
    """Also undoes whatever a dead server or a killed command has left there."""
    recovery.recover(root := locate(start))
    clear_staged(root)
    return Project.find(start, installed=installed)


def find_overlay(project: Project, given: str | None) -> str:
    """The overlay that was asked for, or else the one that is mounted, or else the usual one."""
    state = None if given else client.describe(str(project.view))
    return given or (state["options"]["overlay"] if state else str(project.overlay))


@contextmanager
def open_tree(manifest: Manifest, overlay: str, *, read_only: bool = True) -> Iterator[Tree]:
    """Looking inside a missing zip fetches it from the environment's remote."""
    # Late, because `run` finds its project here and opens no tree.
    from zipoverlay.packages.catalog import ProjectCatalog, find_remote
    from zipoverlay.vfs import Tree

    remote = None
    try:
        remote = find_remote(None, None)
    except ZipOverlayError as error:  # Most commands need no download, and must still work.
        warn(f"warning: {error}")
    with (
        closing(ProjectCatalog(manifest, remote=remote)) as catalog,
        closing(Tree(catalog, overlay, read_only=read_only)) as tree,
    ):
        yield tree


def sync_to_overlay(project: Project, overlay: str, *, promptly: bool = False) -> None:
    """Sync each copy to the overlay that it shows, and a tree that 0.1.0 unpacked to `overlay`."""
    sync_unpacked_to_overlay(project, overlay, clear=False)
    projects.sync_to_overlay(project, promptly=promptly)


def describe_promptly(root: Path) -> Message | None:
    """For a command that must answer whatever state the server is in. Raises if that hangs."""
    recovery.recover(root, within=client.PROMPT_SECONDS)
    return client.describe(str(real_view(root)), within=client.PROMPT_SECONDS)


def is_shown(project: Project) -> bool:
    """Whether the packages are in their folders now, with a server or without."""
    if locks.is_served(project):
        return True
    return projects.tree_store(project).exists() or os.path.exists(project.view / READY)


@contextmanager
def open_workset(
    overlay: str | None, *, read_only: bool = True, promptly: bool = False
) -> Iterator[tuple[Project, Workset]]:
    """The project around the current folder, and its changes. The history gets them too."""
    from zipoverlay.history.saving import save_history
    from zipoverlay.packages.workset import Workset

    project = find_project()
    manifest, overlay = settled_manifest(project), find_overlay(project, overlay)
    sync_to_overlay(project, overlay, promptly=promptly)
    with open_tree(manifest, overlay, read_only=read_only) as tree, Workset(tree) as workset:
        save_history(project.root, workset)
        try:
            yield project, workset
            if not read_only:
                save_history(project.root, workset)
        finally:
            if not (read_only or tree.servers.any()):
                projects.sync_from_overlay(project)


def settled_manifest(project: Project) -> Manifest:
    """Yarn writes the manifest in place, so one that is cut short gets a moment to become whole."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    while not (manifest := project.read_manifest()).is_complete and time.monotonic() < deadline:
        time.sleep(0.02)
    return manifest


@contextmanager
def exclusively(project: Project) -> Iterator[None]:
    """Lock out other runs of `patch`, `reapply` and `restore`."""
    held: AbstractContextManager[object] | None = nullcontext()
    with suppress(FileNotFoundError):
        held = system.lock(os.path.realpath(project.root / "yarn.lock"), timeout=_LOCK_SECONDS)
    if held is None:
        raise ZipOverlayError(
            "another `zipoverlay patch`, `reapply` or `restore` is at work in this project: "
            "wait for it, or end it if it is stopped"
        )
    with held:
        yield


def count_present(manifest: Manifest) -> int:
    """How many of the manifest's zips are in the cache."""
    return sum(map(os.path.exists, manifest.archives.values()))


def package_labels() -> list[str]:
    """What can be typed for the project's packages. Outside a project, nothing."""
    from zipoverlay.yarn.graph import read_graph
    from zipoverlay.yarn.labels import label_packages

    with suppress(ZipOverlayError, OSError):
        return sorted(label_packages(read_graph(Project.find().read_manifest())))
    return []
