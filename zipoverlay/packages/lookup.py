"""From what people type for a package to its zip, and back."""

from __future__ import annotations

import difflib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from zipoverlay import system
from zipoverlay.archive import Archive, Pool
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.vfs import Tree, base_path, layer_folder
from zipoverlay.yarn.graph import Graph, Package, read_graph
from zipoverlay.yarn.labels import label_packages
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.packagejson import parse_package_json
from zipoverlay.yarn.project import state_path

_MODULES = b"node_modules"
_ZIP_NAME = re.compile(
    r"(?P<slug>.+?)-(?:npm-(?P<version>\d+\.\d+\.\d+.*)|[a-z+]+)-[0-9a-f]{10}-[0-9a-z]+\.zip"
)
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
    unplugged: str | None = None
    """The package's own folder, if Yarn has unpacked the zip for the project to use."""
    records: str = ""
    """The folder for an unplugged package's notes and build record."""

    @property
    def has_own_parent(self) -> bool:
        """Whether it lies in a folder of its own, as in `.yarn/unplugged/SLUG/node_modules/NAME`.

        The other linkers have none. There the package's `node_modules` holds other packages.
        """
        return self.unplugged is not None and Path(self.unplugged).is_relative_to(self.records)

    def on_disk(self, inner: bytes) -> Path:
        """Where a path in the archive lies in an unplugged package."""
        return Path(os.path.normpath(os.path.join(self.path, self.relative(inner))))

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


class PackageError(ZipOverlayError, LookupError):
    """What was typed names no zipped package, or several."""


class UnknownPackage(PackageError):
    """Nothing has that name."""


class NotZipped(PackageError):
    """The package is an ordinary folder, at `location`."""

    def __init__(self, message: str, location: str = "") -> None:
        super().__init__(message)
        self.location = location


def find_package(tree: Tree, spec: str) -> PackageRef:
    """`spec` is a name, `name@version`, a label, an alias, a locator or a zip's name."""
    return Packages(tree).find(spec)


def answers_to(package: PackageRef, spec: str) -> bool:
    """Whether `spec` could mean this package, among others."""
    return _is_archive(package.archive, spec) or spec in (
        package.label,
        package.name,
        f"{package.name}@{package.version}",
        f"{package.name}@npm:{package.version}",
        str(package.locator or package.name),
    )


class Packages:
    """The packages of a tree as they are now. Keep one for several questions."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.graph: Graph | None = None
        if isinstance(tree.catalog, ProjectCatalog):
            tree.catalog.refresh()
            self.graph = read_graph(tree.catalog.manifest)
            self._root = tree.catalog.manifest.root

    @cached_property
    def installed(self) -> dict[bytes, PackageRef]:
        """A project's zipped packages, by archive."""
        labelled = label_packages(self.graph) if self.graph else {}
        found = (self._of_project(label, package) for label, package in labelled.items())
        return {package.archive: package for package in found}

    @cached_property
    def unplugged(self) -> list[PackageRef]:
        """One for each folder: a package with peers has one for each instance.

        The manifest does not name their zips, so `archive` is only how that name starts.
        """
        packages = list(self.graph.packages.values()) if self.graph else []
        folders = {
            package.location: package
            for package in packages
            if package.archive is None and package.link_type == "HARD"
            if os.path.isdir(package.location)
        }
        names = Counter(locator.name for locator in {each.locator.physical for each in packages})
        versions = Counter((each.name, each.version) for each in folders.values())
        found = []
        for location, package in folders.items():
            name, version, locator = package.name, package.version, package.locator
            folder = f"node_modules/{name}"
            if versions[name, version] > 1 or not (version or names[name] == 1):
                label = f"{name}@{'-'.join(filter(None, (version, locator.slug[-10:])))}"
            else:
                label = name if names[name] == 1 else f"{name}@{version}"
            home = Path(location)
            records = home.parents[folder.count("/")] if len(home.parents) > 2 else home
            # Nothing of ours may lie in a `node_modules`, where Yarn 3's store has such folders.
            if records.name != locator.slug or records.parent.name == ".store":
                records = state_path(self._root) / "unplugged" / locator.slug
            archive, inner = os.fsencode(locator.physical.slug), os.fsencode(folder)
            identity = archive, inner, name, version, label, locator.physical
            found.append(PackageRef(*identity, str(home), str(records)))
        return found

    def find_unplugged(self, spec: str) -> list[PackageRef]:
        """The unplugged packages that `spec` means, rather than a zipped one."""
        direct = self.graph.top_level.dependencies.get(spec) if self.graph else None
        if direct is not None:
            return [each for each in self.unplugged if each.locator == direct.physical]
        found = [each for each in self.unplugged if answers_to(each, spec)]
        if exact := [each for each in found if each.label == spec]:
            return exact
        locators = {each.locator for each in found}
        zipped = (each for each in self.installed.values() if each.locator not in locators)
        others = [each for each in zipped if answers_to(each, spec)] if found else []
        return [] if any(each.label == spec for each in others) else found + others

    def find(self, spec: str) -> PackageRef:
        for archive in self._tree.catalog.names():
            if _is_archive(archive, spec) and (self.graph is None or spec.endswith(".zip")):
                return self.of_archive(archive)
        if self.graph is not None:
            return self._find_in_project(self.graph, spec)
        # Yarn starts a zip's name with its package's, which spares opening all the others.
        found = _choose(self._in_folder(_slug(_name_in(spec))), spec)
        if found is None and (found := _choose(everything := self._in_folder(b""), spec)) is None:
            raise _unknown(spec, everything, "no zip holds a package")
        return found

    def of_archive(self, archive: bytes, stored: str | None = None) -> PackageRef:
        """Any zip's package. If the zip is gone, its name and its `stored` changes tell."""
        if archive in self.installed:
            return self.installed[archive]
        stored = stored or layer_folder(self._tree, archive)
        package = (
            self._read(archive) or self.read(archive, base_path(stored)) or _guess(archive, stored)
        )
        if self.graph is not None:
            return package
        return next((p for p in self.namesakes(package.name) if p.archive == archive), package)

    def namesakes(self, name: str) -> list[PackageRef]:
        """The zips in the cache that hold a package of this name."""
        return [package for package in self._in_folder(_slug(name)) if package.name == name]

    def _find_in_project(self, graph: Graph, spec: str) -> PackageRef:
        # An alias, and a dependency that is not zipped although another version of it is.
        if (direct := graph.top_level.dependencies.get(spec)) is not None:
            package = graph.packages.get(direct) or graph.physical(direct)
            if package.archive is None:
                raise _not_zipped(graph, package)
            if package.archive in self.installed:
                return self.installed[package.archive]
        if found := _choose(list(self.installed.values()), spec):
            return found
        folders = [each for each in graph.packages.values() if each.archive is None]
        # An unplugged package with peers has a folder for each instance, and Node uses only those.
        for package in sorted(folders, key=lambda each: not each.locator.is_virtual):
            if spec in (package.name, f"{package.name}@{package.version}", str(package.locator)):
                raise _not_zipped(graph, package)
        others = [*(each.name for each in folders), *graph.top_level.dependencies]
        raise _unknown(spec, self.installed.values(), "the project has no package", others)

    def _of_project(self, label: str, package: Package) -> PackageRef:
        assert package.archive is not None and package.folder is not None
        version = package.version
        if version is None and (read := self._read(package.archive)):
            version = read.version
        return PackageRef(
            package.archive, package.folder, package.name, version, label, package.locator
        )

    def _in_folder(self, prefix: bytes) -> list[PackageRef]:
        archives = sorted(name for name in self._tree.catalog.names() if name.startswith(prefix))
        packages = [self._read(archive) or _plain(archive) for archive in archives]
        names = Counter(package.name for package in packages)
        versions = Counter((package.name, package.version) for package in packages)

        def label(package: PackageRef) -> str:
            if package.folder and names[package.name] == 1:
                return package.name
            if package.version and versions[package.name, package.version] == 1:
                return f"{package.name}@{package.version}"
            return package.label

        return [replace(package, label=label(package)) for package in packages]

    def read(self, archive: bytes, path: str) -> PackageRef | None:
        """What the zip at `path` says of itself. None if it cannot be read."""
        with suppress(OSError), closing(Pool()) as descriptors:
            return _of_zip(archive, Archive(path, descriptors))
        return None

    def _read(self, archive: bytes) -> PackageRef | None:
        with suppress(OSError):
            if (path := self._tree.catalog.locate(archive)) is not None:
                return self.read(archive, path)
        return None


def _of_zip(name: bytes, archive: Archive) -> PackageRef:
    folder = b""
    while folder in (b"", _MODULES) or (folder.count(b"/") == 1 and b"/@" in folder):
        entries = archive.directories.get(folder, {})
        if len(entries) != 1 or not (folder or _MODULES in entries):
            return _plain(name)
        folder = posixpath.join(folder, *entries)
    if folder not in archive.directories:
        return _plain(name)
    version = None
    with suppress(OSError, ValueError, LookupError, TypeError):
        data = archive.read_all(archive.directories[folder][b"package.json"])
        version = parse_package_json(data)["version"]
    package = os.fsdecode(folder.partition(b"/")[2])
    version = version if isinstance(version, str) else _version_in(name)
    return PackageRef(name, folder, package, version, os.fsdecode(name), None)


def _guess(archive: bytes, stored: str) -> PackageRef:
    """A zip's name does not show where a scope ends, but the folders of its changes do."""
    modules = Path(stored, os.fsdecode(_MODULES))
    names = []
    with suppress(OSError):
        folders = (*modules.glob("[!@]*/"), *modules.glob("@*/*/"))
        names = [folder.relative_to(modules).as_posix() for folder in folders]
    names = [name for name in names if archive.startswith(_slug(name) + b"-")]
    if not names and (parts := _ZIP_NAME.fullmatch(os.fsdecode(archive))):
        slug = parts["slug"]
        names = [slug.replace("-", "/", 1) if slug.startswith("@") else slug]
    if not names:
        return _plain(archive)
    name = max(names, key=len)
    inner = _MODULES + b"/" + os.fsencode(name)
    return PackageRef(archive, inner, name, _version_in(archive), os.fsdecode(archive), None)


def _plain(archive: bytes) -> PackageRef:
    return PackageRef(archive, b"", os.fsdecode(archive[:-4]), None, os.fsdecode(archive), None)


def _version_in(archive: bytes) -> str | None:
    parts = _ZIP_NAME.fullmatch(os.fsdecode(archive))
    return parts["version"] if parts else None


def _slug(name: str) -> bytes:
    return os.fsencode(name.replace("/", "-"))


def _name_in(spec: str) -> str:
    return spec[:1] + spec[1:].partition("@")[0]


def _is_archive(archive: bytes, spec: str) -> bool:
    """The view drops `.zip`, and a shell completes the whole path to a zip."""
    typed = os.fsencode(spec)
    return typed == archive[:-4] or os.path.basename(typed.rstrip(b"/")) == archive


def _choose(packages: Sequence[PackageRef], spec: str) -> PackageRef | None:
    matches = [package for package in packages if package.label == spec] or [
        package for package in packages if answers_to(package, spec)
    ]
    if len(matches) > 1:
        raise PackageError(f"{spec} is ambiguous: name {either(each.label for each in matches)}")
    return matches[0] if matches else None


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
    choices_made = list(dict.fromkeys(nearest))[:_SUGGESTIONS]
    return UnknownPackage(f"{problem} {spec}: did you mean {either(choices_made)}?")


def _not_zipped(graph: Graph, package: Package) -> NotZipped:
    if package.locator.physical in graph.workspaces:
        what = "a workspace"
    else:
        what = "unplugged" if package.link_type == "HARD" else "linked"
    return NotZipped(
        f"{package.name} is {what}, so it is an ordinary folder that needs no overlay: "
        f"its files are in {package.location}",
        package.location,
    )


def either(choices: Iterable[str]) -> str:
    *others, last = map(system.quote, sorted(choices))
    return f"{', '.join(others)} or {last}" if others else last
