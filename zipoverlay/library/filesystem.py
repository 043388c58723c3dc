"""`OverlayFS`: opening a cache or a project, and finding its packages."""

from __future__ import annotations

import errno
import os
import stat
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from zipoverlay.copy import projects
from zipoverlay.errors import os_error
from zipoverlay.library.methods import FileMethods, StrPath
from zipoverlay.migrations.layouts import sync_unpacked_to_overlay
from zipoverlay.packages.catalog import ProjectCatalog, find_remote
from zipoverlay.packages.paths import PathMapper
from zipoverlay.vfs import Catalog, FolderCatalog, LiveTree, Tree, require_apart
from zipoverlay.yarn.project import Project

if TYPE_CHECKING:
    from zipoverlay.library.path import PackagePath
    from zipoverlay.packages.changes import PackageChanges


class OverlayFS(FileMethods):
    """The zips in the folder `cache`, each as a writable directory. Changes go to `overlay`.

    A path starts at an archive's name, or leads to one through the cache folder, or is any path
    that Yarn reports. Threads may share an instance, and processes an overlay.
    """

    def __init__(
        self, cache: StrPath, overlay: StrPath | None = None, *, read_only: bool = False
    ) -> None:
        given, folder = os.fspath(cache), os.path.abspath(cache)
        if not stat.S_ISDIR(os.stat(given).st_mode):
            raise os_error(errno.ENOTDIR, given)
        if overlay is None:
            overlay = os.path.join(os.path.dirname(folder), "overlay")
        require_apart(folder, overlay)
        beside = Path(folder).parent
        project = Project(beside.parent) if beside.name == ".yarn" else None
        catalog = FolderCatalog(folder)
        tree = _open_tree(project, catalog, overlay, read_only)
        super().__init__(tree, PathMapper(catalog, {given, folder}), None)
        self._indirect += (given,)

    @classmethod
    def for_project(
        cls,
        path: StrPath = ".",
        *,
        overlay: StrPath | None = None,
        read_only: bool = False,
        remote: StrPath | None = None,
        allow_unverified: bool | None = None,
    ) -> Self:
        """The packages of the Yarn project that `path` lies in, wherever its cache is.

        A zip that the cache lacks is fetched from `remote` on first use, and must match yarn.lock;
        `allow_unverified` admits those that have no checksum there. The defaults come from
        ZIPOVERLAY_REMOTE and ZIPOVERLAY_ALLOW_UNVERIFIED, and `remote=""` fetches nothing.
        """
        project = Project.find(path)
        folder = project.overlay if overlay is None else overlay
        sync_unpacked_to_overlay(project, os.fspath(folder), clear=False)
        source = find_remote(None if remote is None else os.fspath(remote), allow_unverified)
        catalog = ProjectCatalog(project.read_manifest(), project.read_manifest, remote=source)
        mapper = PathMapper(catalog, root=str(project.root), view=str(project.view))
        self = cls.__new__(cls)
        tree = _open_tree(project, catalog, folder, read_only)
        FileMethods.__init__(self, tree, mapper, catalog.is_unfetched if source else None)
        return self

    def close(self) -> None:
        """Release descriptors and stop watching. Every change is on disk already."""
        self._finalizer.detach()
        self._tree.close()
        if isinstance(self._tree.catalog, ProjectCatalog):
            self._tree.catalog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def package(self, name: str) -> PackagePath:
        """The folder of `lodash`, `@babel/core`, `lodash@4.17.21` or an archive, as a path."""
        from zipoverlay.library.path import PackagePath
        from zipoverlay.packages.lookup import Packages

        return PackagePath(Packages(self._tree).find_zipped(name).path, fs=self)

    def changes(self) -> list[PackageChanges]:
        """What `zipoverlay status` prints: each changed package, with its changed files."""
        from zipoverlay.packages.changes import survey
        from zipoverlay.packages.workset import Workset

        with Workset(self._tree) as workset:
            return list(survey(workset, workset.stored()).values())


def _open_tree(
    project: Project | None, catalog: Catalog, overlay: StrPath, read_only: bool
) -> LiveTree:
    """A `project`'s real files are synced to the overlay now, and from it on each change."""
    if project is not None:
        projects.sync_to_overlay(project)
    tree = LiveTree(catalog, os.path.realpath(overlay), read_only=read_only)
    if project is not None:
        tree.on_commit = partial(_sync_from_overlay, project, tree)
    return tree


def _sync_from_overlay(project: Project, tree: Tree, layers: set[bytes]) -> None:
    """Bring a change to the real files, unless a server runs, which has done that already."""
    if not tree.servers.any():
        projects.sync_from_overlay(project, layers)
