"""The PATH arguments of `diff`, `patch` and `reset`."""

import os
import posixpath
from collections.abc import Iterable
from contextlib import suppress

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.paths import PathMapper
from zipoverlay.server.plan import is_within
from zipoverlay.vfs import Tree, is_known_path
from zipoverlay.yarn.project import Project, real_path


def package_paths(
    project: Project, tree: Tree, package: PackageRef, given: Iterable[str]
) -> list[bytes]:
    """The paths in the package's archive that PATH arguments mean. They need not exist.

    Each is relative to the package, or leads into it from the current folder: through the view,
    mounted or not, the cache or the overlay.
    """
    return [_package_path(project, tree, package, each) for each in given]


def _package_path(project: Project, tree: Tree, package: PackageRef, given: str) -> bytes:
    if not given:
        raise ZipOverlayError(f"PATH is empty: write . for all of {package.label}")
    typed = system.encode_path(given)
    here = str(real_path("."))
    reached = _tree_path(project, tree, package, os.path.normpath(os.path.join(here, given)))
    archive, _, inner = (reached or b"").partition(b"/")
    named = posixpath.normpath(posixpath.join(package.archive, package.folder, typed))
    if typed.partition(b"/")[0] == package.archive:
        named = posixpath.normpath(typed)
    owner, _, relative = named.partition(b"/")
    started_inside = not os.path.isabs(given) and _tree_path(project, tree, package, here)
    # In a subfolder of the package, a path as `status` prints it still counts.
    if archive == package.archive and not (
        started_inside
        and owner == archive
        and not is_known_path(tree, archive, inner)
        and is_known_path(tree, archive, relative)
    ):
        return inner
    if owner == package.archive and (started_inside or not archive):
        return relative
    raise ZipOverlayError(
        f"{given} is not in {package.label}: give a path from that package's folder, "
        "such as lib/index.js"
    )


def _tree_path(project: Project, tree: Tree, package: PackageRef, path: str) -> bytes | None:
    if package.unplugged is not None:
        real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        if is_within(real, top := os.path.realpath(package.unplugged)):
            rest = system.with_slashes(real).removeprefix(system.with_slashes(top))
            return package.archive + b"/" + package.folder + os.fsencode(rest)
    by_name = str(project.view / "node_modules" / package.label)
    if is_within(path, by_name):
        return package.archive + b"/" + package.folder + system.encode_path(path[len(by_name) :])
    mapper = PathMapper(tree.catalog, [tree.overlay], view=str(project.view))
    parent, name = os.path.split(path)
    # The parent first: a symlink in a package means itself, not its target.
    with suppress(FileNotFoundError):
        return posixpath.join(mapper.tree_path(parent), os.fsencode(name))
    with suppress(FileNotFoundError):
        return mapper.tree_path(path)
    # A layout's link, which is there only while the project is mounted.
    home = f"/{os.fsdecode(package.folder)}/"
    _, found, rest = f"{system.with_slashes(path)}/".rpartition(home)
    if found and package.folder and is_within(path, str(project.root)):
        return package.archive + os.fsencode(home + rest).rstrip(b"/")
    return None
