"""Opening the edits to any package: zipped or unplugged, installed or long gone."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

from zipoverlay import system, vfs
from zipoverlay.archive import Archive, Pool
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.caches import Caches
from zipoverlay.packages.edits import Edits, overlay_edits
from zipoverlay.packages.lookup import (
    PackageError,
    PackageRef,
    Packages,
    UnknownPackage,
    answers_to,
    either,
    read_package,
    require_one,
)
from zipoverlay.packages.notes import Conflict, Notes, read_notes, unresolved
from zipoverlay.packages.orphans import orphans
from zipoverlay.packages.unplugged import unplugged_edits
from zipoverlay.yarn.folders import unplugged_folder
from zipoverlay.yarn.lockfile import zip_prefix
from zipoverlay.yarn.patched import patch_files
from zipoverlay.yarn.project import Project

_ATTEMPTS = 3


class NoBase(ZipOverlayError):
    """The zip that some changes were made to is nowhere to be found."""


class Workset(Packages):
    """One command's look at a project. What it returns can be read until it is closed."""

    def __init__(self, tree: vfs.Tree) -> None:
        super().__init__(tree)
        self._open = ExitStack()
        self.caches = self._open.enter_context(closing(Caches(tree.catalog)))
        self._pool = self._open.enter_context(closing(Pool()))
        self._unapplied: dict[str, Edits] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()

    def open_zip(self, path: str) -> Archive:
        return Archive(path, self._pool)

    def versions(self, name: str) -> list[PackageRef]:
        """The packages of this name that are in use."""
        return [package for package in self.in_use if package.name == name]

    def find(self, spec: str) -> PackageRef:
        """Of an unplugged package's folders, people mean the one that they edited."""
        found = self.instances(spec)
        edited = [each for each in found if len(found) > 1 and self._is_edited(each)]
        if len(edited) > 1:
            raise PackageError(f"{spec} is ambiguous: name {either(each.label for each in edited)}")
        return (edited or found)[0]

    def find_any(self, spec: str) -> PackageRef:
        """Like `find`, or else a package that is no longer in use and has changes."""
        try:
            return self.find(spec)
        except UnknownPackage:
            alias, _, version = spec.rpartition("@")
            real = self.graph.top_level.dependencies.get(alias) if self.graph else None
            specs = [spec, f"{real.name}@{version}"] if real else [spec]
            found = [each for each in self.stored() if any(answers_to(each, s) for s in specs)]
            if not found:
                raise
        require_one(spec, found)
        return found[0]

    def edits(self, package: PackageRef) -> Edits | None:
        """Those that are in effect. None if the overlay's were made to other content."""
        if package.unplugged is not None:
            return self._unplugged(package)
        for _ in range(_ATTEMPTS - 1):
            with suppress(FileNotFoundError, NotADirectoryError):  # A writer was quicker.
                return overlay_edits(self.tree, package)
        return overlay_edits(self.tree, package)

    def require_edits(self, package: PackageRef) -> Edits:
        if (edits := self.edits(package)) is None:
            raise ZipOverlayError(
                f"the changes to {package.label} no longer apply: see `zipoverlay status`"
            )
        return edits

    def patch_files(self, package: PackageRef) -> list[str]:
        """The real paths of the project's patches that an installed package is made with."""
        if self.manifest is None or package.locator is None:
            return []
        return patch_files(self.manifest.root, package.locator)

    def patched(self, notes: Notes, packages: Iterable[PackageRef]) -> list[str]:
        """The ids of the changes that `patch` dealt with, if one of `packages` has that patch."""
        path = self.manifest and os.path.realpath(self.manifest.root / notes.patch_file)
        is_installed = any(path in self.patch_files(package) for package in packages)
        return notes.patched + notes.unwanted if is_installed else []

    def conflicts(self, package: PackageRef) -> list[Conflict]:
        """Those of a package in use that are not resolved, or cannot be shown to be."""
        if conflicts := read_notes(package).conflicts:
            with suppress(ZipOverlayError, OSError):
                return unresolved(self.require_edits(package))
        return conflicts

    def zip_path(self, archive: bytes) -> str:
        """Where the cache has a zip, or would have it. Empty for one that it knows nothing of."""
        with suppress(FileNotFoundError):
            return self.tree.catalog.locate(archive) or ""
        return ""

    def has_zip(self, archive: bytes) -> bool:
        return os.path.exists(self.zip_path(archive))

    def unlisted_unplugged(self) -> Iterator[PackageRef]:
        """Unplugged folders that the manifest has dropped, as git's checkout of it does."""
        assert self.manifest is not None
        listed = {os.path.basename(each.storage) for each in self.unplugged}
        with suppress(ZipOverlayError, OSError):
            for holder in unplugged_folder(self.manifest.root).iterdir():
                path = None if holder.name in listed else next(self.caches.zips(holder.name), None)
                if path and (found := read_package(os.fsencode(holder.name), path, str(holder))):
                    yield replace(found, unplugged=str(holder / os.fsdecode(found.folder)))

    def stored(self, name: str = "") -> list[PackageRef]:
        """One for each of the overlay's folders of the package `name` or of all, also set aside."""
        tree, start = self.tree, name.replace("/", "-")
        folders = [vfs.layer_folder(tree, archive) for archive in vfs.stored_archives(tree)]
        folders += vfs.set_aside_folders(tree.overlay)
        found = [self.at(each) for each in folders if os.path.basename(each).startswith(start)]
        found = [each for each in found if name in ("", each.name)]
        if self.manifest is None or all(each.locator for each in found):
            return found
        # A package that is gone has its zip's name for a label, which is more than most need.
        zips = {each.archive: each for each in (*found, *self.installed.values())}
        versions = Counter((each.name, each.version) for each in zips.values())
        return [
            replace(each, label=f"{each.name}@{each.version}")
            if each.version and not each.locator and versions[each.name, each.version] == 1
            else each
            for each in found
        ]

    @cached_property
    def orphans(self) -> set[bytes]:
        """The zips that have changes, and that the project no longer uses."""
        assert self.manifest is not None and self.graph is not None
        return set(orphans(self.manifest, self.graph, [each.archive for each in self.stored()]))

    def is_set_aside(self, package: PackageRef) -> bool:
        """Whether these changes made way for newer ones, after their zip was replaced."""
        layer = vfs.layer_folder(self.tree, package.archive)
        return not package.unplugged and package.storage != layer

    def applies(self, package: PackageRef) -> bool:
        """Whether the project uses the package's changes, or will once their zip is fetched."""
        if package.unplugged:
            return package.locator is not None
        if self.is_set_aside(package) or (self.manifest and not self.uses(package)):
            return False
        path = self.zip_path(package.archive)
        return vfs.fits(package.storage, path) if os.path.exists(path) else bool(self.manifest)

    def unapplied_edits(self, package: PackageRef, *, fetch: bool = False) -> Edits:
        """A layer's changes, against the zip that they were made to. Raises `NoBase`."""
        folder = package.storage
        if folder not in self._unapplied:
            bases = (each for each in self._bases(package, fetch) if vfs.fits(folder, each))
            edits = None
            if path := next(bases, None):
                tree = vfs.Tree(_OneZip(path), os.path.dirname(folder), read_only=True)
                self._open.callback(tree.close)
                edits = overlay_edits(tree, read_package(package.archive, path, folder) or package)
            if edits is None:
                raise NoBase(
                    f"the changes in {folder} were made to a zip that is in no cache: put "
                    f"{system.quote(os.fsdecode(package.archive))} into Yarn's cache, or set "
                    "ZIPOVERLAY_REMOTE to a copy of a cache that has it"
                )
            self._unapplied[folder] = edits
        return self._unapplied[folder]

    def _bases(self, package: PackageRef, fetch: bool) -> Iterator[str]:
        archive = package.archive
        slug = os.fsdecode(zip_prefix(archive))
        yield vfs.base_path(package.storage)
        yield from self.caches.zips(slug)
        yield self.zip_path(archive)
        if fetch and (path := self.caches.fetch(slug, os.fsdecode(archive))):
            yield path

    def _unplugged(self, package: PackageRef) -> Edits:
        assert self.manifest is not None
        slug = package.locator.slug if package.locator else os.path.basename(package.storage)
        path = next(self.caches.zips(slug), None)
        if path is None:
            raise NoBase(f"the zip of {package.label} is not in Yarn's cache: run `yarn install`")
        package = replace(package, archive=os.fsencode(os.path.basename(path)))
        return unplugged_edits(Project(self.manifest.root), package, self.open_zip(path), path)

    def _is_edited(self, package: PackageRef) -> bool:
        edits = self._unplugged(package)
        return any(change.path not in edits.build_output for change in edits.changes)


@contextmanager
def read_workset(
    catalog: vfs.Catalog, overlay: str, *, read_only: bool = True
) -> Iterator[Workset]:
    with closing(vfs.Tree(catalog, overlay, read_only=read_only)) as tree, Workset(tree) as workset:
        yield workset


class _OneZip(vfs.FolderCatalog):
    def __init__(self, path: str) -> None:
        super().__init__(os.path.dirname(path))
        self._path = path

    def locate(self, name: bytes) -> str:
        return self._path
