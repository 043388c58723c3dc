"""The project's packages as a command finds them: synced, saved to the history, and by PATH."""

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Protocol, TypeVar

from zipoverlay import system
from zipoverlay.commands.project import find_overlay, find_project, settled_manifest
from zipoverlay.commands.wording import overlay_flag
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.history.saving import save_history
from zipoverlay.migrations.layouts import sync_unpacked_to_overlay
from zipoverlay.packages.catalog import ProjectCatalog, find_remote
from zipoverlay.packages.edits import Edits
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.paths import PathMapper
from zipoverlay.packages.workset import Workset
from zipoverlay.server.plan import is_within
from zipoverlay.vfs import Tree
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project, real_path

T = TypeVar("T")

_LOCK_SECONDS = 10


class Progress(Protocol):
    """Wraps a slow loop, so that a command's caller can show how far it is."""

    def __call__(self, items: Collection[T], label: str) -> Iterable[T]: ...


class Checkout(Workset):
    """A project's workset. Looking inside a missing zip fetches it, if there is a remote."""

    manifest: Manifest
    graph: Graph

    def __init__(self, project: Project, overlay: str, *, read_only: bool = True) -> None:
        remote = None
        try:
            remote = find_remote(None, None)
        except ZipOverlayError as error:  # Most commands need no download, and must still work.
            warn(f"warning: {error}")
        catalog = ProjectCatalog(settled_manifest(project), remote=remote)
        super().__init__(Tree(catalog, overlay, read_only=read_only))
        self._open.callback(catalog.close)
        self._open.callback(self.tree.close)
        self.project, self.root = project, project.root
        #: Ends each command that the user is told to run.
        self.flag = overlay_flag(overlay, project.overlay)

    def path_in(self, edits: Edits, given: str) -> bytes:
        """The path in the package's archive that a PATH argument means. It need not exist.

        It is relative to the package, or leads into it from the current folder: through the view,
        mounted or not, the cache or the overlay.
        """
        package = edits.package
        if not given:
            raise ZipOverlayError(f"PATH is empty: write . for all of {package.label}")
        typed = system.encode_path(given)
        here = str(real_path("."))
        reached = self._tree_path(package, os.path.normpath(os.path.join(here, given)))
        archive, _, inner = (reached or b"").partition(b"/")
        named = posixpath.normpath(posixpath.join(package.archive, package.folder, typed))
        if typed.partition(b"/")[0] == package.archive:
            named = posixpath.normpath(typed)
        owner, _, relative = named.partition(b"/")
        started_inside = not os.path.isabs(given) and self._tree_path(package, here)
        # In a subfolder of the package, a path as `status` prints it still counts.
        is_printed = owner == archive and edits.has_path(relative) and not edits.has_path(inner)
        if archive == package.archive and not (started_inside and is_printed):
            return inner
        if owner == package.archive and (started_inside or not archive):
            return relative
        raise ZipOverlayError(
            f"{given} is not in {package.label}: give a path from that package's folder, "
            "such as lib/index.js"
        )

    def _tree_path(self, package: PackageRef, path: str) -> bytes | None:
        top, seen = str(self.project.view / "node_modules" / package.label), path
        if package.unplugged is not None and not is_within(path, top):
            top = os.path.realpath(package.unplugged)
            seen = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        if is_within(seen, top):
            return package.archive + b"/" + package.folder + system.encode_path(seen[len(top) :])
        mapper = PathMapper(self.tree.catalog, [self.tree.overlay], view=str(self.project.view))
        parent, name = os.path.split(path)
        # The parent first: a symlink in a package means itself, not its target.
        with suppress(FileNotFoundError):
            return posixpath.join(mapper.tree_path(parent), os.fsencode(name))
        with suppress(FileNotFoundError):
            return mapper.tree_path(path)
        # A layout's link, which is there only while the project is mounted.
        home = f"/{os.fsdecode(package.folder)}/"
        _, found, rest = f"{system.with_slashes(path)}/".rpartition(home)
        if found and package.folder and is_within(path, str(self.root)):
            return package.archive + os.fsencode(home + rest).rstrip(b"/")
        return None


@contextmanager
def open_checkout(
    overlay: str | None, *, read_only: bool = True, promptly: bool = False, exclusive: bool = False
) -> Iterator[Checkout]:
    """Open the current folder's checkout. Only one `exclusive` command has it at a time."""
    project = find_project()
    with Checkout(project, find_overlay(project, overlay), read_only=read_only) as checkout:
        sync_to_overlay(project, checkout.tree.overlay, promptly=promptly)
        save_history(project.root, checkout)
        try:
            with _lock(project) if exclusive else nullcontext():
                yield checkout
            if not read_only:
                save_history(project.root, checkout)
        finally:
            if not (read_only or checkout.tree.servers.any()):
                projects.sync_from_overlay(project)


def sync_to_overlay(project: Project, overlay: str, *, promptly: bool = False) -> None:
    """Sync each copy to the overlay that it shows, and a tree that 0.1.0 unpacked to `overlay`."""
    sync_unpacked_to_overlay(project, overlay, clear=False)
    projects.sync_to_overlay(project, promptly=promptly)


def _lock(project: Project) -> AbstractContextManager[object]:
    with suppress(FileNotFoundError):
        if held := system.lock(os.path.realpath(project.root / "yarn.lock"), timeout=_LOCK_SECONDS):
            return held
        raise ZipOverlayError(
            "another `zipoverlay patch`, `reapply` or `restore` is at work in this project: "
            "wait for it, or end it if it is stopped"
        )
    return nullcontext()
