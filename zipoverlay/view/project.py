"""The generated folders at the top of a view: a project's, and a plain folder of zips'."""

import os
from collections.abc import Container, Iterable, Mapping, Sequence

from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.entries import Folder, Item, LazyEntries, Link, Text
from zipoverlay.yarn.manifest import PACKAGES, VIRTUAL, Manifest, package_folder
from zipoverlay.yarn.tree import InstalledTree

_PACKAGES = PACKAGES.encode()
_VIRTUAL = VIRTUAL.encode()


def plain_view(names: Iterable[bytes]) -> Folder:
    """A folder in which each zip is a folder of the same name."""
    return Folder({name: Folder(backing=name) for name in names})


def project_view(
    manifest: Manifest, names: Iterable[bytes] | None = None, unfetched: Container[bytes] = ()
) -> Folder:
    """The content of `.yarn/view`, where the locations of the rewritten manifest lead.

    `names` are the zips to show, if there are more than the manifest's. For those that are
    `unfetched`, the folders down to the package's own are generated, so reaching it opens no zip.
    """

    def show(name: bytes, *, alias: bool = False) -> Folder:
        return _down_to(name, manifest.homes[name] if name in unfetched else (), alias)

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


def tree_view(tree: InstalledTree, places: Iterable[str]) -> Folder:
    """The packages at some `places` of a tree that Yarn has laid out. See `Site.in_place`."""
    masked = frozenset({b"node_modules"} if tree.nests_packages else ())
    entries: dict[bytes, Item] = {}
    for path in places:
        _, archive, folder = tree.places[path]
        backing = b"%b/%b" % (archive, folder)
        entries[path.encode()] = Folder(backing=backing, alias=True, masked=masked)
    return sealed(Folder(entries), {tree.seal.encode(): b""} if tree.seal else {})


def sealed(top: Folder, seals: Mapping[bytes, bytes]) -> Folder:
    """`top` with these seals, each given as its path and content. See `Backend`."""
    entries = {**top.entries, **{path: Text(content) for path, content in seals.items()}}
    return top._replace(entries=entries, unlisted=top.unlisted.union(seals))


def _down_to(backing: bytes, steps: Sequence[bytes], alias: bool) -> Folder:
    if not steps:
        return Folder(backing=backing, alias=alias)
    below = _down_to(b"%b/%b" % (backing, steps[0]), steps[1:], alias)
    return Folder({steps[0]: below}, backing=backing, alias=alias)


def _links_by_name(manifest: Manifest) -> dict[bytes, Item]:
    from zipoverlay.yarn.graph import label_packages, read_graph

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
