"""Everything that an export holds, listed before a byte of it is written."""

import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass

from zipoverlay.errors import ZipOverlayError
from zipoverlay.export.exclusions import Exclusions
from zipoverlay.export.generated import gather_generated
from zipoverlay.export.links import Links
from zipoverlay.export.marks import MARK
from zipoverlay.export.packagemap import mapped_tree
from zipoverlay.export.screening import SecretScreen
from zipoverlay.layouts.commands import lockfile_bins
from zipoverlay.layouts.entries import Folder, Text
from zipoverlay.layouts.folders import holding
from zipoverlay.layouts.model import Layout, LayoutError
from zipoverlay.layouts.nested import hoisted
from zipoverlay.vfs import Tree
from zipoverlay.view import Entry, Member, Node, View, walk
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.project import Project


@dataclass(frozen=True, slots=True)
class Contents:
    members: list[Member]
    """Folders and files only, each with the permissions that it gets."""
    left_out: list[tuple[str, str]]
    """The path that each would have had, and what it is."""
    duplicates: Mapping[str, list[str]]


def list_contents(
    project: Project,
    tree: Tree,
    whole: Graph,
    part: Graph,
    destination: str,
    screen: SecretScreen,
    *,
    package_map: bool,
) -> Contents:
    """`part` is the selected part of the project's graph, `whole`."""
    _require_present(part)
    exclusions = Exclusions(
        [destination, *stores(project, tree, whole)],
        [whole.packages[workspace].location for workspace in whole.workspaces],
    )
    view, bins = View(tree, private=exclusions), lockfile_bins(project.root)
    generated = gather_generated(project, view, whole, part)
    if package_map:
        layout = Layout({".": mapped_tree(part, bins, generated)}, {})
    else:
        try:
            layout = hoisted(part, bins)
        except LayoutError as error:
            cause = str(error).rpartition(";")[0] or error
            raise LayoutError(f"{cause}; export with --package-map") from None
    node_modules = _with_generated(view, holding(layout.trees["."], Folder()), generated)
    own = view.folder(Folder(disk=part.top_level.location, is_user_source=True))
    mark = view.children(view.folder(Folder({MARK: Text(b"")})))[MARK]

    contents = Contents([(MARK, _normalized(mark))], [], layout.duplicates)
    links = Links(project, view, exclusions, part, node_modules, contents.left_out)
    top = _joined(view, own, {b"node_modules": node_modules})
    for path, entry in walk(view, top, follow=links.follow, keep=screen.admits):
        if not (entry.is_file or entry.is_folder):
            contents.left_out.append((os.fsdecode(path), entry.kind))
        elif path:
            contents.members.append((path, _normalized(entry, is_secret=path in screen.included)))
    return contents


def stores(project: Project, tree: Tree, graph: Graph) -> set[str]:
    """Where Yarn and zipoverlay keep packages, which settings can move out of `.yarn`."""
    found = {tree.overlay, str(project.overlay), str(project.view), str(project.manifest_path)}
    for package in graph.packages.values():
        if package.archive is not None:
            found.add(package.location.rpartition(f"/{os.fsdecode(package.archive)}/")[0])
        elif package.link_type == "HARD" and "/node_modules/" in package.location:
            found.add(package.location.rpartition("/node_modules/")[0])
    return found


def _normalized(entry: Entry, *, is_secret: bool = False) -> Entry:
    """Permissions that no umask has shaped. A secret file that was closed to others stays so."""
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


def _with_generated(view: View, tree: Folder, generated: Mapping[str, Entry]) -> Entry:
    entries, empty = view.children(view.folder(Folder(tree.entries))), view.folder(Folder())
    for full_name, entry in generated.items():
        scope, _, name = os.fsencode(full_name).rpartition(b"/")
        if not scope:
            entries.setdefault(name, entry)
        elif (members := entries.get(scope)) is None or members.is_folder:
            entries[scope] = _joined(view, members.node if members else empty, {name: entry})
    return _joined(view, empty, entries)


def _joined(view: View, folder: Node, added: Mapping[bytes, Entry]) -> Entry:
    return Entry(_Joined(folder, added), view.run(folder.attributes))


class _Joined(Node):
    """A folder with entries from elsewhere in front of its own. It can only be walked."""

    def __init__(self, folder: Node, added: Mapping[bytes, Entry]) -> None:
        self._folder = folder
        self._added = added

    @property
    def real_path(self) -> bytes | None:
        return self._folder.real_path

    def entries(self) -> dict[bytes, Entry]:
        return dict(sorted({**self._folder.entries(), **self._added}.items()))
