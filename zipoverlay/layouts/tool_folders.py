"""Finds what tools have put at the top of a `node_modules`, such as `.vite` or `.prisma`."""

import os

from zipoverlay.layouts.commands import BIN
from zipoverlay.layouts.entries import STORE

# Ours and Yarn's. `.zipoverlay` is a layer's metadata.
_NOT_OF_TOOLS = (".zipoverlay", ".gitignore", BIN, STORE, ".store", ".yarn-", ".package-map.")


def top_names(folder: str) -> list[str]:
    """The names in a real `node_modules` or in a tree's layer, the scoped ones with their scope."""
    found = []
    for name in _list(folder):
        if name.startswith("@"):
            found += [os.path.join(name, inner) for inner in _list(os.path.join(folder, name))]
        elif not name.startswith(_NOT_OF_TOOLS):
            found.append(name)
    return found


def _list(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
