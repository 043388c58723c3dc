"""A real `node_modules` for each workspace, for machines that cannot mount one."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zipoverlay import layouts
from zipoverlay.copy.unpacking.plan import Plan
from zipoverlay.copy.unpacking.record import MARK
from zipoverlay.errors import ZipOverlayError
from zipoverlay.git.repository import unignored
from zipoverlay.layouts.entries import Folder
from zipoverlay.layouts.places import workspace_paths
from zipoverlay.vfs.tree import Tree
from zipoverlay.view import Progress, View
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.project import Project


@dataclass(frozen=True, slots=True)
class Unpacked:
    """How many package folders were written, left as they were, and removed."""

    written: int
    kept: int
    removed: int
    duplicates: tuple[layouts.Duplicate, ...]
    unignored: bool
    """Whether `git add .` would record any of it."""


def unpack(
    project: Project,
    tree: Tree,
    layout_name: Literal["isolated", "hoisted"],
    *,
    force: bool = False,
    progress: Progress | None = None,
) -> Unpacked:
    """Write a layout with the overlay applied, redoing only what differs from the last time.

    Unless `force` is set, it changes nothing if that would lose a write to the copy.
    """
    with _alone(project):
        manifest = project.read_manifest()
        layout = layouts.build(manifest, layout_name, mounted=False)
        view, plans = View(tree), []
        for workspace in workspace_paths(read_graph(manifest)):
            folder = Path(os.path.normpath(project.root / workspace), "node_modules")
            # A tree that is no longer needed is emptied: its packages would hide the right ones.
            if workspace not in layout.trees and not is_unpacked(folder):
                continue
            wanted = layout.trees.get(workspace, Folder())
            _require_ours(project, folder, wanted)
            plans.append(Plan(view, os.fsencode(folder), wanted))
        if not force:
            _require_no_conflict(project, plans)
        removed = sum(
            p.record.pieces[path].kind == "package" for p in plans for path in p.to_remove
        )
        _carry_out(plans, progress)
    written = sum(p.wanted[path].kind == "package" for p in plans for path in p.to_write)
    total = sum(piece.kind == "package" for plan in plans for piece in plan.wanted.values())
    marks = [os.fsdecode(plan.folder + b"/" + MARK) for plan in plans]
    visible = bool(unignored(project.root, marks))
    return Unpacked(written, total - written, removed, layout.duplicates, visible)


def is_unpacked(node_modules: Path) -> bool:
    """Whether `unpack` made this folder."""
    return not node_modules.is_symlink() and (node_modules / os.fsdecode(MARK)).is_dir()


def _carry_out(plans: Sequence[Plan], progress: Progress | None) -> None:
    for plan in plans:
        plan.begin()
    steps = [(plan, path) for plan in plans for path in plan.to_write]
    for plan, path in progress(steps, "Unpacking") if progress else steps:
        plan.write(path)
    for plan in plans:
        plan.record.compact()


@contextmanager
def _alone(project: Project) -> Iterator[None]:
    """A second unpack waits, and then finds its work done."""
    fd = os.open(project.root, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def _require_ours(project: Project, folder: Path, wanted: Folder) -> None:
    shown = os.path.relpath(folder, project.root)
    if not folder.parent.is_dir():
        raise ZipOverlayError(f"the workspace {folder.parent} is gone; run `yarn install`")
    if folder.is_symlink():
        target = os.path.normpath(folder.parent.resolve() / folder.readlink())
        if any(Path(target).is_relative_to(v) for v in (project.view, project.root / ".yarn/view")):
            if os.path.exists(folder):
                raise ZipOverlayError(f"{shown} is mounted; run `zipoverlay unmount` first")
            return
    elif not folder.exists() or is_unpacked(folder) or _has_only_caches(folder, wanted):
        return
    raise ZipOverlayError(f"{shown} was not made by zipoverlay; move it away or delete it")


def _has_only_caches(folder: Path, wanted: Folder) -> bool:
    """Tools make such a folder in any Plug'n'Play project. Packages fit in beside theirs."""
    return folder.is_dir() and all(
        each.name.startswith(".")
        and each.is_dir()
        and each.name != ".bin"
        and os.fsencode(each.name) not in wanted.entries
        for each in folder.iterdir()
    )


def _require_no_conflict(project: Project, plans: Sequence[Plan]) -> None:
    places = [os.fsdecode(p.folder + b"/" + path) for p in plans for path in p.conflicts]
    if places:
        first = os.path.relpath(places[0], project.root)
        more = f" (and {len(places) - 1} more)" if places[1:] else ""
        raise ZipOverlayError(
            f"{first}{more} was changed after unpacking and must now be replaced or removed; "
            "save what you need from it, then pass --overwrite"
        )
