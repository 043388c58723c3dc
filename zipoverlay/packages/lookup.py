"""From what people type for a package to its zip, and back."""

import difflib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from zipoverlay import system
from zipoverlay.archive import Archive, Pool
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.vfs import Tree, base_path
from zipoverlay.yarn.graph import Graph, label_packages, read_graph
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.packagejson import parse_package_json
from zipoverlay.yarn.project import state_path

_ZIP_NAME = re.compile(
    r"(?P<slug>.+?)-(?:npm-(?P<version>\d+\.\d+\.\d+.*)|[a-z+]+)-[0-9a-f]{10}-[0-9a-z]+\.zip"
)
_PACKAGE_FOLDER = re.compile(rb"node_modules/(?:@[^/]+/)?[^@/][^/]*")
_SUGGESTIONS = 3


@dataclass(frozen=True, slots=True)
class PackageRef:
    """A zip, as the package that it holds."""

    archive: bytes
    """The zip's file name."""
    folder: bytes
    """Such as `b"node_modules/ms"`; empty for a zip that is no Yarn package."""
    name: str
    version: str | None
    label: str
    """What to type for this package and no other."""
    locator: Locator | None
    """None outside a project, and for a zip that the project no longer uses."""
    storage: str
    """The folder with its notes and its build record and, unless it is unplugged, its changes."""
    unplugged: str | None = None
    """The package's own folder, if Yarn has unpacked the zip for the project to use."""

    @property
    def has_own_parent(self) -> bool:
        """Whether it lies in a folder of its own, as in `.yarn/unplugged/SLUG/node_modules/NAME`.

        The other linkers have none. There the package's `node_modules` holds other packages.
        """
        return self.unplugged is not None and Path(self.unplugged).is_relative_to(self.storage)

    def on_disk(self, inner: bytes) -> Path:
        """Where a change to a path in the archive lies."""
        if self.unplugged is None:
            return Path(self.storage, os.fsdecode(inner))
        return Path(os.path.normpath(os.path.join(self.unplugged, self.relative(inner))))

    @property
    def path(self) -> str:
        """The package's folder as `OverlayFS` takes it or, if it is unplugged, on disk."""
        if self.unplugged is not None:
            return self.unplugged
        return os.fsdecode(self.archive + b"/" + self.folder if self.folder else self.archive)

    def relative(self, inner: bytes) -> str:
        """A path in the archive, seen from the package's folder."""
        prefix = self.folder + b"/" if self.folder else b""
        if inner.startswith(prefix):
            return os.fsdecode(inner[len(prefix) :])
        return os.fsdecode(posixpath.relpath(b"/" + inner, b"/" + self.folder))

    def inner(self, relative: str) -> bytes:
        """The reverse of `relative`."""
        return posixpath.normpath(posixpath.join(b"/", self.folder, os.fsencode(relative)))[1:]

    def answers_to(self, spec: str) -> bool:
        """Whether `spec` could mean this package, among others."""
        versions = f"{self.name}@{self.version}", f"{self.name}@npm:{self.version}"
        names = self.label, self.name, *versions, str(self.locator or self.name)
        return spec in names or _is_archive(self.archive, spec)


class PackageError(ZipOverlayError, LookupError):
    """What was typed names no zipped package, or several."""


class UnknownPackage(PackageError):
    """No zip in use has that name."""


class NotZipped(UnknownPackage):
    """The package is an ordinary folder, at `location`."""

    def __init__(self, name: str, what: str, location: str) -> None:
        super().__init__(name, what, location)  # Unpickling passes these again.
        self.location = location

    def __str__(self) -> str:
        text = "{} is {}, so it is an ordinary folder that needs no overlay: its files are in {}"
        return text.format(*self.args)


def require_one(spec: str, labels: Collection[str]) -> None:
    if len(labels) > 1:
        raise PackageError(f"{spec} is ambiguous: name {either(labels)}")


def either(choices: Iterable[str]) -> str:
    *others, last = map(system.quote, sorted(choices))
    return f"{', '.join(others)} or {last}" if others else last


class Packages:
    """The packages of a tree as they are now. Keep one for several questions."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.manifest: Manifest | None = None
        self.graph: Graph | None = None
        if isinstance(tree.catalog, ProjectCatalog):
            tree.catalog.refresh()
            self.manifest, self.graph = tree.catalog.manifest, read_graph(tree.catalog.manifest)

    @cached_property
    def installed(self) -> dict[bytes, PackageRef]:
        """A project's zipped packages, by archive."""
        found = {}
        for label, package in label_packages(self.graph).items() if self.graph else ():
            archive, folder, version = package.archive, package.folder, package.version
            assert archive is not None and folder is not None
            storage = self.tree.layer_folder(archive)
            if version is None and (read := self._read(archive, storage)):
                version = read.version
            found[archive] = PackageRef(
                archive, folder, package.name, version, label, package.locator, storage
            )
        return found

    @cached_property
    def unplugged(self) -> list[PackageRef]:
        """One for each folder: a package with peers has one for each instance.

        The manifest does not name their zips, so `archive` is only how that name starts.
        """
        if self.manifest is None or self.graph is None:
            return []
        packages = self.graph.packages.values()
        folders = {
            package.location: package
            for package in packages
            if package.archive is None and package.link_type == "HARD"
            # An emptied package, as `rm -r LINK/` leaves on the `pnpm` linker, counts as deleted.
            if system.names_in(package.location)
        }
        found = []
        for location, package in folders.items():
            name, version, locator = package.name, package.version, package.locator
            folder = f"node_modules/{name}"
            label = f"{name}@{'-'.join(filter(None, (version, locator.slug[-10:])))}"
            home = Path(location)
            storage = home.parents[folder.count("/")] if len(home.parents) > 2 else home
            # Nothing of ours may lie in a `node_modules`, where Yarn 3's store has such folders.
            if storage.name != locator.slug or storage.parent.name == ".store":
                storage = state_path(self.manifest.root) / "unplugged" / locator.slug
            archive, inner = os.fsencode(locator.physical.slug), os.fsencode(folder)
            identity = archive, inner, name, version, label, locator.physical
            found.append(PackageRef(*identity, str(storage), str(home)))
        locators = {each.locator.physical for each in packages} if found else ()
        return with_short_labels(found, found, (each.name for each in locators))

    @cached_property
    def in_use(self) -> list[PackageRef]:
        """The packages that Node reads, other than workspaces and links."""
        return [*filter(self.uses, self.installed.values()), *self.unplugged]

    def uses(self, zipped: PackageRef) -> bool:
        """A package with peers keeps its zip in the manifest, even once it is unplugged."""
        return zipped.locator is not None and zipped.locator not in self._unplugged_locators

    def instances(self, spec: str) -> list[PackageRef]:
        """The package that `spec` means or, if it is unplugged, each of its folders.

        `spec` is a name, `name@version`, a label, an alias, a locator or a zip's name.
        """
        graph = self.graph
        for archive in self.tree.catalog.names():
            if _is_archive(archive, spec) and (graph is None or spec.endswith(".zip")):
                return [self.at(self.tree.layer_folder(archive))]
        if graph is None:
            # Yarn starts a zip's name with its package's, which spares opening all the others.
            likely = self._in_folder(_slug(_name_in(spec)))
            found = _matching(likely, spec) or _matching(self._in_folder(b""), spec)
        elif direct := graph.top_level.dependencies.get(spec):
            own = graph.packages.get(direct) or graph.packages[direct.physical]
            # A `link:` dependency can point into another package's zip.
            owner = self.installed[own.archive].locator if own.archive in self.installed else direct
            found = [each for each in self.in_use if owner and each.locator == owner.physical]
            found.sort(key=lambda each: each.unplugged != own.location)
        else:
            found = _matching(self.in_use, spec)
        if not found:
            raise self._not_found(spec)
        require_one(spec, {each.archive: each.label for each in found}.values())
        return found

    def find_zipped(self, spec: str) -> PackageRef:
        package = self.instances(spec)[0]
        if package.unplugged is not None:
            raise NotZipped(package.name, "unplugged", package.unplugged)
        return package

    def at(self, storage: str) -> PackageRef:
        """The package of a layer's folder. If the zip is gone, its name and its changes tell."""
        archive = os.fsencode(os.path.basename(storage))
        if archive in self.installed:
            return replace(self.installed[archive], storage=storage)
        package = (
            self._read(archive, storage)
            or read_package(archive, base_path(storage), storage)
            or _guess(archive, storage)
        )
        others = self.namesakes(package.name) if self.graph is None else []
        return next((replace(p, storage=storage) for p in others if p.archive == archive), package)

    def namesakes(self, name: str) -> list[PackageRef]:
        """The zips in the cache that hold a package of this name."""
        return [package for package in self._in_folder(_slug(name)) if package.name == name]

    @cached_property
    def _unplugged_locators(self) -> set[Locator | None]:
        return {package.locator for package in self.unplugged}

    def _not_found(self, spec: str) -> UnknownPackage:
        if (graph := self.graph) is None:
            return _unknown(spec, self._in_folder(b""), "no zip holds a package")
        direct = graph.top_level.dependencies.get(spec)
        folders = [each for each in graph.packages.values() if each.archive is None]
        for package in folders:
            names = package.name, f"{package.name}@{package.version}", str(package.locator)
            if package.locator.physical == direct.physical if direct else spec in names:
                what = "unplugged" if package.link_type == "HARD" else "linked"
                if package.locator.physical in graph.workspaces:
                    what = "a workspace"
                return NotZipped(package.name, what, package.location)
        others = [*(each.name for each in folders), *graph.top_level.dependencies]
        return _unknown(spec, self.installed.values(), "the project has no package", others)

    def _in_folder(self, prefix: bytes) -> list[PackageRef]:
        archives = sorted(name for name in self.tree.catalog.names() if name.startswith(prefix))
        layers = ((archive, self.tree.layer_folder(archive)) for archive in archives)
        packages = [self._read(*layer) or _not_in_project(*layer) for layer in layers]
        return with_short_labels(packages, packages, (each.name for each in packages))

    def _read(self, archive: bytes, storage: str) -> PackageRef | None:
        with suppress(OSError):
            return read_package(archive, self.tree.catalog.locate(archive) or "", storage)
        return None


def with_short_labels(
    packages: list[PackageRef], rivals: Iterable[PackageRef], names: Iterable[str] = ()
) -> list[PackageRef]:
    """A label becomes `name@version` if only one of `rivals` has that version.

    It becomes the bare name if that also occurs just once in `names`.
    """
    namesakes, twins = Counter(names), Counter((each.name, each.version) for each in rivals)

    def label(package: PackageRef) -> str:
        name, version = package.name, package.version
        if not package.folder or twins[name, version] > 1:
            return package.label
        return name if namesakes[name] == 1 else f"{name}@{version}" if version else package.label

    return [replace(package, label=label(package)) for package in packages]


def read_package(name: bytes, path: str, storage: str) -> PackageRef | None:
    """What the zip at `path` says of itself. None if it cannot be read."""
    with suppress(OSError), closing(Pool()) as descriptors:
        archive = Archive(path, descriptors)
        homes = list(filter(_PACKAGE_FOLDER.fullmatch, archive.directories))
        if len(homes) != 1 or len(archive.directories[b""]) != 1:
            return _not_in_project(name, storage)
        (folder,) = homes
        version = published_field(archive, folder, "version")
        return _not_in_project(name, storage, os.fsdecode(folder.partition(b"/")[2]), version)
    return None


def published_field(archive: Archive, folder: bytes, name: str) -> Any:
    """From the package.json in a zip's `folder`. None if that lacks it, or cannot be read."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        data = archive.read_all(archive.directories[folder][b"package.json"])
        return parse_package_json(data)[name]
    return None


def _guess(archive: bytes, storage: str) -> PackageRef:
    """A zip's name does not show where a scope ends, but the folders of its changes do."""
    modules = Path(storage, "node_modules")
    names = []
    with suppress(OSError):
        folders = (*modules.glob("[!@]*/"), *modules.glob("@*/*/"))
        names = [folder.relative_to(modules).as_posix() for folder in folders]
    names = [name for name in names if archive.startswith(_slug(name) + b"-")]
    if not names and (parts := _ZIP_NAME.fullmatch(os.fsdecode(archive))):
        slug = parts["slug"]
        names = [slug.replace("-", "/", 1) if slug.startswith("@") else slug]
    return _not_in_project(archive, storage, max(names, key=len, default=""))


def _not_in_project(
    archive: bytes, storage: str, name: str = "", version: object = None
) -> PackageRef:
    """With no `name`, the zip holds no package. Its own name stands in for a missing `version`."""
    label = os.fsdecode(archive)
    if not name:
        return PackageRef(archive, b"", label[:-4], None, label, None, storage)
    parts = _ZIP_NAME.fullmatch(label)
    known = version if isinstance(version, str) else parts["version"] if parts else None
    folder = os.fsencode(f"node_modules/{name}")
    return PackageRef(archive, folder, name, known, label, None, storage)


def _slug(name: str) -> bytes:
    return os.fsencode(name.replace("/", "-"))


def _name_in(spec: str) -> str:
    return spec[:1] + spec[1:].partition("@")[0]


def _is_archive(archive: bytes, spec: str) -> bool:
    """The view drops `.zip`, and a shell completes the whole path to a zip."""
    typed = os.fsencode(spec)
    return typed == archive[:-4] or os.path.basename(typed.rstrip(b"/")) == archive


def _matching(packages: list[PackageRef], spec: str) -> list[PackageRef]:
    exact = [package for package in packages if package.label == spec]
    return exact or [package for package in packages if package.answers_to(spec)]


def _unknown(
    spec: str, packages: Iterable[PackageRef], problem: str, others: Iterable[str] = ()
) -> UnknownPackage:
    packages, name = list(packages), _name_in(spec)
    if versions := [each for each in packages if each.name == name]:
        choices = (
            f"{name}@{each.version}" if each.label == name and each.version else each.label
            for each in versions
        )
        return UnknownPackage(f"{problem} {spec}: did you mean {either(choices)}?")
    names = sorted({*(each.name for each in packages), *others})
    if spec.endswith(".zip"):
        name, names = spec, [os.fsdecode(each.archive) for each in packages]
    nearest = [each for each in names if each.endswith(f"/{name}")]
    nearest += difflib.get_close_matches(name.lower(), names, _SUGGESTIONS)
    if not nearest:
        return UnknownPackage(f"{problem} {spec}: name one as in package.json, or by its zip")
    nearest = list(dict.fromkeys(nearest))[:_SUGGESTIONS]
    return UnknownPackage(f"{problem} {spec}: did you mean {either(nearest)}?")
