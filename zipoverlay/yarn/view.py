"""The folders that a mount makes up, described as values for a server to present."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.manifest import PACKAGES, VIRTUAL, Manifest, package_folder

#: How the names of the layers start that have no zip, and keep what tools put in `node_modules`.
TOOLS_LAYER = b".node_modules"

_PACKAGES = PACKAGES.encode()
_VIRTUAL = VIRTUAL.encode()


class Link(NamedTuple):
    """A symbolic link."""

    target: bytes


class Text(NamedTuple):
    """A file with fixed content."""

    content: bytes
    mode: int = 0o444


class Folder(NamedTuple):
    """A directory that shows `entries`, and beside them the content of `backing` or of `disk`.

    Either of those may be missing, and is then made when something is first written here.
    """

    entries: Mapping[bytes, "Item"] = MappingProxyType({})
    backing: bytes | None = None
    """A tree path."""
    unlisted: frozenset[bytes] = frozenset()
    """Names that resolve but are left out of listings, which keeps crawlers out."""
    alias: bool = False
    """Whether the backing also shows somewhere else."""
    disk: str | None = None
    """The absolute path of a real folder: an unplugged package, or one of the user's own."""
    precious: bool = False
    """Whether `disk` is the user's own source, which deleting a dependency must not delete."""
    masked: frozenset[bytes] = frozenset()
    """Names in `disk` that are no part of the package."""
    lists_dot_folders: bool = True
    """False for a workspace's `node_modules`. If that lists a dot folder other than `.bin`, Yarn's
    install deletes every other entry, file by file."""


Item: TypeAlias = Folder | Link | Text


class LazyEntries(Mapping[bytes, Item]):
    """Entries that are worked out when someone first looks at them."""

    def __init__(self, build: Callable[[], Mapping[bytes, Item]]) -> None:
        self._build = build

    @cached_property
    def _entries(self) -> Mapping[bytes, Item]:
        return self._build()

    def __getitem__(self, name: bytes) -> Item:
        return self._entries[name]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def plain_view(names: Iterable[bytes]) -> Folder:
    """A folder in which each zip is a folder of the same name."""
    return Folder({name: Folder(backing=name) for name in names})


def project_view(
    manifest: Manifest, names: Iterable[bytes] | None = None, outlined: Container[bytes] = ()
) -> Folder:
    """The content of `.yarn/view`, where the locations of the rewritten manifest lead.

    `names` are the zips to show, if there are more than the manifest's. For those that are
    `outlined`, the folders down to the package's own are made up, so reaching it opens no zip.
    """

    def show(name: bytes, *, alias: bool = False) -> Folder:
        return _outline(name, manifest.homes[name] if name in outlined else (), alias)

    packages = {package_folder(name): show(name) for name in names or manifest.archives}
    instances = {
        virtual_id: Folder({b"0": Folder({package_folder(name): show(name, alias=True)})})
        for virtual_id, name in manifest.virtuals.items()
    }
    return Folder(
        {
            b".gitignore": Text(b"*\n"),
            _PACKAGES: Folder(
                {**packages, _VIRTUAL: Folder(instances)}, unlisted=frozenset({_VIRTUAL})
            ),
            b"node_modules": Folder(LazyEntries(lambda: _links_by_name(manifest))),
        },
        unlisted=frozenset({_PACKAGES}),
    )


def _outline(backing: bytes, steps: Sequence[bytes], alias: bool) -> Folder:
    if not steps:
        return Folder(backing=backing, alias=alias)
    below = _outline(b"%b/%b" % (backing, steps[0]), steps[1:], alias)
    return Folder({steps[0]: below}, backing=backing, alias=alias)


def _links_by_name(manifest: Manifest) -> dict[bytes, Item]:
    from zipoverlay.yarn.graph import read_graph
    from zipoverlay.yarn.labels import label_packages

    try:
        labelled = label_packages(read_graph(manifest))
    except ZipOverlayError:
        # The mount must outlive a damaged manifest, so that an install can replace it.
        return {}

    links: dict[bytes, Item] = {}
    scopes: dict[bytes, dict[bytes, Item]] = {}
    for label, package in labelled.items():
        assert package.archive is not None and package.folder is not None
        target = b"/".join((b"..", _PACKAGES, package_folder(package.archive), package.folder))
        scope, _, name = os.fsencode(label).rpartition(b"/")
        if scope:
            scopes.setdefault(scope, {})[name] = Link(b"../" + target)
        else:
            links[name] = Link(target)
    return links | {scope: Folder(entries) for scope, entries in scopes.items()}


def graft(folder: Folder, steps: Sequence[bytes], item: Item) -> Folder:
    """`folder` with `item` at the end of `steps`, and folders made for the steps before."""
    if len(steps) > 1:
        below = folder.entries.get(steps[0])
        item = graft(below if isinstance(below, Folder) else Folder(), steps[1:], item)
    return folder._replace(entries={**folder.entries, steps[0]: item})
