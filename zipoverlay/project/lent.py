"""The `node_modules` folders that `--node-modules` gives a Plug'n'Play project.

A layout stands in for Yarn's linker. Its links and launchers become real files, and each package an
empty folder, which a back end then fills or shows as it does in a tree that Yarn has laid out.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.building import build
from zipoverlay.layouts.duplicates import describe_duplicates, describe_peer_conflicts
from zipoverlay.layouts.entries import Folder, Item, Link, Text
from zipoverlay.layouts.places import source_entries
from zipoverlay.project.links import GITIGNORE, link_to
from zipoverlay.view.project import sealed
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.redirection import LENT_READY


class LentTree(NamedTuple):
    #: For `links.place`.
    skeleton: dict[str, Item]
    #: For a view. See `Site.in_place`.
    packages: Folder
    #: The real folder of each instance.
    locations: Mapping[Locator, str]
    seals: list[str]
    notices: list[str]


def lend(manifest: Manifest, name: str) -> LentTree:
    """Computes the tree, and writes nothing."""
    layout, root = build(manifest, name), str(manifest.root)
    skeleton: dict[str, Item] = {}
    packages: dict[bytes, Item] = {}
    seals = []
    for workspace, tree in layout.trees.items():
        source = os.path.normpath(os.path.join(root, workspace))
        base = os.path.join(source, "node_modules")
        _require_room(base)
        seals.append(os.path.normpath(os.path.join(source, LENT_READY)))
        skeleton |= {seals[-1]: Text(b""), os.path.join(base, ".gitignore"): GITIGNORE}
        folders = [(base, tree)]
        for folder, spec in folders:
            for step, item in spec.entries.items():
                path = os.path.join(folder, os.fsdecode(step))
                if isinstance(item, Folder) and not _is_package(item):
                    folders.append((path, item))
                elif step in spec.unlisted:
                    skeleton |= _self_reference(path, source) if isinstance(item, Link) else {}
                elif isinstance(item, Folder):
                    skeleton[path], packages[_relative(path, root)] = Folder(), item
                else:
                    skeleton[path] = item
    for base, links in layout.beside_unplugged.items():
        if os.access(base, os.W_OK):
            skeleton |= {path: link_to(target) for path, target in links.items()}
    notices = [describe_duplicates(layout.duplicates)] if layout.duplicates else []
    notices = notices if name == "hoisted" else []
    notices += [describe_peer_conflicts(layout.peer_conflicts)] if layout.peer_conflicts else []
    spec = sealed(Folder(packages), {_relative(seal, root): name.encode() for seal in seals})
    return LentTree(skeleton, spec, layout.locations, seals, notices)


def _is_package(folder: Folder) -> bool:
    return folder.disk is not None or folder.backing is not None


def _self_reference(path: str, source: str) -> dict[str, Item]:
    """A workspace finds itself by name. A link to all of it would be a loop for crawlers."""
    if not system.HAS_SYMLINKS:
        return {path: link_to(source)}
    return {
        os.path.join(path, entry): link_to(os.path.join(source, entry))
        for entry in source_entries(source)
    }


def _relative(path: str, root: str) -> bytes:
    return os.fsencode(os.path.relpath(path, root).replace(os.sep, "/"))


def _require_room(base: str) -> None:
    if not os.access(os.path.dirname(base), os.W_OK):
        raise ZipOverlayError(f"cannot create {base}: make its folder writable")
    if system.is_link(base) or os.path.isfile(base):
        raise ZipOverlayError(
            f"{base} is in the way, and a mount never replaces one: move it away, or delete it"
        )
