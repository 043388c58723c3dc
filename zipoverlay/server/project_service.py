"""What a Yarn project needs beside its view: the redirect, the links, and following an install."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from zipoverlay import node, system, vfs
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.git.repository import is_ignored, is_in_repository
from zipoverlay.layouts.entries import Folder, Text
from zipoverlay.library import copies
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.server import inner_view, leftovers, swap
from zipoverlay.server.links import ProjectLinks
from zipoverlay.server.plan import Plan
from zipoverlay.server.service import Hooks, Service, make_folder
from zipoverlay.view.project import project_view
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.redirection import READY

if TYPE_CHECKING:
    from zipoverlay.server.cover import Covers

_READY = READY.encode()
# A command that only looks whether the project is in use holds its lock for less than this.
_GLANCE_SECONDS = 0.05


class ProjectService(Service):
    def __init__(self, plan: Plan, source: str, hooks: Hooks) -> None:
        super().__init__(plan, source, hooks)
        assert plan.project is not None
        self._project = plan.project
        self._share: system.Lock | None = None
        self._has_links = self._has_covered = False
        self._redirect: Covers | swap.Swap | None = None
        self._may_cover = plan.backend.name == "fuse"
        self._git_settings: object = None
        # A cover's thread follows the manifest too. It takes this lock inside that of its file.
        self._following = threading.RLock()
        self._stopped = False

    @property
    def redirect_name(self) -> str | None:
        return self._redirect.name if self._redirect else None

    @property
    def is_polled(self) -> bool:
        return super().is_polled or self._redirect is not None

    @property
    def is_gone(self) -> bool:
        return not os.path.isdir(self._project.root)

    def start(self) -> None:
        plan, project = self.plan, self._project
        manifest = project.read_manifest()
        if not manifest.is_complete:
            raise project.incomplete()
        self._catalog = ProjectCatalog(
            manifest, remote=plan.remote, umask=system.user_umask(), fetch_ahead=True
        )
        if plan.options.overlay:
            for folder in self._catalog.folders():
                vfs.require_apart(folder, plan.overlay)
        make_folder(project.view.parent)
        leftovers.clear(project)
        self._share = leftovers.share(project)
        copies.take_in_unpacked(project, plan.overlay, clear=True)
        layout = plan.options.node_modules
        if layout == inner_view.LAYOUT and not inner_view.is_inside(project):
            self._move_view_in()
        copied = plan.backend.name == "copy"
        self._links = ProjectLinks(project, layout, copied=copied, overlay=plan.overlay)
        self._has_links = True
        self._links.update(manifest)
        self._show(self._catalog, self._describe, *map(os.path.realpath, project.pnp_files))

    def use(self) -> None:
        assert self.backend is not None
        self.backend.watch_project(None)
        self._keep_share()
        inner_view.keep_room(self._project)
        if self._redirect is None:
            self._project = Project(self._project.root)
            self._git_settings = swap.git_settings_version(self._project.root)
            self._redirect = self._cover() or swap.Swap(self._project, self._redirected)
        self._redirect.sync()
        super().use()
        self._place_links()

    def poll(self) -> None:
        if self._redirect is not None:
            self._redirect.poll()
            self._follow_git()
        super().poll()

    def refresh_hook_index(self, index: str) -> None:
        swap.refresh_hook_index(self._project, Path(index))

    def rest(self) -> None:
        self._catalog.stop_fetching_ahead()
        self._lift()
        if self._share is not None and swap.is_left_over(self._project):
            self._share.release()
            try:
                with leftovers.alone(self._project, _GLANCE_SECONDS) as unused:
                    if unused:
                        swap.restore_project(Project(self._project.root))
            finally:
                self._share = leftovers.share(self._project)
        beside = (self._project.view.with_name(name) for name in ("cache", "install-state.gz"))
        signs = [*self._project.pnp_files, Path(self.plan.overlay), *beside]
        if inner_view.is_inside(self._project):
            signs.append(self._project.root / "node_modules" / ".gitignore")
        signs = [path for path in signs if path.exists()]
        assert self.backend is not None
        self.backend.watch_project(lambda: not all(map(os.path.exists, signs)))

    def follow_mounts(self) -> bool:
        if not super().follow_mounts():
            return False
        if self._redirect is not None and not self._redirect.is_whole():
            self._lift()
            self._may_cover = False
            self.use()
        return True

    def end_elsewhere(self, *, view_too: bool) -> None:
        # Replacing a file, or removing a folder, ends a mount on it in every container.
        with suppress(ZipOverlayError, OSError), leftovers.alone(self._project) as unused:
            if unused and self._has_covered:
                for file in self._project.pnp_files:
                    system.rewrite(file, lambda data: data, always=True)
            if unused and view_too:
                from zipoverlay import copy

                copy.drop(self.plan.mountpoint)
                os.rmdir(self.plan.mountpoint)

    def _stop(self, tidy: bool) -> None:
        with self._following:
            self._stopped = True
        try:
            self._lift()
        finally:
            super()._stop(tidy)
        if self._share is not None:
            self._catalog.close()
            if tidy and self._has_links:
                self._links.remove()
            self._share.release()
            if tidy:
                leftovers.clear(Project(self._project.root), _GLANCE_SECONDS, take_in=False)

    def _describe(self) -> Folder:
        catalog = self._catalog
        view = project_view(catalog.manifest, catalog.names(), catalog.unfetched())
        view = self._links.add_to(view)
        if self.plan.backend.name == "copy":  # It has a real file, written once the copy is whole.
            return view
        entries = {**view.entries, _READY: Text(b"")}
        return view._replace(entries=entries, unlisted=view.unlisted | {_READY})

    def _cover(self) -> Covers | None:
        """None where git may have to replace or record the manifest, or the mount is refused."""
        if not self._may_cover or self._is_seen_by_git():
            return None
        from zipoverlay.server.cover import Covers
        from zipoverlay.server.fuse_backend import FuseBackend

        assert isinstance(self.backend, FuseBackend)
        try:
            covers = Covers(self._project, self.backend, self._redirected, self._after_install)
        except (ZipOverlayError, OSError):
            self._may_cover = False
            return None
        self._has_covered = True
        return covers

    def _is_seen_by_git(self) -> bool:
        project = self._project
        return is_in_repository(project.root) and not all(map(is_ignored, project.pnp_files))

    def _follow_git(self) -> None:
        """A repository may be made under a mount, or stop ignoring the manifest."""
        if (settings := swap.git_settings_version(self._project.root)) == self._git_settings:
            return
        self._git_settings = settings
        if isinstance(self._redirect, swap.Swap):
            self._redirect.protect()
        elif self._is_seen_by_git():
            self._lift()
            self.use()

    def _lift(self) -> None:
        redirect, self._redirect = self._redirect, None
        if redirect is not None:
            redirect.lift()

    def _redirected(self, file: Path, data: bytes) -> bytes:
        """The redirected form of a file of the project. The view first follows a new manifest."""
        with self._following:
            inner_view.keep_room(self._project)
            if data != self._catalog.manifest.data and not self._stopped:
                manifest = Manifest(self._project.root, data)
                if manifest.is_complete:
                    self._follow(manifest)
            if isinstance(self._redirect, swap.Swap):  # A cover does so after every write.
                assert self.backend is not None
                self.backend.sync()  # The copy may have been deleted before the install.
                self._after_install()
            tree, known = self._links.locations, self._catalog.manifest
            return node.redirect(data, self._project.root, tree, known)

    def _follow(self, manifest: Manifest) -> None:
        assert self._tree is not None and self.backend is not None
        try:
            self._links.update(manifest)
        except ZipOverlayError as error:
            warn(f"node_modules is out of date: {error}")
        self._tree.run(self._catalog.update, manifest)
        self.backend.refresh()

    def _move_view_in(self) -> None:
        assert self._share is not None
        self._share.release()
        with leftovers.alone(self._project, _GLANCE_SECONDS) as unused:
            pass
        self._share = leftovers.share(self._project)
        if not unused:
            raise ZipOverlayError(
                f"{self._project.root} is in use in another container, with another "
                "--node-modules: use the same, or wait until that has ended"
            )
        inner_view.move_in(self._project)

    def _after_install(self) -> None:
        self._place_links(installing=True)

    def _place_links(self, *, installing: bool = False) -> None:
        with self._following:
            if not self._stopped:
                self._links.place(installing=installing)

    def _keep_share(self) -> None:
        """After `rm -rf .yarn` and an install, our lock is on a folder that is gone."""
        assert self._share is not None
        with suppress(OSError):
            if not os.path.samestat(self._share.status, os.stat(self._project.view.parent)):
                self._share.release()
                self._share = leftovers.share(self._project)
