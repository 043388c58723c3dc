"""The project that a command is about."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from zipoverlay.library.catalog import ProjectCatalog
from zipoverlay.server import client, mounts
from zipoverlay.server.plan import is_within
from zipoverlay.vfs.tree import Tree
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project, locate


def _real(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    return None if value is None else os.path.realpath(value)


overlay_option = click.option(
    "--overlay",
    metavar="DIR",
    callback=_real,
    type=click.Path(readable=False),
    help="Where the changes are kept.  [default: .yarn/overlay]",
)


def clear_dead_mounts(start: str = ".") -> list[str]:
    """Undo the mounts that a dead server has left in a project."""
    root = locate(start)
    view = os.path.join(os.path.realpath(root / ".yarn"), "view")
    inside = [mount.path for mount in mounts.listed() if is_within(mount.path, str(root))]
    return mounts.clear_dead(view, *inside)


def find_project(start: str = ".", *, installed: bool = True) -> Project:
    clear_dead_mounts(start)
    return Project.find(start, installed=installed)


def find_overlay(project: Project, given: str | None) -> str:
    """The overlay that was asked for, or else the one that is mounted, or else the usual one."""
    state = None if given else client.describe(str(project.view))
    return given or (state["options"]["overlay"] if state else str(project.overlay))


@contextmanager
def open_tree(manifest: Manifest, overlay: str, *, read_only: bool) -> Iterator[Tree]:
    tree = Tree(ProjectCatalog(manifest), overlay, read_only=read_only)
    try:
        yield tree
    finally:
        tree.close()
