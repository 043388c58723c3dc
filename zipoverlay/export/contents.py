"""Everything that an export holds, listed before a byte of it is written."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.export.exclusions import MARK, Exclusions
from zipoverlay.export.links import Links
from zipoverlay.export.packagemap import mapped_tree
from zipoverlay.export.secrets import SecretScreen
from zipoverlay.export.selection import Scope
from zipoverlay.layouts.commands import lockfile_bins
from zipoverlay.layouts.entries import Folder, Item, Text
from zipoverlay.layouts.folders import holding
from zipoverlay.layouts.instances import flat, workspace_paths
from zipoverlay.layouts.model import Layout, LayoutError
from zipoverlay.layouts.nested import hoisted
from zipoverlay.layouts.tool_folders import in_stores, package_names, tool_names, tools_layer
from zipoverlay.view import Entry, Member, View, walk
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.tree import read_tree

_CACHES = frozenset({".cache", ".vite", ".vite-temp", ".vitest", ".tmp", ".temp", ".turbo"})


class Contents(NamedTuple):
    members: list[Member]
    """Folders and files only, each with the permissions that it gets."""
    left_out: list[tuple[str, str]]
    """Special files and links that cannot be followed: the path, and a description."""
    duplicates: Mapping[str, list[str]]
    """The places of each package that needed more than one."""


def list_contents(scope: Scope, dest: str, screen: SecretScreen, *, package_map: bool) -> Contents:
    _require_present(part := scope.part)
    workspaces = [scope.whole.packages[each].location for each in scope.whole.workspaces]
    exclusions = Exclusions([dest, *scope.stores], workspaces)
    view, bins = View(scope.tree, private=exclusions.is_unlisted), lockfile_bins(scope.project.root)
    made, left_out = _gather_generated(scope), []
    generated = {name: item for name, path in made.items() if (item := _item_at(path))}
    for name in sorted(made.keys() - generated.keys()):
        left_out.append((f"node_modules/{name}", view.real(system.encode_path(made[name])).kind))
    if package_map:
        layout = Layout({".": mapped_tree(part, bins, generated)}, {})
    else:
        try:
            layout = hoisted(part, bins)
        except LayoutError as error:
            raise ZipOverlayError(f"{error.args[0]}; export with --package-map") from None
    node_modules = holding({**generated, **layout.trees["."]}, Folder())
    own = Folder({b"node_modules": node_modules}, disk=part.top_level.location, is_user_source=True)
    mark = view.children(view.folder(Folder({MARK: Text(b"")})))[MARK]

    contents = Contents([(MARK, _normalized(mark))], left_out, layout.duplicates)
    links = Links(scope, view, exclusions, view.folder(node_modules), contents.left_out)
    for path, entry in walk(view, view.folder(own), follow=links.follow, keep=screen.admits):
        if not (entry.is_file or entry.is_folder):
            contents.left_out.append((os.fsdecode(path), entry.kind))
        elif path:
            contents.members.append((path, _normalized(entry, is_secret=path in screen.included)))
    return contents


def _normalized(entry: Entry, *, is_secret: bool = False) -> Entry:
    """The entry with mode 755 or 644, whatever the umask. A private secret file stays private."""
    mode = 0o755 if entry.is_folder or entry.is_executable else 0o644
    if is_secret and entry.is_file and not entry.attributes.mode & stat.S_IROTH:
        mode &= stat.S_IRWXU
    kind = stat.S_IFMT(entry.attributes.mode)
    return entry._replace(attributes=entry.attributes._replace(mode=kind | mode))


def _require_present(graph: Graph) -> None:
    """A `link:` may lead to a folder that is yet to be made. Any other is needed."""
    for package in graph.packages.values():
        on_disk = package.archive is None and not package.discard_from_lookup
        if on_disk and not os.path.isdir(package.location):
            raise ZipOverlayError(f"{package.location} is missing; run `yarn install`")


def _gather_generated(scope: Scope) -> dict[str, Path]:
    """What tools have put in `node_modules`, by the name that loads each, such as `.prisma`.

    A generator writes beside its own package, which may lie in a store or in the tree of a
    workspace around the exported one. If two have one name, the nearer to that workspace wins.
    """
    project, whole, part, overlay = scope.project, scope.whole, scope.part, scope.tree.overlay
    trees = [
        folder
        for path in workspace_paths(whole)
        if path == "." or Path(part.top_level.location).is_relative_to(project.root / path)
        for folder in (tools_layer(overlay, path), project.root / path / "node_modules")
    ]
    instances, packages = _instance_folders(project, part), package_names(whole)
    stored = [each for tree in trees for each in in_stores(tree) if each.parent.name in instances]
    return {
        name: folder / name
        for folder in (*stored, *trees)
        for name in tool_names(folder, packages)
        if name not in _CACHES
        # Under Plug'n'Play, a plain name in a real folder is what some installer has left.
        if name[0] in ".@" or project.has_tree or folder.is_relative_to(overlay)
    }


def _item_at(path: Path) -> Item | None:
    """None for a pipe, a socket or a device."""
    if path.is_file():
        return Text(path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
    return Folder(disk=system.with_slashes(path)) if path.is_dir() else None


def _instance_folders(project: Project, part: Graph) -> set[str]:
    """The names that the exported packages may have in a store."""
    names = set(flat(part).values())
    if project.has_tree:
        wanted = {locator.physical for locator in part.packages}
        places = read_tree(project.read_manifest()).places
        paths = [path for path, placed in places.items() if placed.locator in wanted]
        paths += [each.location for each in part.packages.values() if each.archive is None]
        names |= {path.rpartition("/.store/")[2].partition("/")[0] for path in paths}
    return names
