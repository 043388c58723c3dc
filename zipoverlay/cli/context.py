"""The project, the package and the paths that a command is about."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from zipoverlay.cli import output
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.catalog import ProjectCatalog, find_remote
from zipoverlay.server import client, mounts
from zipoverlay.server.plan import is_within
from zipoverlay.vfs.tree import Tree
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project, locate, real_path

if TYPE_CHECKING:
    from zipoverlay.packages.lookup import PackageRef
    from zipoverlay.remote.address import Remote

F = TypeVar("F", bound=Callable[..., Any])

_NAMES_SHOWN = 3


def _real(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    return None if value is None else os.path.realpath(value)


overlay_option = click.option(
    "--overlay",
    metavar="DIR",
    callback=_real,
    type=click.Path(readable=False),
    help="Where the changes are kept.  [default: .yarn/overlay]",
)


def remote_options(function: F) -> F:
    """The options that `current_remote` reads."""
    function = click.option(
        "--allow-unverified",
        is_flag=True,
        help="Also fetch zips that have no checksum in yarn.lock.",
    )(function)
    return click.option(
        "--remote",
        metavar="URL",
        help="A copy of Yarn's cache to fetch missing zips from.  [default: $ZIPOVERLAY_REMOTE]",
    )(function)


def current_remote() -> Remote | None:
    """The remote that the running command's options name, or else the environment."""
    running = click.get_current_context(silent=True)
    given = running.params if running else {}
    return find_remote(given.get("remote"), given.get("allow_unverified") or None)


def count_present(manifest: Manifest) -> int:
    """How many of the manifest's zips are in the cache."""
    return sum(map(os.path.exists, manifest.archives.values()))


def some_of(names: Sequence[str]) -> str:
    others = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {others:,} more" if others > 0 else "")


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
    """With a remote set, looking inside a missing zip fetches it."""
    try:
        remote = current_remote()
    except ZipOverlayError as error:  # Most commands need no download, and must still work.
        output.notice(f"warning: {error}")
        remote = None
    catalog = ProjectCatalog(manifest, remote=remote)
    tree = Tree(catalog, overlay, read_only=read_only)
    try:
        yield tree
    finally:
        tree.close()
        catalog.close()


@contextmanager
def open_project(overlay: str | None, *, read_only: bool = True) -> Iterator[tuple[Project, Tree]]:
    """The project around the current folder, and its packages. `overlay` is the option's value."""
    project = find_project()
    manifest = project.read_manifest()
    with open_tree(manifest, find_overlay(project, overlay), read_only=read_only) as tree:
        yield project, tree


def complete_package(context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    """The `shell_complete` of a PKG argument."""
    from zipoverlay.yarn.graph import read_graph
    from zipoverlay.yarn.labels import label_packages

    with suppress(ZipOverlayError, OSError):
        labels = label_packages(read_graph(Project.find().read_manifest()))
        return sorted(each for each in labels if each.startswith(typed) and each.isprintable())
    return []


def package_paths(
    project: Project, tree: Tree, package: PackageRef, given: Iterable[str]
) -> list[bytes]:
    """The paths in the package's archive that PATH arguments mean. They need not exist.

    Each is relative to the package, or leads into it from the current folder: through the view,
    mounted or not, the cache or the overlay.
    """
    return [_package_path(project, tree, package, each) for each in given]


def is_selected(path: bytes, selection: Sequence[bytes]) -> bool:
    """Whether a path is one of `package_paths`, or below one. No PATH selects everything."""
    return not selection or any(
        not top or path == top or path.startswith(top + b"/") for top in selection
    )


def _package_path(project: Project, tree: Tree, package: PackageRef, given: str) -> bytes:
    if not given:
        raise ZipOverlayError(f"PATH is empty: write . for all of {package.label}")
    here = str(real_path("."))
    reached = _tree_path(project, tree, package, os.path.normpath(os.path.join(here, given)))
    archive, _, inner = (reached or b"").partition(b"/")
    named = os.path.normpath(os.fsencode(os.path.join(package.path, given)))
    if given.partition("/")[0] == os.fsdecode(package.archive):
        named = os.path.normpath(os.fsencode(given))
    owner, _, relative = named.partition(b"/")
    started_inside = not os.path.isabs(given) and _tree_path(project, tree, package, here)
    # In a subfolder of the package, a path as `status` prints it still counts.
    if archive == package.archive and not (
        started_inside
        and owner == archive
        and not is_known(tree, archive, inner)
        and is_known(tree, archive, relative)
    ):
        return inner
    if owner == package.archive and (started_inside or not archive):
        return relative
    raise ZipOverlayError(
        f"{given} is not in {package.label}: give a path from that package's folder, "
        "such as lib/index.js"
    )


def _tree_path(project: Project, tree: Tree, package: PackageRef, path: str) -> bytes | None:
    from zipoverlay.packages.paths import Locator

    by_name = f"{project.view}/node_modules/{package.label}"
    if is_within(path, by_name):
        return os.fsencode(package.path + path.removeprefix(by_name))
    locator = Locator(tree.catalog, [tree.store.root], view=str(project.view))
    parent, name = os.path.split(path)
    # The parent first: a symlink in a package means itself, not its target.
    with suppress(FileNotFoundError):
        return os.path.join(locator.tree_path(parent), os.fsencode(name))
    with suppress(FileNotFoundError):
        return locator.tree_path(path)
    return None


def is_known(tree: Tree, archive: bytes, inner: bytes) -> bool:
    """Whether the overlay or the zip has this path."""
    if os.path.lexists(tree.store.folder(archive + b"/" + inner)):
        return True
    parent, _, name = inner.rpartition(b"/")
    with suppress(OSError):
        zipped = tree.run(tree.root, archive).layer.archive
        return zipped is not None and name in zipped.directories.get(parent, ())
    return False
