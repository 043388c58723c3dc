"""zipoverlay's part of one `yarn install`. The plugin's helper process takes these steps in turn.

prepare
    While Yarn resolves, and before it deletes any zip or folder: save every edit.
link
    Yarn is about to lay the packages out. Those of a new tree are unpacked meanwhile.
fill
    Yarn has laid them out. Put the packages in their places, before any build script runs.
finish
    The builds have ended.
"""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from zipoverlay import system
from zipoverlay.commands import installing
from zipoverlay.commands.project import find_project
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.layouts import tool_folders
from zipoverlay.packages.catalog import find_remote
from zipoverlay.project import recovery, redirect, trees
from zipoverlay.server import client
from zipoverlay.server.plan import MountPlan, Options, project_plan
from zipoverlay.yarn.project import Project, state_folder
from zipoverlay.yarn.tree import MOUNTED_SUFFIX, InstalledTree, deleted_archives, read_tree

if TYPE_CHECKING:
    from zipoverlay.copy.staging import Staging

Answer = dict[str, Any]

_OTHER_INSTALL_SECONDS = 1
# After a longer download, someone may have edited a package since `prepare`.
_FRESH_SECONDS = 2


class Install:
    def __init__(self) -> None:
        self._held = ExitStack()
        self._synced_at = 0.0
        #: Whether the user has deleted all of `node_modules`.
        self._starts_afresh = False
        self._staging: Staging | None = None

    def close(self) -> None:
        self._held.close()

    def prepare(self, found: str | None) -> Answer:
        """`found` is the manifest of a tree that a Yarn without the plugin has installed."""
        project = self._project = find_project(installed=False)
        self._end_other_linker()
        if project.has_tree:
            self._lock()
            trees.leave_plug_n_play(project.root)
            if found is not None:
                client.unmount(str(project.view), force=True)
                self._write_manifest(found)
            self._prepare_tree(is_found=found is not None)
        else:
            projects.sync_to_overlay(project)
        self._synced_at = time.monotonic()
        installing.before_install(project)
        return {}

    def link(self, fresh: dict[str, Any] | None = None) -> Answer:
        """`fresh` has a new tree's `umask`, and the zip, folder and commands of its `packages`."""
        if self._project.has_tree and time.monotonic() - self._synced_at > _FRESH_SECONDS:
            projects.sync_to_overlay(self._project)
        if fresh is not None and self._plan().backend.name == "fuse":
            import_module("zipoverlay.fuse.backend")  # While Yarn works, and not at `fill`.
        elif fresh is not None:
            from zipoverlay.copy.staging import Staging, guess_job

            self._staging = Staging(projects.tree_store(self._project))
            self._held.callback(self._staging.close)
            self._staging.start(guess_job(fresh["umask"], *each) for each in fresh["packages"])
        return {}

    def redirect(self, content: str) -> Answer:
        return {"content": redirect.filtered(self._project.root, content.encode()).decode()}

    def fill(self, tree: dict[str, Any] | None = None) -> Answer:
        """`tree` has the new `manifest`, the `relaid` places, and the text of the `seal`."""
        project = self._project = Project(self._project.root)
        if tree is not None:
            self._write_manifest(tree["manifest"])
            seal = read_tree(project.read_manifest()).seal  # Parsed once: a server is forked later.
            if self._starts_afresh:
                installing.drop_edits(project, project.read_manifest().archives)
            trees.bring_up(self._plan(), "start", trees.Keep.NEVER, tree["relaid"], self._staging)
            self._seal(seal, tree["seal"])
            tool_folders.move_from_overlay(project, str(project.overlay))
        elif not project.has_tree:
            trees.forget(project)
        self._held.close()
        installing.before_builds(project)
        return {}

    def finish(self, built: installing.Started) -> Answer:
        if built:
            projects.sync_to_overlay(self._project)
        return {"lines": installing.after_builds(self._project, built)}

    def _prepare_tree(self, *, is_found: bool) -> None:
        """Bring the old tree up, so that Yarn changes only what it would without us."""
        project, old = self._project, self._old_tree()
        if old is None or (project.is_linking() and not trees.recover_killed(project, old)):
            return
        projects.sync_to_overlay(project)
        if old.linker != project.linker:
            (project.root / f"{old.seal}{MOUNTED_SUFFIX}").unlink(missing_ok=True)
            trees.forget(project)
            return
        archives = {each.archive for each in old.places.values()}
        if deleted := deleted_archives(project.root, old, archives):
            installing.drop_edits(project, deleted)
        self._starts_afresh = bool(deleted) and deleted == archives
        if archives - deleted and (is_found or not projects.tree_store(project).exists()):
            try:
                trees.bring_up(self._plan(), keep=trees.Keep.ALWAYS)
            except ZipOverlayError as error:  # The install may be the cure.
                warn(f"warning: {error}")

    def _old_tree(self) -> InstalledTree | None:
        with suppress(ZipOverlayError):
            return read_tree(self._project.read_manifest())
        return None

    def _end_other_linker(self) -> None:
        project, view = self._project, str(self._project.view)
        if (state := client.describe(view)) and state.get("linker") != project.linker:
            client.unmount(view, force=True)
            recovery.recover(project.root, after_end=True)

    def _lock(self) -> None:
        path = state_folder(self._project.root) / "link.lock"
        if (held := system.lock(path, timeout=_OTHER_INSTALL_SECONDS, create=True)) is None:
            raise ZipOverlayError(
                f"another install is at work in {self._project.root}: wait for it, and try again"
            )
        self._held.enter_context(held)

    def _plan(self) -> MountPlan:
        return project_plan(self._project, Options(), find_remote(None, None))

    def _write_manifest(self, text: str) -> None:
        with system.atomic_replace(str(self._project.manifest_path), 0o644) as file:
            file.write(text.encode())

    def _seal(self, seal: str | None, text: str | None) -> None:
        """Only now may the tree look installed. Yarn keeps the line ends that the file had."""
        project = self._project
        if text is not None and seal:
            path = project.root / seal
            if not path.exists() or path.read_text(encoding="utf-8") != text:
                # Yarn fails on an empty seal. With none, it deletes what a kill leaves here.
                path.unlink(missing_ok=True)
                (staged := path.with_name("zipoverlay-tmp")).write_text(text, encoding="utf-8")
                os.replace(staged, path)
                os.utime(path)  # Yarn takes a folder that is newer than its seal for changed.
        project.linking_mark.unlink(missing_ok=True)
