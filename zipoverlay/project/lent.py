"""The `node_modules` folders that `--node-modules` gives a Plug'n'Play project.

A layout stands in for Yarn's linker. Its links and launchers become real files, and each package an
empty folder, which a back end then fills or shows as it does in a tree that Yarn has laid out.
"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.layouts import tool_folders
from zipoverlay.layouts.commands import lockfile_bins
from zipoverlay.layouts.entries import Folder, Item, Link, Text
from zipoverlay.layouts.instances import usable
from zipoverlay.layouts.model import Layout, SelfLink
from zipoverlay.layouts.nested import hoisted, npm
from zipoverlay.layouts.store import isolated
from zipoverlay.project import links, redirect
from zipoverlay.project.pnp import RedirectingService
from zipoverlay.view.project import sealed
from zipoverlay.yarn.graph import Graph, read_graph
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.redirection import LENT_READY

LAYOUTS = {"isolated": isolated, "hoisted": hoisted, "npm": npm, "pnpm": isolated}

_DUPLICATES_NAMED = 12


class LentTree(NamedTuple):
    #: For `links.place`.
    skeleton: dict[str, Item]
    #: For a view. See `Site.in_place`.
    packages: Folder
    #: The real folder of each instance.
    locations: Mapping[Locator, str]
    seals: list[str]
    notices: list[str]


class LentTreeService(RedirectingService):
    """Yarn's install deletes every `node_modules`, so each install gets a new tree."""

    _tree: LentTree

    def apply(self, *, is_alone: bool) -> None:
        layout = self.plan.options.node_modules
        if not is_alone and links.recorded_layout(self.project) != layout:
            raise self.in_use_elsewhere("--node-modules")
        projects.sync_to_overlay(self.project)  # Edits may wait in a copy of the view.
        tool_folders.move_from_overlay(self.project, self.plan.overlay)
        self._lend(lend(self.catalog.manifest, str(layout)))
        for notice in self._tree.notices:
            warn(notice)

    def update(self, *, has_new_packages: bool) -> None:
        if has_new_packages or not all(map(os.path.exists, self._tree.seals)):
            tree = lend(self.catalog.manifest, str(self.plan.options.node_modules))
            self.backend.stop()
            self._lend(tree)
        else:
            redirect.apply(self.project, self.catalog.manifest, self._tree.locations, replace=False)

    def sync(self) -> None:
        self.follow()
        if not all(map(os.path.exists, self._tree.seals)):
            self.update(has_new_packages=False)
        super().sync()

    def is_in_place(self) -> bool:
        """Also while the tree is missing: the install that has deleted it is followed."""
        return os.path.exists(self.project.view.parent)

    def _lend(self, tree: LentTree) -> None:
        links.place(self.project, tree.skeleton, self.plan.options.node_modules)
        self._tree = tree
        self.show_packages(lambda: tree.packages)
        redirect.apply(self.project, self.catalog.manifest, tree.locations, replace=True)


def lend(manifest: Manifest, name: str) -> LentTree:
    """Computes the tree, and writes nothing."""
    graph, root = read_graph(manifest), str(manifest.root)
    layout = LAYOUTS[name](graph, lockfile_bins(manifest.root))
    skeleton = _links_beside_unplugged(graph, layout.locations)
    packages: dict[bytes, Item] = {}
    seals = []
    for workspace, tree in layout.trees.items():
        source = os.path.normpath(os.path.join(root, workspace))
        _require_room(base := os.path.join(source, "node_modules"))
        seals.append(os.path.normpath(os.path.join(source, LENT_READY)))
        skeleton |= {seals[-1]: Text(b""), os.path.join(base, ".gitignore"): links.GITIGNORE}
        for inside, item in tree.items():
            path = os.path.normpath(os.path.join(base, inside))
            if isinstance(item, Folder):
                skeleton[path], packages[_relative(path, root)] = Folder(), item
            elif isinstance(item, SelfLink) and system.HAS_SYMLINKS:
                for entry in links.source_entries(source):
                    skeleton[os.path.join(path, entry)] = Link.to(os.path.join(source, entry))
            else:
                skeleton[path] = item
    spec = sealed(Folder(packages), {_relative(seal, root): name.encode() for seal in seals})
    return LentTree(skeleton, spec, layout.locations, seals, list(_notices(layout, name)))


def _links_beside_unplugged(graph: Graph, locations: Mapping[Locator, str]) -> dict[str, Item]:
    """Yarn runs an unplugged package's build scripts in its own folder, and not in the tree.

    Node's search from there would reach only the root's `node_modules`, which may have another
    version of a dependency, or none.
    """
    found: dict[str, Item] = {}
    for package in map(graph.packages.__getitem__, locations):
        holder = package.location.removesuffix(f"/node_modules/{package.name}")
        if package.archive is None and package.link_type == "HARD" and holder != package.location:
            base = os.path.join(os.path.realpath(holder), "node_modules")
            for name, target in usable(graph, package.dependencies).items():
                folder = target and name != package.name and locations.get(target)
                if folder and os.access(base, os.W_OK):
                    found[os.path.normpath(os.path.join(base, name))] = Link.to(folder)
    return found


def _notices(layout: Layout, name: str) -> Iterator[str]:
    if layout.duplicates and name == "hoisted":
        copies = Counter({label: len(places) for label, places in layout.duplicates.items()})
        named = [f"{label} ({n} copies)" for label, n in copies.most_common(_DUPLICATES_NAMED)]
        rest = f" and {more} more" if (more := len(copies) - len(named)) else ""
        yield (
            "hoisting duplicates these packages, and Node loads each copy anew: "
            f"{', '.join(named)}{rest}"
        )
    if conflicts := layout.peer_conflicts:
        rest = f" (and {len(conflicts) - 1} more like that)" if conflicts[1:] else ""
        yield (
            f"{conflicts[0]}{rest}: "
            "use one version, or --node-modules=isolated, which gives each dependent its own"
        )


def _relative(path: str, root: str) -> bytes:
    return os.fsencode(os.path.relpath(path, root).replace(os.sep, "/"))


def _require_room(base: str) -> None:
    if not os.access(os.path.dirname(base), os.W_OK):
        raise ZipOverlayError(f"cannot create {base}: make its folder writable")
    if system.is_link(base) or os.path.isfile(base):
        raise ZipOverlayError(
            f"{base} is in the way, and a mount never replaces one: move it away, or delete it"
        )
