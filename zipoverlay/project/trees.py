"""The packages of a tree that Yarn's `node-modules` or `pnpm` linker has laid out.

Yarn leaves an empty folder for each. With `copy` the packages are written into those, and no
process stays. With `fuse` a server mounts on each `node_modules`.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection
from contextlib import closing, suppress
from typing import NamedTuple

from zipoverlay import system, vfs
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.fuse.mounting import NoFuseError
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.project.service import ProjectService
from zipoverlay.server import client, mounts
from zipoverlay.server.choice import Choice
from zipoverlay.server.plan import MountPlan
from zipoverlay.view import View, hide_seal, reveal_seal
from zipoverlay.view.project import tree_view
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project, state_folder, state_path
from zipoverlay.yarn.tree import InstalledTree, current_places, read_tree

# The plugin reads it too, and so starts no Python for a copy.
_BACKEND_RECORD = "backend.json"
COPY_IS_DEFAULT = Choice("copy", "it is the default on this linker")


class Installed(NamedTuple):
    """How the packages are in the tree."""

    backend: str
    reason: str
    #: The back end that was asked for then.
    asked: str


class TreeService(ProjectService):
    """Mounts on the tree."""

    def apply(self, *, is_alone: bool) -> None:
        project, catalog = self.project, self.catalog
        for folder in (*catalog.folders(), self.plan.overlay):
            if "node_modules" in os.path.relpath(folder, project.root).split(os.sep):
                raise NoFuseError(f"a mount on node_modules would hide {folder}: use `copy`")
        _empty_places(project, catalog.manifest)
        self.show_packages(lambda: tree_view(tree := read_tree(catalog.manifest), tree.places))

    def update(self, *, has_new_packages: bool) -> None:
        self.backend.refresh()  # Also for the same ones, whose folders Yarn may have made again.

    def is_obsolete(self) -> bool:
        """On a branch without the plugin, the `pnpm` linker's hard links would fail in a mount."""
        return self.project.linker == "pnpm" and not Project(self.project.root).is_enabled()


def installed(project: Project) -> Installed | None:
    with suppress(OSError, ValueError, TypeError):
        return Installed(**json.loads((state_path(project.root) / _BACKEND_RECORD).read_bytes()))
    return None


def bring_up(
    plan: MountPlan,
    request: str = "start",
    *,
    anew: bool = False,
    as_it_is: bool = False,
    relaid: Collection[str] = (),
) -> client.Attached | None:
    """Have every package in its place. Returns None if that needs no server.

    The tree keeps its back end, unless the plan asks for another than was asked for before. An
    install takes it `as_it_is` before Yarn links, and chooses `anew` afterwards. `relaid` are the
    places that Yarn has then emptied.
    """
    project, wanted = plan.project, plan.backend
    assert project is not None
    choice, asked, before = wanted, wanted.name, installed(project)
    if before is not None and not anew and (as_it_is or asked in ("auto", before.asked)):
        choice, asked = Choice(before.backend, before.reason), before.asked
    elif as_it_is:
        choice, asked = COPY_IS_DEFAULT, "auto"
    attached = None
    if choice.name == "fuse":
        try:
            plan = plan._replace(backend=choice, explicit=plan.explicit - {"backend"})
            attached = client.attach(plan, request, lambda _: TreeService, stay=True)
        except NoFuseError as refusal:
            # A committed setting must not stop a teammate who cannot mount.
            if wanted.name == "fuse" and not (as_it_is or wanted.is_committed):
                raise
            choice = Choice("copy", refusal.cause)
            warn(f"using the copy back end, because {choice.reason}")
    if attached is None:
        choice = COPY_IS_DEFAULT if choice.name == "auto" else choice
        fill(project, relaid)
    if (now := Installed(choice.name, choice.reason, asked)) != before:
        record = state_folder(project.root) / _BACKEND_RECORD
        with system.atomic_replace(str(record), 0o644) as file:
            file.write(json.dumps(now._asdict()).encode())
    return attached


def fill(project: Project, relaid: Collection[str] = ()) -> None:
    """Make the packages real files, in place of any mount."""
    if mounts.serving(str(project.view)) is not None:
        client.unmount(str(project.view), force=True)
    manifest = project.read_manifest()
    _write_copy(project, manifest, _present_places(project, manifest), relaid)
    if seal := read_tree(manifest).seal:
        reveal_seal(str(project.root / seal))


def recover_killed(project: Project, old: InstalledTree) -> bool:
    """Save the edits made since an install was killed. True if stock Yarn has finished it."""
    from zipoverlay.copy import passes

    store = projects.tree_store(project)
    if is_finished := old.seal is not None and (project.root / old.seal).exists():
        passes.keep_only(store, {})  # So its packages are compared with their zips.
        (state_path(project.root) / "linking").unlink()
    elif old.linker == "node-modules":  # With no state file, Yarn will empty every folder.
        passes.sync_surviving_to_overlay(store)
    return is_finished


def leave(project: Project) -> None:
    """Hand the tree over to stock Yarn as real files, with the edits in them."""
    if project.manifest_path.exists() and not project.is_linking():
        fill(project)
    forget(project)


def forget(project: Project) -> None:
    """Delete the records of a tree. What is in `node_modules` stays."""
    state = state_path(project.root)
    if (state / _BACKEND_RECORD).exists() or (state / "tree.json").exists():
        for name in ("tree.json", _BACKEND_RECORD, "linking"):
            (state / name).unlink(missing_ok=True)
        if os.path.isdir(folder := projects.tree_store(project).folder):
            system.remove_tree(folder)


def _present_places(project: Project, manifest: Manifest) -> list[str]:
    """A place that is missing was deleted on purpose, and one that is a link is `npm link`'s."""
    places = current_places(project.root, read_tree(manifest))
    return [p for p in places if os.path.isdir(f := project.root / p) and not system.is_link(f)]


def _write_copy(
    project: Project, manifest: Manifest, places: list[str], relaid: Collection[str] = ()
) -> None:
    """Packages that are there already are compared with their zips, and not overwritten."""
    from zipoverlay.copy import passes
    from zipoverlay.copy.copier import Copy

    tree, store = read_tree(manifest), projects.tree_store(project)
    state_folder(project.root)
    passes.keep_only(store, {path: tree.places[path].archive for path in {*places} - {*relaid}})
    with closing(vfs.Tree(ProjectCatalog(manifest), str(project.overlay))) as overlay:
        Copy(View(overlay, lambda: tree_view(tree, places)), store).sync_from_overlay()


def _empty_places(project: Project, manifest: Manifest) -> None:
    """Before a mount: move what is in the real packages to the overlay, and delete them."""
    places, store = _present_places(project, manifest), projects.tree_store(project)
    filled = [path for path in places if (project.root / path / "package.json").exists()]
    if not (filled or store.exists()):
        return
    from zipoverlay.copy import passes

    try:
        _write_copy(project, manifest, filled)
        passes.sync_to_overlay(store)
    except ZipOverlayError as error:
        raise ZipOverlayError(f"cannot mount on the packages in {project.root}: {error}") from None
    if seal := read_tree(manifest).seal:
        hide_seal(str(project.root / seal))
    passes.drop(store, keep_folder=True)
