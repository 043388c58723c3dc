"""The dependency graph that a manifest holds, as typed values."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.manifest import Manifest, absolute_location, split_archive


@dataclass(frozen=True, slots=True)
class Package:
    """One instance of a package."""

    locator: Locator
    location: str
    """Its absolute folder, with no virtual detour. For a zipped package it runs through the zip."""
    archive: bytes | None
    """The zip's file name, or None for a package that is a folder on disk."""
    folder: bytes | None
    """Its folder inside that zip, such as `b"node_modules/ms"`."""
    link_type: Literal["HARD", "SOFT"]
    """SOFT marks the user's own folders, and also the physical package behind virtual ones."""
    dependencies: Mapping[str, Locator | None]
    """What each name resolves to, the package's own included. An unmet peer gives None."""
    peers: frozenset[str]
    discard_from_lookup: bool
    """True for `link:` packages: their files belong to whichever package lies around them."""
    installed: bool = True
    """False for an optional package of another platform, which has a location but no files."""

    @property
    def name(self) -> str:
        return self.locator.name

    @property
    def version(self) -> str | None:
        return self.locator.version


@dataclass(frozen=True, slots=True)
class Graph:
    """Every package of a project, and who depends on whom."""

    packages: Mapping[Locator, Package]
    workspaces: tuple[Locator, ...]
    top_level: Package
    """The workspace at the project's root."""
    fallback_enabled: bool
    """Whether an undeclared name is looked up in `top_level`, and then in `fallback_pool`."""
    fallback_pool: Mapping[str, Locator | None]
    fallback_excluded: frozenset[Locator]
    """The packages that get no such second chance."""
    other_workspaces: frozenset[str] = frozenset()
    """In a part of a project's graph, the folders of the workspaces not in `workspaces`."""


def read_graph(manifest: Manifest) -> Graph:
    """Parse the whole manifest."""
    try:
        return _graph(manifest.root, json.loads(manifest.state_json() or b""))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ZipOverlayError(
            f"the Plug'n'Play manifest of {manifest.root} is damaged; "
            "run `yarn install` to write it again"
        ) from error


def label_packages(graph: Graph) -> dict[str, Package]:
    """Each zipped physical package under a label by which people tell it apart.

    The bare name goes to the version that the top-level workspace uses, or to the only one. The
    others are `name@version`, with Yarn's hash of the locator where the version is not enough.
    """
    by_name: defaultdict[str, list[Package]] = defaultdict(list)
    for package in graph.packages.values():
        # A `link:` dependency can point into another package's zip.
        owns_zip = package.folder == os.fsencode(f"node_modules/{package.name}")
        if owns_zip and not package.locator.is_virtual:
            by_name[package.name].append(package)

    # Of the packages of one name that the top level uses, one that needs no alias comes first.
    preferred: dict[str, Locator] = {}
    for name, locator in graph.top_level.dependencies.items():
        if locator is not None and (name == locator.name or locator.name not in preferred):
            preferred[locator.name] = locator.physical
    labels = {}
    for name, packages in by_name.items():
        bare = preferred.get(name, packages[0].locator if len(packages) == 1 else None)
        versions = Counter(package.version for package in packages if package.locator != bare)
        for package in packages:
            if package.locator == bare:
                labels[name] = package
            elif package.version and versions[package.version] == 1:
                labels[f"{name}@{package.version}"] = package
            else:
                digest = package.locator.slug.rpartition("-")[2]
                labels[f"{name}@{'-'.join(filter(None, (package.version, digest)))}"] = package
    return labels


def _graph(root: Path, state: dict[str, Any]) -> Graph:
    packages = {
        Locator(name, reference): _package(root, Locator(name, reference), fields)
        for name, instances in state["packageRegistryData"]
        # The nameless entry repeats the top-level workspace.
        if name is not None
        for reference, fields in instances
    }
    workspaces = tuple(Locator(w["name"], w["reference"]) for w in state["dependencyTreeRoots"])
    # Yarn 6 refers to a workspace by its name, so only the location tells the one at the root.
    by_location = {packages[workspace].location: packages[workspace] for workspace in workspaces}
    return Graph(
        packages=packages,
        workspaces=workspaces,
        top_level=by_location[absolute_location(root, "./")],
        fallback_enabled=state.get("enableTopLevelFallback", False),
        fallback_pool=_dependencies(state.get("fallbackPool", [])),
        fallback_excluded=frozenset(
            Locator(name, reference)
            for name, references in state.get("fallbackExclusionList", [])
            for reference in references
        ),
    )


def _package(root: Path, locator: Locator, fields: dict[str, Any]) -> Package:
    location = fields["packageLocation"]
    zipped = split_archive(os.fsencode(location))
    absolute = absolute_location(root, location)
    unplugged = not zipped and fields["linkType"] == "HARD"
    return Package(
        locator=locator,
        location=absolute,
        archive=zipped[1] if zipped else None,
        folder=zipped[2].rstrip(b"/") if zipped else None,
        link_type=fields["linkType"],
        dependencies=_dependencies(fields["packageDependencies"]),
        peers=frozenset(fields.get("packagePeers", ())),
        discard_from_lookup=fields.get("discardFromLookup", False),
        # Yarn lists every platform's packages as unplugged, and unpacks only those that fit.
        installed=not unplugged or os.path.isdir(absolute),
    )


def _dependencies(pairs: list[list[Any]]) -> dict[str, Locator | None]:
    """Each target refers to the package of the same name, or is an alias's `[name, reference]`."""
    return {
        name: Locator(name, target) if isinstance(target, str) else target and Locator(*target)
        for name, target in pairs
    }
