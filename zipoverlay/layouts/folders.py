"""Packages and `node_modules` folders as the view's values."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Mapping

from zipoverlay.layouts.entries import Folder, Item
from zipoverlay.yarn.graph import Graph, Package

_NODE_MODULES = b"node_modules"
_NOT_SOURCE = frozenset({b".yarn", b".git", b".pnp.cjs", b".pnp.data.json", b".pnp.loader.mjs"})


class PackageFolders:
    """Makes the `Folder` that shows each package of one graph."""

    def __init__(self, graph: Graph) -> None:
        self._workspaces = {graph.packages[w].location for w in graph.workspaces}
        self._workspaces |= graph.other_workspaces
        self._towards_workspaces: defaultdict[str, set[str]] = defaultdict(set)
        for folder in self._workspaces:
            while (parent := posixpath.dirname(folder)) != folder:
                self._towards_workspaces[parent].add(folder)
                folder = parent

    def show(self, package: Package, nested: Mapping[str, Item]) -> Folder:
        """`package` with `nested` in its `node_modules`."""
        if package.archive is not None:
            backing = b"%b/%b" % (package.archive, package.folder or b"")
            folder = Folder(backing=backing, alias=True)
        elif package.link_type == "HARD":
            folder = Folder(disk=package.location)
        else:
            folder = self._source(package.location, package.discard_from_lookup)
        if not nested:
            return folder
        behind = Folder() if _NODE_MODULES in folder.masked else _below(folder, _NODE_MODULES)
        return folder._replace(entries={**folder.entries, _NODE_MODULES: holding(nested, behind)})

    def _source(self, location: str, keeps_modules: bool) -> Folder:
        """The user's own folder, less every tree inside it: those would lead back to the view."""
        masked = _NOT_SOURCE
        if not keeps_modules or location in self._workspaces:
            masked |= {_NODE_MODULES}
        inner: dict[bytes, Item] = {
            name: self._source(folder, keeps_modules=True)
            for folder in sorted(self._towards_workspaces.get(location, ()))
            if (name := os.fsencode(posixpath.basename(folder))) not in masked
        }
        return Folder(inner, disk=location, is_user_source=True, masked=masked)


def holding(tree: Mapping[str, Item], behind: Folder) -> Folder:
    """`behind` with the entries of `tree`. Those such as `@scope/name` get a folder between."""
    folders: defaultdict[bytes, dict[bytes, Item]] = defaultdict(dict)
    for path, item in tree.items():
        folder, _, name = os.fsencode(path).rpartition(b"/")
        folders[folder][name] = item
    entries = folders.pop(b"", {})
    for folder, members in folders.items():
        entries[folder] = _below(behind, folder)._replace(entries=members)
    return behind._replace(entries=entries)


def _below(folder: Folder, name: bytes) -> Folder:
    if folder.disk is not None:
        return Folder(
            disk=posixpath.join(folder.disk, os.fsdecode(name)),
            is_user_source=folder.is_user_source,
        )
    if folder.backing is not None:
        return Folder(backing=b"%b/%b" % (folder.backing, name), alias=folder.alias)
    return Folder()
