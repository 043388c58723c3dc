"""`node_modules` trees in which Node's own search finds what Plug'n'Play would.

A layout follows from the dependency graph. It opens no zip and writes nothing.

instance
    A package with one choice of dependencies. Each set of peers makes another instance.
tree
    The content of one workspace's `node_modules`, as the values of `entries`.
isolated
    Each instance is in the root tree's *store* once, beside links to its dependencies.
hoisted
    No links. A *copy* of an instance lies as high as it can, and is repeated where another
    version hides it. A cycle that alternates between versions may have no such tree.
npm
    Hoisted, but a workspace is a link to its source, and a link closes such a cycle.
pnpm
    Another name for isolated.
need
    A name that an instance may require, with the instance that it must get.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zipoverlay.layouts.building import build
    from zipoverlay.layouts.commands import lockfile_bins
    from zipoverlay.layouts.instances import flat, reachable
    from zipoverlay.layouts.model import Bins, Duplicate, Layout, LayoutError
    from zipoverlay.layouts.nested import hoisted, npm
    from zipoverlay.layouts.store import isolated

__all__ = [
    "Bins",
    "Duplicate",
    "Layout",
    "LayoutError",
    "build",
    "flat",
    "hoisted",
    "isolated",
    "lockfile_bins",
    "npm",
    "reachable",
]

_MODULES = ("building", "commands", "instances", "model", "nested", "store")


def __getattr__(name: str) -> object:
    """Every mount imports `entries`, and only one with a layout should pay for the rest."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{each}") for each in _MODULES)
    return next(vars(module)[name] for module in modules if name in vars(module))
