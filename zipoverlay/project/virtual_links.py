"""Makes the virtual paths of workspaces and unplugged packages exist for native programs.

Plug'n'Play gives a package with peers a path such as `.yarn/__virtual__/ID/1/packages/ui`, which
only its own patched `fs` can open. Here `ID/1` becomes a real folder, with links in it. Resolvers
that know such paths never look at those links. One at `ID` or `1` they would follow, and so lose
the peers.
"""

import os
import re
from pathlib import Path

from zipoverlay import system
from zipoverlay.layouts.entries import Item, Link
from zipoverlay.project.links import GITIGNORE, source_entries
from zipoverlay.yarn.manifest import VIRTUAL, VIRTUAL_PATH, Manifest


def virtual_links(manifest: Manifest) -> dict[str, Item]:
    """Each link by its path."""
    root = os.path.realpath(manifest.root)
    beside_workspaces = source_entries(root)
    found: dict[str, Item] = {}
    for location in manifest.locations.values():
        parts = location not in manifest.in_view and VIRTUAL_PATH.fullmatch(os.fsdecode(location))
        if not parts or not re.fullmatch("[0-9]{1,3}", parts["depth"] or ""):
            continue
        virtual = Path(os.path.normpath(os.path.join(root, parts["base"], VIRTUAL)))
        above = Path(os.path.normpath(virtual.parent / ("../" * int(parts["depth"]))))
        package = above / f".{parts['rest']}"
        if not package.is_dir():  # It is for another platform.
            continue
        # The link is as high as it can be with no loop, so that `../` works from the package.
        steps = (*reversed(package.parents), package)
        targets = [step for step in steps if not virtual.is_relative_to(step)][:1]
        if virtual.parent != above:
            targets += [Path(root, name) for name in beside_workspaces]
        base = os.path.join(os.path.realpath(virtual.parent), virtual.name)
        for target in targets:
            if target.is_relative_to(above) and (system.HAS_SYMLINKS or target.is_dir()):
                path = os.path.join(base, parts["id"], parts["depth"], target.relative_to(above))
                found |= {path: Link.to(str(target)), os.path.join(base, ".gitignore"): GITIGNORE}
    return found
