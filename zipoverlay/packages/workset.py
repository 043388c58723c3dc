"""Opening the edits to any package: zipped or unplugged, installed or long gone."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

from zipoverlay import system, vfs
from zipoverlay.archive import Archive, Pool
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.caches import Caches
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.packages.edits import Edits, overlay_edits
from zipoverlay.packages.lookup import (
    PackageError,
    PackageRef,
    Packages,
    UnknownPackage,
    answers_to,
    either,
)
from zipoverlay.packages.notes import Conflict, Notes, read_notes, unresolved
from zipoverlay.packages.unplugged import unplugged_edits
from zipoverlay.yarn.folders import unplugged_folder
from zipoverlay.yarn.lockfile import zip_prefix
from zipoverlay.yarn.patched import patch_files
from zipoverlay.yarn.project import Project

_ATTEMPTS = 3


class Stored(NamedTuple):
    """A package, and the folder that has its notes: in the overlay, that of its changes."""

    package: PackageRef
    folder: str


class NoBase(ZipOverlayError):
    """The zip that some changes were made to is nowhere to be found."""


class Workset:
    """One command's look at a project. What it returns can be read until it is closed."""

    def __init__(self, tree: vfs.Tree) -> None:
        self.tree = tree
        self.packages = Packages(tree)
        self.manifest = tree.catalog.manifest if isinstance(tree.catalog, ProjectCatalog) else None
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

    @cached_property
    def in_use(self) -> list[PackageRef]:
        """The packages that Node reads, other than workspaces and links."""
        unplugged = self.packages.unplugged
        # A package with peers keeps its zip in the manifest, even if every instance is unplugged.
        hidden = {package.locator for package in unplugged}
        zipped = self.packages.installed.values()
        return [*(each for each in zipped if each.locator not in hidden), *unplugged]

    def find(self, spec: str) -> PackageRef:
        """Like `Packages.find`, and also an unplugged package."""
        found = self.packages.find_unplugged(spec)
        if len(found) > 1 and len({each.locator for each in found}) == 1:
            # Instances of one package, each with a folder. People mean the one that they edited.
            found = [each for each in found if self._is_edited(each)] or found[:1]
        if len(found) > 1:
            raise PackageError(f"{spec} is ambiguous: name {either(each.label for each in found)}")
        return found[0] if found else self.packages.find(spec)

    def edits(self, package: PackageRef) -> Edits | None:
        """Those that are in effect. None if the overlay's were made to other content."""
        if package.unplugged is not None:
            return self._unplugged(package)
        for _ in range(_ATTEMPTS - 1):
            with suppress(FileNotFoundError, NotADirectoryError):  # A writer was quicker.
                return overlay_edits(self.tree, package)
        return overlay_edits(self.tree, package)

    def folder(self, package: PackageRef) -> str:
        """Where its changes and its notes are, if it has any."""
        return package.records or vfs.layer_folder(self.tree, package.archive)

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
        if conflicts := read_notes(self.folder(package)).conflicts:
            with suppress(ZipOverlayError, OSError):
                return unresolved(self.require_edits(package))
        return conflicts

    def has_zip(self, archive: bytes) -> bool:
        with suppress(FileNotFoundError):
            return os.path.exists(self.tree.catalog.locate(archive) or "")
        return False

    def unlisted_unplugged(self) -> Iterator[PackageRef]:
        """Unplugged folders that the manifest has dropped, as git's checkout of it does."""
        assert self.manifest is not None
        listed = {os.path.basename(each.records) for each in self.packages.unplugged}
        with suppress(ZipOverlayError, OSError):
            for holder in unplugged_folder(self.manifest.root).iterdir():
                path = None if holder.name in listed else next(self.caches.zips(holder.name), None)
                if path and (found := self.packages.read(os.fsencode(holder.name), path)):
                    home = holder / os.fsdecode(found.folder)
                    yield replace(found, unplugged=str(home), records=str(holder))

    def stored(self, name: str = "") -> list[Stored]:
        """The overlay's folders for the package `name` or for all, also those set aside."""
        tree, start = self.tree, name.replace("/", "-")
        folders = [vfs.layer_folder(tree, archive) for archive in vfs.stored_archives(tree)]
        found = (
            self.stored_at(folder)
            for folder in (*folders, *vfs.set_aside_folders(tree.overlay))
            if os.path.basename(folder).startswith(start)
        )
        return [each for each in found if name in ("", each.package.name)]

    def stored_at(self, folder: str) -> Stored:
        archive = os.fsencode(os.path.basename(folder))
        return Stored(self.packages.of_archive(archive, folder), folder)

    def applies(self, stored: Stored) -> bool:
        """Whether the project uses the folder's changes, or will once their zip is fetched."""
        archive = stored.package.archive
        if stored.folder != vfs.layer_folder(self.tree, archive):
            return False
        if self.manifest and not any(
            each.archive == archive and each.unplugged is None for each in self.in_use
        ):
            return False
        path = self.tree.catalog.locate(archive) or ""
        return vfs.fits(stored.folder, path) if os.path.exists(path) else bool(self.manifest)

    def find_unapplied(self, spec: str) -> Stored | None:
        """The changes that no longer apply of the package that `spec` names."""
        alias, _, version = spec.rpartition("@")
        graph = self.packages.graph
        real = graph.top_level.dependencies.get(alias) if graph else None
        specs = [spec, f"{real.name}@{version}"] if real else [spec]
        found = [
            each
            for each in self.stored()
            if any(answers_to(each.package, one) for one in specs) and not self.applies(each)
        ]
        if len(archives := {os.fsdecode(each.package.archive) for each in found}) > 1:
            versions = {f"{each.package.name}@{each.package.version}" for each in found}
            choices = versions if len(versions) == len(archives) else archives
            raise PackageError(f"{spec} is ambiguous: name {either(choices)}")
        return found[0] if found else None

    def find_any(self, spec: str) -> Edits | PackageRef:
        """A package in use or, if `spec` names none, the edits to one that was."""
        try:
            package = self.find(spec)
            if package.locator is not None:
                return package
        except UnknownPackage:
            if (stored := self.find_unapplied(spec)) is None:
                raise
        else:
            if (stored := self.find_unapplied(spec)) is None:
                return package
        return self.unapplied_edits(stored, fetch=True)

    def unapplied_edits(self, stored: Stored, *, fetch: bool = False) -> Edits:
        """A folder's changes, against the zip that they were made to. Raises `NoBase`."""
        package, folder = stored
        if folder not in self._unapplied:
            path = next((each for each in self._bases(stored, fetch) if vfs.fits(folder, each)), "")
            edits = None
            if path:
                tree = vfs.Tree(_OneZip(path), os.path.dirname(folder), read_only=True)
                self._open.callback(tree.close)
                edits = overlay_edits(tree, self.packages.read(package.archive, path) or package)
            if edits is None:
                raise NoBase(
                    f"the changes in {folder} were made to a zip that is in no cache: put "
                    f"{system.quote(os.fsdecode(package.archive))} into Yarn's cache, or set "
                    "ZIPOVERLAY_REMOTE to a copy of a cache that has it"
                )
            self._unapplied[folder] = edits
        return self._unapplied[folder]

    def _bases(self, stored: Stored, fetch: bool) -> Iterator[str]:
        archive = stored.package.archive
        slug = os.fsdecode(zip_prefix(archive))
        yield vfs.base_path(stored.folder)
        yield from self.caches.zips(slug)
        with suppress(FileNotFoundError):
            yield self.tree.catalog.locate(archive) or ""
        if fetch and (path := self.caches.fetch(slug, os.fsdecode(archive))):
            yield path

    def _unplugged(self, package: PackageRef) -> Edits:
        assert self.manifest is not None
        slug = package.locator.slug if package.locator else os.path.basename(package.records)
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
