"""Where the `node-modules` and `pnpm` linkers have put each package.

Those linkers write no Plug'n'Play manifest, so the plugin writes one for them. It has the form of
`.pnp.data.json` with three more fields: `tree` at the top, and a package's `places` and
`executables`. A package with an install script is left to Yarn, and counts as unplugged.
"""

import functools
import hashlib
import json
import os
import stat
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.manifest import Manifest, split_archive
from zipoverlay.yarn.syml import parse_mapping

#: Ends the seal's name on disk under a FUSE mount. The mount shows it without, so the tree looks
#: installed only while it is mounted.
MOUNTED_SUFFIX = ".mounted"


class PlacedPackage(NamedTuple):
    locator: Locator
    archive: bytes
    folder: bytes
    """Its folder in the zip, such as `b"node_modules/ms"`."""


class InstalledTree(NamedTuple):
    linker: str
    nests_packages: bool
    """Whether a package's own `node_modules` is Yarn's to fill, and not part of the package."""
    places: Mapping[str, PlacedPackage]
    """By the folder's path from the project's root, such as `node_modules/ms`."""
    executables: Mapping[bytes, tuple[str, ...]]
    """For each zip, the paths in it that Yarn makes executable."""
    umask: int
    seal: str | None
    """The file by which Yarn takes the tree for installed: `node_modules/.yarn-state.yml`."""
    seal_digest: str


def read_tree(manifest: Manifest) -> InstalledTree:
    try:
        return _tree(manifest.data)
    except (ValueError, LookupError, TypeError) as error:
        raise ZipOverlayError(
            f"the record of what is installed in {manifest.root} is damaged; run `yarn install`"
        ) from error


def current_places(root: Path, tree: InstalledTree) -> Mapping[str, PlacedPackage]:
    """The places that still are that package's, if a Yarn without the plugin has installed since.

    The `pnpm` linker names a folder after its package, so no folder there changes its meaning.
    """
    seals = root / str(tree.seal), root / f"{tree.seal}{MOUNTED_SUFFIX}"
    if tree.linker != "node-modules" or not (seal := next(filter(os.path.exists, seals), None)):
        return tree.places
    text = seal.read_bytes()
    if hashlib.sha1(text.replace(b"\r\n", b"\n")).hexdigest() == tree.seal_digest:
        return tree.places
    state = parse_mapping(text, seal, remedy="run `yarn install`")
    owners = {
        place: Locator.parse(locator).physical
        for locator, fields in state.items()
        if isinstance(fields, dict)
        for place in fields.get("locations", ())
    }
    return {path: each for path, each in tree.places.items() if owners.get(path) == each.locator}


def deleted_archives(root: Path, tree: InstalledTree, among: Collection[bytes]) -> set[bytes]:
    """Those of these zips whose package has lost every folder that it had in the tree."""
    places = {path: each.archive for path, each in tree.places.items() if each.archive in among}
    return {*places.values()} - {places[path] for path in places if _may_exist(root / path)}


def _may_exist(folder: Path) -> bool:
    try:
        return stat.S_ISDIR(os.stat(folder).st_mode)
    except OSError as error:  # Another user's mount hides what it has.
        return not isinstance(error, FileNotFoundError | NotADirectoryError)


@functools.lru_cache(maxsize=2)
def _tree(data: bytes) -> InstalledTree:
    state = json.loads(data)
    places: dict[str, PlacedPackage] = {}
    executables: defaultdict[bytes, set[str]] = defaultdict(set)
    for name, instances in state["packageRegistryData"]:
        for reference, fields in instances:
            if zipped := fields.get("places") and split_archive(fields["packageLocation"].encode()):
                archive, folder = zipped[1], zipped[2].rstrip(b"/")
                package = PlacedPackage(Locator(name, reference).physical, archive, folder)
                places |= dict.fromkeys(fields["places"], package)
                executables[archive] |= {f"{folder.decode()}/{x}" for x in fields["executables"]}
    about = state["tree"]
    return InstalledTree(
        about["linker"],
        about["nestsPackages"],
        dict(sorted(places.items())),
        {archive: tuple(sorted(paths)) for archive, paths in executables.items()},
        about["umask"],
        about["seal"],
        about["sealDigest"],
    )
