"""The packages of a tree that Yarn's `node-modules` or `pnpm` linker has laid out.

Yarn leaves an empty folder for each. With `copy` the packages are written into those, and no
process stays. With `fuse` a server mounts on each `node_modules`.
"""

from __future__ import annotations

import enum
import os
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from zipoverlay import system, vfs
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.fuse.mounting import NoFuseError
from zipoverlay.layouts import tool_folders
from zipoverlay.migrations import layouts as old_layouts
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.project.service import ProjectService
from zipoverlay.server import client, mounts
from zipoverlay.server.choice import Choice
from zipoverlay.server.plan import MountPlan
from zipoverlay.view import View, hide_seal, reveal_seal
from zipoverlay.view.project import tree_view
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project, state_folder
from zipoverlay.yarn.tree import InstalledTree, current_places, read_tree

if TYPE_CHECKING:
    from zipoverlay.copy.staging import Staging

# The plugin reads it too, and so starts no Python for a copy.
_BACKEND_RECORD = "backend.json"
_COPY_IS_DEFAULT = Choice("copy", "it is the default on this linker")
# How long git or an editor may take to write .yarnrc.yml or the plugin anew.
_SAVE_SECONDS = 2


class Keep(enum.Enum):
    """When a tree keeps the back end that it has."""

    #: For an install, before Yarn links.
    ALWAYS = enum.auto()
    #: Unless the plan asks for another than was asked for before.
    UNLESS_ASKED = enum.auto()
    #: For an install, once Yarn has linked.
    NEVER = enum.auto()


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
        # If only its file has gone, no Yarn starts, and `git clean` may be walking the tree.
        return self.project.linker == "pnpm" and not self.project.is_enabled(
            within=_SAVE_SECONDS, even_if_deleted=True
        )


def installed_backend(project: Project) -> Choice:
    """How the packages are in the tree."""
    with suppress(LookupError, TypeError):
        record = project.read_record(_BACKEND_RECORD)
        return Choice(record["backend"], record["reason"])
    return _COPY_IS_DEFAULT


def bring_up(
    plan: MountPlan,
    request: str = "start",
    keep: Keep = Keep.UNLESS_ASKED,
    relaid: Collection[str] = (),
    staging: Staging | None = None,
) -> client.Attached | None:
    """Have every package in its place. Returns None if that needs no server.

    `relaid` are the places that Yarn has just emptied. `staging` has begun to unpack for them.
    """
    project, choice, asked = plan.project, plan.backend, plan.backend.name
    assert project is not None
    asked_before = (project.read_record(_BACKEND_RECORD) or {}).get("asked", "auto")
    if keep is Keep.ALWAYS or (keep is Keep.UNLESS_ASKED and asked in ("auto", asked_before)):
        is_optional = keep is Keep.ALWAYS or choice.may_fall_back
        choice, asked = installed_backend(project)._replace(may_fall_back=is_optional), asked_before
    elif asked == "auto":
        choice = _COPY_IS_DEFAULT
    attached = None
    if choice.name == "fuse":
        mount = choice._replace(may_fall_back=False)  # A copy here has no server to fall back to.
        plan = plan._replace(backend=mount, explicit=plan.explicit - {"backend"})
        try:
            attached = client.attach(plan, request, lambda _: TreeService, stay=True)
        except NoFuseError as refusal:
            choice = choice.after(refusal)
            warn(f"using the copy back end, because {choice.reason}")
    if attached is None:
        fill(project, relaid, staging)
    record = {"backend": choice.name, "reason": choice.reason, "asked": asked}
    project.write_record(_BACKEND_RECORD, record)
    return attached


def fill(project: Project, relaid: Collection[str] = (), staging: Staging | None = None) -> None:
    """Make the packages real files, in place of any mount."""
    if mounts.serving(str(project.view)) is not None:
        client.unmount(str(project.view), force=True)
    manifest = project.read_manifest()
    _write_copy(project, manifest, _present_places(project, manifest), relaid, staging)
    if seal := read_tree(manifest).seal:
        reveal_seal(str(project.root / seal))


def leave_plug_n_play(root: Path) -> None:
    """Before the first install on another linker, which empties the root's `node_modules`.

    Tools' folders wait in the overlay for `tool_folders.move_from_overlay`.
    """
    project = Project(root, linker="pnp")
    if project.manifest_path.exists():
        old_layouts.sync_unpacked_to_overlay(project, str(project.overlay), clear=True)
        projects.drop(projects.view_store(str(project.view)))
        layer = tool_folders.tools_layer(str(project.overlay), ".")
        tool_folders.move(root / "node_modules", layer)


def recover_killed(project: Project, old: InstalledTree) -> bool:
    """Save the edits made since an install was killed. True if stock Yarn has finished it."""
    from zipoverlay.copy import passes, staging

    staging.discard_leftovers(store := projects.tree_store(project))
    if is_finished := old.seal is not None and (project.root / old.seal).exists():
        passes.keep_only(store, {})  # So its packages are compared with their zips.
        project.linking_mark.unlink()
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
    if project.tree_manifest.exists() or project.read_record(_BACKEND_RECORD):
        project.tree_manifest.unlink(missing_ok=True)
        project.write_record(_BACKEND_RECORD, None)
        project.linking_mark.unlink(missing_ok=True)
        if os.path.isdir(folder := projects.tree_store(project).folder):
            system.remove_tree(folder)


def _present_places(project: Project, manifest: Manifest) -> list[str]:
    """A place that is missing was deleted on purpose, and one that is a link is `npm link`'s."""
    places = current_places(project.root, read_tree(manifest))
    return [place for place in places if system.is_real_folder(f"{project.root}/{place}")]


def _write_copy(
    project: Project,
    manifest: Manifest,
    places: list[str],
    relaid: Collection[str] = (),
    staging: Staging | None = None,
) -> None:
    """Packages that are there already are compared with their zips, and not overwritten."""
    from zipoverlay.copy import passes
    from zipoverlay.copy.copier import Copy

    tree, store = read_tree(manifest), projects.tree_store(project)
    state_folder(project.root)
    passes.keep_only(store, {path: tree.places[path].archive for path in {*places} - {*relaid}})
    with closing(vfs.Tree(ProjectCatalog(manifest), str(project.overlay))) as overlay:
        Copy(View(overlay, lambda: tree_view(tree, places)), store).sync_from_overlay(staging)


def _empty_places(project: Project, manifest: Manifest) -> None:
    """Before a mount: move what is in the real packages to the overlay, and delete them."""
    places, store = _present_places(project, manifest), projects.tree_store(project)
    filled = [path for path in places if os.path.exists(f"{project.root}/{path}/package.json")]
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
