"""Finds what tools have put beside the packages of a `node_modules`, such as `.prisma`."""

import os
from pathlib import Path

from zipoverlay import system
from zipoverlay.layouts.entries import STORE
from zipoverlay.yarn.graph import Graph

_STORES = (STORE, ".store")
# The records of npm, pnpm and Yarn 1.
_OF_OTHER_INSTALLERS = (".package-lock.json", ".modules.yaml", ".yarn-integrity")
_OF_INSTALLERS = (
    *(".zipoverlay", ".gitignore", ".yarn-", ".package-map.", ".pnpm", ".bin"),
    *_STORES,
    *_OF_OTHER_INSTALLERS,
)


def package_names(graph: Graph) -> set[str]:
    """Every name that a package of the project can have in a `node_modules`."""
    return {name for each in graph.packages.values() for name in (each.name, *each.dependencies)}


def tool_names(node_modules: Path, packages: set[str]) -> list[str]:
    """The names that are no package's and no link's, the scoped ones with their scope."""
    names = _list(node_modules)
    if any(name in _OF_OTHER_INSTALLERS for name in names):  # The rest may be its packages.
        names = [name for name in names if name.startswith(".")]
    found = []
    for name in names:
        if name.startswith("@"):
            found += [f"{name}/{inner}" for inner in _list(node_modules / name)]
        elif not name.startswith(_OF_INSTALLERS):
            found.append(name)
    found = [name for name in found if name not in packages]
    return [name for name in found if not system.is_link(node_modules / name)]


def in_stores(node_modules: Path) -> list[Path]:
    """The `node_modules` beside each instance of the `isolated` layout or the `pnpm` linker."""
    return sorted(path for s in _STORES for path in (node_modules / s).glob("*/node_modules"))


def _list(folder: Path) -> list[str]:
    try:
        return [] if system.is_link(folder) else sorted(os.listdir(folder))
    except OSError:
        return []
