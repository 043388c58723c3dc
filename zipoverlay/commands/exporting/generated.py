"""What tools have generated under a mounted `node_modules`, gathered for the export's only one."""

import os
import posixpath

from zipoverlay import layouts
from zipoverlay.layouts.entries import TOOLS_LAYER, Folder
from zipoverlay.layouts.places import tools_layer, workspace_paths
from zipoverlay.layouts.store import STORE
from zipoverlay.view.reader import Node, Reader, generated
from zipoverlay.yarn.graph import Graph


def gather_generated(reader: Reader, whole: Graph, part: Graph) -> dict[str, Node]:
    """By the name that loads each, such as `.prisma` or `@types/made`.

    A generator writes beside its own package, which may lie in the store or in the tree of a
    workspace around the exported one. Of two namesakes, the nearer to that workspace wins.
    """
    store = b"%b/%b" % (TOOLS_LAYER, STORE.encode())
    stored = reader.children(Folder(backing=store))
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
    found: dict[str, Node] = {}
    for place in places:
        for name, node in generated(reader, Folder(backing=place)).items():
            if name.startswith(b"@") and isinstance(node, Folder):
                for inner, member in reader.children(node).items():
                    found[os.fsdecode(name + b"/" + inner)] = member
            else:
                found[os.fsdecode(name)] = node
    # Under a package's name lies only what was written into that package's `node_modules`.
    installed = {name for package in whole.packages.values() for name in package.dependencies}
    return {name: node for name, node in found.items() if name not in installed}
