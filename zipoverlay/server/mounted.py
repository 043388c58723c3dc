"""A plan made real: the tree, its mounts, and the threads that serve them."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.fuse import mounting
from zipoverlay.fuse.cover import Cover
from zipoverlay.fuse.filesystem import Filesystem
from zipoverlay.fuse.session import Session
from zipoverlay.layouts.entries import Folder
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.server import mounts
from zipoverlay.server.cover import RealManifest
from zipoverlay.server.links import ProjectLinks
from zipoverlay.server.plan import Plan
from zipoverlay.vfs.catalog import Catalog, FolderCatalog, require_apart
from zipoverlay.vfs.tree import Tree
from zipoverlay.vfs.watcher import Watcher
from zipoverlay.view import View
from zipoverlay.view.project import plain_view, project_view
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project, names_data_file

# Starting the watcher holds up requests, and at first there are few: Node is still booting.
_WATCH_DELAY_SECONDS = 0.005


class Mounted:
    def __init__(self, plan: Plan, source: str, on_lost: Callable[[], None]) -> None:
        """`on_lost` is called when the kernel has let go of one of the mounts."""
        self._plan = plan
        self._source = source
        self._on_lost = on_lost
        self._threads: list[threading.Thread] = []
        self._tree: Tree | None = None
        self._watcher: Watcher | None = None
        self._view: Filesystem | None = None
        self._trees: ProjectLinks | None = None
        # Read now: the server clears it before it starts.
        self._umask = os.umask(0)
        os.umask(self._umask)

    def start(self) -> None:
        """Whoever calls this calls `unmount`, also when it fails."""
        if self._plan.project is not None:
            self._mount_project(self._plan.project)
        else:
            assert self._plan.cache is not None
            self._mount_plain(self._plan.cache)

    def unmount(self) -> None:
        mounts.remove(self._source)
        if self._trees is not None:
            self._trees.remove()
            with suppress(OSError):
                os.rmdir(self._plan.mountpoint)

    def requests(self) -> dict[str, int]:
        return self._view.session.counts() if self._view else {}

    def finish(self, timeout: float | None) -> None:
        """After the unmount: serve the programs that are still inside, then let go."""
        deadline = None if timeout is None else time.monotonic() + timeout
        for thread in self._threads:
            thread.join(None if deadline is None else max(0, deadline - time.monotonic()))
        if self._watcher is not None:
            self._watcher.stop(wait=False)
        if self._tree is not None:
            self._tree.close()

    def _mount_plain(self, cache: str) -> None:
        if cache == self._plan.mountpoint:
            # This path leads to the folder under the mount, where the other would lead to us.
            cache = f"/proc/self/fd/{os.open(cache, os.O_RDONLY | os.O_DIRECTORY)}"
        catalog = FolderCatalog(cache)
        self._mount_view(catalog, lambda: plain_view(catalog.names()))

    def _mount_project(self, project: Project) -> None:
        options, covered = self._plan.options, os.path.realpath(project.manifest_path)
        parse = partial(Manifest, project.root, with_trees=bool(options.node_modules))
        try:
            real = RealManifest(project.manifest_path, parse)
            manifest = real.current()
        except OSError as error:
            raise project.unreadable(error) from None
        if not manifest.is_complete:
            raise ZipOverlayError(f"{project.manifest_path} is damaged: run `yarn install`")
        catalog = ProjectCatalog(manifest, remote=self._plan.remote, umask=self._umask)
        if options.overlay:
            for folder in catalog.folders():
                require_apart(folder, self._plan.overlay)
        links = ProjectLinks(
            project, options.node_modules, copied=False, overlay=self._plan.overlay
        )
        self._trees = links
        links.update(manifest)

        def describe() -> Folder:
            folder = project_view(catalog.manifest, catalog.names(), catalog.unfetched())
            return self._trees.add_to(folder) if self._trees else folder

        tree, view = self._mount_view(catalog, describe, covered)

        def follow(manifest: Manifest) -> None:
            if manifest.is_complete:
                if self._trees is not None:
                    try:
                        self._trees.update(manifest)
                    except ZipOverlayError as error:
                        warn(f"node_modules is out of date: {error}")
                tree.attempt(catalog.update, manifest)
                view.refresh()
            elif names_data_file(manifest.data):
                warn("the manifest has moved out of .pnp.cjs: unmount, and mount again")

        real.on_change = follow
        if self._trees is not None:
            real.on_write = lambda pid: links.place(installing=True)
            self._trees.place()
        self._serve(Cover(self._mount(covered, read_only=False), real).session, "cover")

    def _mount_view(
        self, catalog: Catalog, describe: Callable[[], Folder], *also_mounted: str
    ) -> tuple[Tree, Filesystem]:
        plan = self._plan
        tree = self._tree = Tree(catalog, plan.overlay, read_only=plan.options.read_only)
        fd = self._mount(plan.mountpoint, read_only=plan.options.read_only)
        own_mounts = (plan.mountpoint, *also_mounted)
        view = self._view = Filesystem(fd, View(tree, describe, own_mounts=own_mounts))
        tree.servers.listen(view.catch_up)
        self._serve(view.session, "view")
        self._watcher = Watcher(tree, _WATCH_DELAY_SECONDS)
        return tree, view

    def _mount(self, path: str, *, read_only: bool) -> int:
        allow_other = self._plan.options.allow_other
        return mounting.mount(path, self._source, read_only=read_only, allow_other=allow_other)

    def _serve(self, session: Session, name: str) -> None:
        thread = threading.Thread(target=partial(self._run, session), name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def _run(self, session: Session) -> None:
        try:
            session.serve()
        finally:
            self._on_lost()
