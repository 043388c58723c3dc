"""The services of a Plug'n'Play project: with its packages in the view, or in a lent tree."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.git.filter import CleanFilter
from zipoverlay.migrations import layouts as old_layouts
from zipoverlay.project import links, recovery, redirect
from zipoverlay.project.service import ProjectService, file_version
from zipoverlay.project.virtual_links import virtual_links
from zipoverlay.server.service import make_folder
from zipoverlay.view import Folder
from zipoverlay.view.project import project_view, sealed
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.redirection import READY

if TYPE_CHECKING:
    from zipoverlay.node.manifest import Tree
    from zipoverlay.project.lent import LentTree


class _Redirecting(ProjectService):
    _git_version: object = None
    _filter: CleanFilter | None = None

    def start(self) -> None:
        self._filter = CleanFilter.of(self.project.root)
        super().start()

    def close(self) -> None:
        super().close()
        if self._filter is not None:
            self._filter.remove_if_orphaned()

    def follow(self) -> None:
        super().follow()
        # A repository may be made under a mount, or stop ignoring the manifest.
        root = self.project.root
        version = file_version(root / ".gitignore"), os.path.exists(root / ".git")
        if self._git_version not in (None, version) and redirect.is_applied(self.project):
            redirect.protect(self.project)
        self._git_version = version

    def is_obsolete(self) -> bool:
        """As after an install on a branch that has another linker, or lacks the plugin."""
        project = Project(self.project.root)
        return (project.has_tree or not project.is_enabled()) and not redirect.is_applied(project)

    def _redirect(self, tree: Tree | None, *, replace: bool) -> bool:
        return redirect.apply(self.project, self.catalog.manifest, tree, replace=replace)

    def _in_use_elsewhere(self, flags: str) -> ZipOverlayError:
        return ZipOverlayError(
            f"{self.project.root} is in use in another container, with another {flags}: "
            "use the same, or wait until that has ended"
        )


class ViewService(_Redirecting):
    def apply(self, *, is_alone: bool) -> None:
        project, options = self.project, recovery.shared_options(self.plan)
        if not is_alone and recovery.sealed_options(project) not in (None, options):
            raise self._in_use_elsewhere("--overlay or --read-only")
        if links.recorded_layout(project) is not None:
            raise self._in_use_elsewhere("--node-modules")
        if is_alone and self.plan.backend.name == "fuse":
            _drop_copy(project)
        make_folder(project.view)
        self.show_packages(self._describe)
        self._place_links()
        self._redirect(None, replace=is_alone)

    def update(self, *, has_new_packages: bool) -> None:
        if has_new_packages:
            self.backend.refresh()
        self._place_links()
        self._redirect(None, replace=False)

    def _describe(self) -> Folder:
        catalog = self.catalog
        view = project_view(catalog.manifest, catalog.names(), catalog.unfetched())
        seal = b"%b\n%b" % (catalog.manifest.view_id.encode(), recovery.shared_options(self.plan))
        return sealed(view, {READY.encode(): seal})

    def _place_links(self) -> None:
        try:
            links.place(self.project, virtual_links(self.catalog.manifest))
        except (OSError, ZipOverlayError) as error:
            warn(f"warning: native programs will not find the workspaces that have peers: {error}")


class LentTreeService(_Redirecting):
    """Yarn's install deletes every `node_modules`, so each install gets a new tree."""

    _tree: LentTree

    def apply(self, *, is_alone: bool) -> None:
        layout = self.plan.options.node_modules
        if not is_alone and links.recorded_layout(self.project) != layout:
            raise self._in_use_elsewhere("--node-modules")
        projects.sync_to_overlay(self.project)  # Edits may wait in a copy of the view.
        old_layouts.move_tools_folders(self.project, self.plan.overlay)
        self._lend(self._plan_tree())
        for notice in self._tree.notices:
            warn(notice)

    def update(self, *, has_new_packages: bool) -> None:
        if has_new_packages or not all(map(os.path.exists, self._tree.seals)):
            tree = self._plan_tree()
            self.backend.stop()
            self._lend(tree)
        else:
            self._redirect(self._tree.locations, replace=False)

    def sync(self) -> None:
        self.follow()
        if not all(map(os.path.exists, self._tree.seals)):
            self.update(has_new_packages=False)
        super().sync()

    def is_in_place(self) -> bool:
        """Also while the tree is missing: the install that has deleted it is followed."""
        return os.path.exists(self.project.view.parent)

    def _plan_tree(self) -> LentTree:
        from zipoverlay.project.lent import lend

        return lend(self.catalog.manifest, str(self.plan.options.node_modules))

    def _lend(self, tree: LentTree) -> None:
        links.place(self.project, tree.skeleton, self.plan.options.node_modules)
        self._tree = tree
        self.show_packages(lambda: tree.packages)
        self._redirect(tree.locations, replace=True)


def _drop_copy(project: Project) -> None:
    """Under a mount it would fall behind, and after a reboot Node would take it for the view."""
    if store := projects.view_store(str(project.view)):
        from zipoverlay.copy import passes

        passes.drop(store, keep_folder=True)
