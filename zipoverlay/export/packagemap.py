"""The flat `node_modules`, and the map from which Node learns who gets which folder.

The format is that of Node's `--experimental-package-map`. Under `packages`, each key has a `url`,
relative to the map, and `dependencies`, from the names that it may load to other keys.
"""

import json
import os
from collections.abc import Collection, Mapping
from urllib.parse import quote

from zipoverlay.layouts.commands import Bins, launchers
from zipoverlay.layouts.entries import Item, Text
from zipoverlay.layouts.folders import PackageFolders
from zipoverlay.layouts.instances import flat, gather
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.locator import Locator

MAP = ".package-map.json"

_TOP = "."
# A relative URL for the export's own folder ends in a slash, and Node 26 matches no file to such a
# path. So the workspace's files get their dependencies from the entry of last resort, the root.
_ANYWHERE = "/"
_URLS = {_TOP: "..", _ANYWHERE: "/"}


def mapped_tree(graph: Graph, bins: Bins, generated: Collection[str]) -> dict[str, Item]:
    """`generated` names the other folders that will lie in it, which every package may load."""
    top = graph.top_level.locator
    keys = {**flat(graph), top: _TOP}
    folders = PackageFolders(graph)
    entries: dict[str, Item] = {
        key: folders.show(graph.packages[locator], {})
        for locator, key in keys.items()
        if locator != top
    }
    direct = [(t, f"/node_modules/{keys[t]}") for t in graph.top_level.dependencies.values() if t]
    return entries | launchers("", direct, bins) | {MAP: Text(_map(graph, keys, generated))}


def _map(graph: Graph, keys: Mapping[Locator, str], generated: Collection[str]) -> bytes:
    def keyed(needs: Mapping[str, Locator | None]) -> dict[str, str]:
        return {name: keys[target] for name, target in needs.items() if target and target in keys}

    top = graph.top_level
    shared = {name: name for name in generated}
    # As in Plug'n'Play, a package that forgot to declare a name gets the top level's.
    fallback = keyed(graph.fallback_pool) | keyed(top.dependencies)
    dependencies = dict.fromkeys(generated, shared | keyed(top.dependencies))
    for locator, needs in gather(graph, graph.workspaces).items():
        forgiven = graph.fallback_enabled and locator not in graph.fallback_excluded
        own_name = {top.name: _TOP} if locator == top.locator else {}
        spare = fallback if forgiven else {}
        dependencies[keys[locator]] = shared | spare | own_name | keyed(needs)
    dependencies[_ANYWHERE] = dependencies[_TOP]
    packages = {key: {"url": _url(key), "dependencies": each} for key, each in dependencies.items()}
    return json.dumps({"packages": packages}, sort_keys=True, separators=(",", ":")).encode()


def _url(key: str) -> str:
    return _URLS.get(key) or "./" + quote(os.fsencode(key), safe="/@+")
