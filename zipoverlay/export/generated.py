"""What tools have generated under a mounted `node_modules`, gathered for the export's only one."""

import os
import posixpath

from zipoverlay import layouts
from zipoverlay.layouts.entries import STORE, TOOLS_LAYER, Folder
from zipoverlay.layouts.places import tools_layer, workspace_paths
from zipoverlay.view import Entry, View
from zipoverlay.view.project import tool_output
from zipoverlay.yarn.graph import Graph


def gather_generated(view: View, whole: Graph, part: Graph) -> dict[str, Entry]:
    """By the name that loads each, such as `.prisma` or `@types/made`.

    A generator writes beside its own package, which may lie in the store or in the tree of a
    workspace around the exported one. If two have one name, the nearer to that workspace wins.
    """
    store = b"%b/%b" % (TOOLS_LAYER, STORE.encode())
    stored = view.children(view.folder(Folder(backing=store)))
    places = [
        b"%b/%b/node_modules" % (store, name)
        for name in sorted(map(str.encode, layouts.flat(part).values()))
        if name in stored
    ]
    own = posixpath.relpath(part.top_level.location, whole.top_level.location)
    places += [
        tools_layer(path)
        for path in workspace_paths(whole)
        if path == "." or f"{own}/".startswith(f"{path}/")
    ]
    found: dict[str, Entry] = {}
    for place in places:
        for name, entry in tool_output(view, Folder(backing=place)).items():
            if name.startswith(b"@") and entry.is_folder:
                for inner, member in view.children(entry.node).items():
                    found[os.fsdecode(name + b"/" + inner)] = member
            else:
                found[os.fsdecode(name)] = entry
    # Under a package's name lies only what was written into that package's `node_modules`.
    installed = {name for package in whole.packages.values() for name in package.dependencies}
    return {name: entry for name, entry in found.items() if name not in installed}
