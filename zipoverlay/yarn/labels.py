"""The names by which people tell a project's zipped packages apart."""

import os
from collections import Counter, defaultdict

from zipoverlay.yarn.graph import Graph, Package
from zipoverlay.yarn.locator import Locator


def label_packages(graph: Graph) -> dict[str, Package]:
    """Each zipped physical package under a label of its own.

    The bare name goes to the version that the top-level workspace uses, or to the only one. The
    others are `name@version`, with Yarn's hash of the locator where the version is not enough.
    """
    by_name: defaultdict[str, list[Package]] = defaultdict(list)
    for package in graph.packages.values():
        # A `link:` dependency can point into another package's zip.
        owns_zip = package.folder == os.fsencode(f"node_modules/{package.name}")
        if owns_zip and not package.locator.is_virtual:
            by_name[package.name].append(package)

    preferred = _top_level_choices(graph)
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


def _top_level_choices(graph: Graph) -> dict[str, Locator]:
    """The package of each name that the top level uses. One that needs no alias comes first."""
    choices: dict[str, Locator] = {}
    for name, locator in graph.top_level.dependencies.items():
        if locator is not None and (name == locator.name or locator.name not in choices):
            choices[locator.name] = locator.physical
    return choices
