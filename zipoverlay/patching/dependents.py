"""Where a package's patch file goes, and pointing all that depends on the package at it.

The entries are those of `yarn patch-commit -s`, except where its own would have no effect (an
alias, a dependency that a resolution overrides) or too much (other versions of the package).
"""

import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.lockfile import read_lockfile
from zipoverlay.yarn.packagejson import PackageJson
from zipoverlay.yarn.patched import patch_files
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.settings import patch_folder

SECTIONS = ("dependencies", "devDependencies", "optionalDependencies")
_NAME = r"(?:@[^/@]+/)?[^/@]+"
_RESOLUTION = re.compile(
    rf"(?:(?P<parent>{_NAME})(?:@(?P<reference>[^/]+))?/)?(?P<name>{_NAME})(?:@(?P<range>[^/]+))?"
)
_PATCH_SOURCE = re.compile(r"(?<=^patch:)[^#]*")


def patch_path(root: Path, graph: Graph, base: Locator) -> Path:
    """Yarn's name for a patch on `base`, unless an installed package rests on that file."""
    folder = patch_folder(root)
    in_use = {path for locator in graph.packages for path in patch_files(root, locator)}
    names = (f"{base.slug}{f'-{n}' if n > 1 else ''}.patch" for n in count(1))
    return next(folder / name for name in names if os.path.realpath(folder / name) not in in_use)


def patch_range(root: Path, base: Locator, patch: Path, *, modern: bool) -> str:
    """`modern` is for Yarn 4, which has `~/` for the project's root."""
    relative = os.path.relpath(patch, root).replace(os.sep, "/")
    if "&" in relative or (modern and "!" in relative):
        raise ZipOverlayError(
            f"Yarn cannot refer to {relative}, because of the & or ! in it; change `patchFolder`"
        )
    return f"patch:{_encode(_descriptor(base))}#{_encode(('~/' if modern else './') + relative)}"


def record_patch(
    root: Path, graph: Graph, installed: Locator, base: Locator, patch: Path
) -> list[PackageJson]:
    """The files in which `installed` becomes `base` with `patch`, edited but not yet written."""
    locked = {entry.resolution: entry.dependencies for entry in read_lockfile(root / "yarn.lock")}
    if installed not in locked:
        raise ZipOverlayError(
            f"yarn.lock does not have {installed.name} as it is installed; run `yarn install` first"
        )
    modern = not Project(root).is_yarn_3()
    patched = patch_range(root, base, patch, modern=modern)

    top = PackageJson(root / "package.json")
    files = {graph.top_level.locator: top}
    for parent, name in sorted(set(_requests(graph, installed))):
        wanted = locked.get(parent, {}).get(name)
        sections = []
        if parent in graph.workspaces:
            if parent not in files:
                files[parent] = PackageJson(Path(graph.packages[parent].location, "package.json"))
            sections = _declarations(files[parent], name, wanted, patched)

        if key := _resolution_for(top, parent, name, wanted):
            top.set("resolutions", key, patched)
        elif sections and modern:
            for section in sections:
                files[parent].set(section, name, patched)
        else:
            top.set("resolutions", _new_key(graph, parent, name, wanted), patched)
    return [file for file in files.values() if file.changed]


def _requests(graph: Graph, target: Locator) -> Iterator[tuple[Locator, str]]:
    """Each package that asks for `target`, and by which name. A peer takes what it is given."""
    for package in graph.packages.values():
        parent = package.locator.physical
        for name, found in package.dependencies.items():
            if found and found.physical == target != parent and name not in package.peers:
                yield parent, name


def _declarations(file: PackageJson, name: str, wanted: str | None, patched: str) -> list[str]:
    """The sections that name a dependency. One that was edited since the install is not lost."""
    ranges = {s: str(file.section(s)[name]) for s in SECTIONS if name in file.section(s)}
    if wanted and not any(_same(found, wanted) or found == patched for found in ranges.values()):
        raise ZipOverlayError(
            f"{name} has changed in {file.path} since the last install; "
            "undo that or run `yarn install` first"
        )
    return list(ranges)


def _resolution_for(top: PackageJson, parent: Locator, name: str, wanted: str | None) -> str | None:
    """The key of the resolution that decides a request. For Yarn that is the first that fits."""
    for key in top.section("resolutions"):
        pattern = _RESOLUTION.fullmatch(key)
        if (
            pattern
            and pattern["name"] == name
            and pattern["parent"] in (None, parent.name)
            and (not pattern["reference"] or _same(pattern["reference"], parent.reference))
            and (not pattern["range"] or _same(pattern["range"], wanted or ""))
        ):
            return key
    return None


def _new_key(graph: Graph, parent: Locator, name: str, wanted: str | None) -> str:
    """A key has no room for a slash in a range, and the lockfile omits `packageExtensions`."""
    if wanted and "/" not in wanted:
        return f"{name}@{wanted}"
    # The bare name, where it is enough, still fits once the parent gets a patch of its own.
    namesakes = {each.physical for each in graph.packages if each.name == parent.name}
    exact = len(namesakes) > 1 and "/" not in parent.reference
    return f"{parent if exact else parent.name}/{name}"


def _same(one: str, other: str) -> bool:
    return unquote(one).removeprefix("npm:") == unquote(other).removeprefix("npm:")


def _descriptor(locator: Locator) -> str:
    """A descriptor that resolves to exactly this package, which may itself be patched.

    Yarn cannot resolve an `npm:` range with a binding such as `::__archiveUrl=`. It finds the
    address again from the version.
    """
    reference = locator.reference
    if reference.startswith("npm:"):
        reference = reference.partition("::")[0]
    reference = _PATCH_SOURCE.sub(
        lambda source: _encode(_descriptor(Locator.parse(unquote(source[0])))), reference
    )
    return f"{locator.name}@{reference}"


def _encode(text: str) -> str:
    return text.replace("%", "%25").replace(":", "%3A").replace("#", "%23")
