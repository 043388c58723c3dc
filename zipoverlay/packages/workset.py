"""Opening the edits to any package: zipped or unplugged, installed or long gone."""

import os
import re
import tempfile
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Literal, Self

from zipoverlay import system, vfs
from zipoverlay.archive import Archive, Pool
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.packages import lookup
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.packages.edits import Edits, overlay_edits
from zipoverlay.packages.lookup import PackageRef, Packages, UnknownPackage
from zipoverlay.packages.notes import Conflict, Notes, read_notes, unresolved
from zipoverlay.packages.unplugged import unplugged_edits
from zipoverlay.yarn.lockfile import read_lockfile, zip_prefix, zip_prefixes
from zipoverlay.yarn.patched import patch_files, sources
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.settings import global_cache, local_cache, unplugged_folder

_ATTEMPTS = 3
_CACHE_KEY = re.compile(rb"^  cacheKey: (\w+)", re.MULTILINE)


class NoBase(ZipOverlayError):
    """The zip that some changes were made to is nowhere to be found."""


class Workset(Packages):
    """One command's look at a project. What it returns can be read until it is closed."""

    def __init__(self, tree: vfs.Tree) -> None:
        super().__init__(tree)
        self._open = ExitStack()
        self._pool = self._open.enter_context(closing(Pool()))
        self._unapplied: dict[str, Edits] = {}
        self._listings: dict[str, list[str]] = {}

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
        lookup.require_one(spec, [each.label for each in edited])
        return (edited or found)[0]

    def find_any(self, spec: str) -> PackageRef:
        """Like `find`, or else a package that is no longer in use and has changes."""
        try:
            return self.find(spec)
        except UnknownPackage:
            alias, _, version = spec.rpartition("@")
            real = self.graph.top_level.dependencies.get(alias) if self.graph else None
            specs = [spec, f"{real.name}@{version}"] if real else [spec]
            found = [each for each in self.stored() if any(map(each.answers_to, specs))]
            if not found:
                raise
        lookup.require_one(spec, {each.label for each in found})
        return found[0]

    def edits(self, package: PackageRef) -> Edits:
        """Those that are in effect. Raises `Replaced` if the zip has other content now."""
        if package.unplugged is not None:
            return self._unplugged(package)
        for _ in range(_ATTEMPTS - 1):
            with suppress(FileNotFoundError, NotADirectoryError):  # A writer was quicker.
                return overlay_edits(self.tree, package)
        return overlay_edits(self.tree, package)

    def any_edits(self, package: PackageRef, *, fetch: bool = False) -> Edits:
        """Those that are in effect or, if they do not apply, against their base."""
        if package.unplugged or self.applies(package):
            return self.edits(package)
        return self.unapplied_edits(package, fetch=fetch)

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
        """Those that are not resolved, or cannot be shown to be."""
        if conflicts := read_notes(package).conflicts:
            with suppress(ZipOverlayError, OSError):
                return unresolved(self.any_edits(package))
        return conflicts

    def notes(self, name: str) -> dict[PackageRef, Notes]:
        """Those of each version of a package that has any."""
        every = *self.stored(name), *(each for each in self.unplugged if each.name == name)
        return {each: notes for each in every if (notes := read_notes(each)) != Notes()}

    def pending(self, edits: Edits) -> list[vfs.EntryChange]:
        """The changes to an earlier version that are in no other, and in no installed patch."""
        own, name = read_notes(edits.package), edits.package.name
        done = {*self.carried(name, own.carried_at), *self.patched(own, self.versions(name))}
        # Back on the branch that they came from, the originals apply.
        for package in self.versions(name) if own.origins else ():
            with suppress(ZipOverlayError, OSError):
                current = self.edits(package)
                live = set(map(current.id_of, current.changes))
                done.update(made for made, origin in own.origins.items() if origin in live)
        return [each for each in edits.changes if not done or edits.id_of(each) not in done]

    def carried(self, name: str, since: int = 0) -> Iterator[str]:
        """What `reapply` took from a version whose own `carried_at` is `since`, or from a patch.

        Changes can go back and forth between versions. Of two that are both out of use, the most
        recent reapply target wins.
        """
        for package, notes in self.notes(name).items():
            if notes.carried and self.applies(package):
                yield from notes.carried
            elif notes.carried_at > since:
                yield from set(notes.carried) - {each.change for each in self.conflicts(package)}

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
                path = None if holder.name in listed else next(self.cached_zips(holder.name), None)
                if path and (
                    found := lookup.read_package(os.fsencode(holder.name), path, str(holder))
                ):
                    yield replace(found, unplugged=str(holder / os.fsdecode(found.folder)))

    def stored(self, name: str = "") -> list[PackageRef]:
        """One for each of the overlay's folders of the package `name` or of all, also set aside."""
        tree, start = self.tree, name.replace("/", "-")
        folders = [tree.layer_folder(archive) for archive in vfs.stored_archives(tree)]
        folders += vfs.set_aside_folders(tree.overlay)
        found = [self.at(each) for each in folders if os.path.basename(each).startswith(start)]
        found = [each for each in found if name in ("", each.name)]
        if self.manifest is None or not (gone := [each for each in found if not each.locator]):
            return found
        # A package that is gone has its zip's name for a label, which is more than most need.
        zips = {each.archive: each for each in (*gone, *self.installed.values())}
        in_project = [each for each in found if each.locator]
        return in_project + lookup.with_short_labels(gone, zips.values())

    def layers(self, archives: Container[bytes]) -> list[PackageRef]:
        """Those of `stored` that belong to these zips, and all that are set aside."""
        return [p for p in self.stored() if p.archive in archives or self.is_set_aside(p)]

    @cached_property
    def orphans(self) -> set[bytes]:
        """The changed zips that the project no longer uses. The cache is not asked."""
        manifest = self.manifest
        assert manifest is not None
        if not manifest.is_complete:
            raise Project(manifest.root).incomplete()
        unlisted = {each.archive for each in self.stored()} - manifest.archives.keys()
        lockfile = manifest.root / "yarn.lock"
        if not unlisted or not lockfile.exists():
            return unlisted
        # `yarn workspaces focus` leaves packages out of the manifest that the project still has.
        installed = set(map(zip_prefix, manifest.archives))
        dormant = zip_prefixes(read_lockfile(lockfile)).keys() - installed
        return {x for x in unlisted if zip_prefix(x) not in dormant or self.successor(x)}

    def successor(self, archive: bytes) -> Literal["unplugged", "patched"] | None:
        """What the project made of a zip that is not in its manifest, and uses in its place."""
        slug = os.fsdecode(zip_prefix(archive))
        for package in self.graph.packages.values() if self.graph else ():
            if not slug.startswith(package.name.replace("/", "-")):
                continue
            locator = package.locator.physical
            if package.archive is None and locator.slug == slug:
                return "unplugged"
            if any(source.slug == slug for source in sources(locator)):
                return "patched"
        return None

    def is_set_aside(self, package: PackageRef) -> bool:
        """Whether these changes made way for newer ones, after their zip was replaced."""
        layer = self.tree.layer_folder(package.archive)
        return not package.unplugged and package.storage != layer

    def applies(self, package: PackageRef) -> bool:
        """Whether the project uses the package's changes, or will once their zip is fetched."""
        if package.unplugged:
            return package.locator is not None
        if self.is_set_aside(package) or (self.manifest and not self.uses(package)):
            return False
        path = self.zip_path(package.archive)
        layer = vfs.StoredLayer(package.storage)
        return layer.fits(path) if os.path.exists(path) else bool(self.manifest)

    def unapplied_edits(self, package: PackageRef, *, fetch: bool = False) -> Edits:
        """A layer's changes, against the zip that they were made to. Raises `NoBase`."""
        folder = package.storage
        if folder not in self._unapplied:
            bases = filter(vfs.StoredLayer(folder).fits, self._bases(package, fetch))
            if not (path := next(bases, None)):
                raise NoBase(
                    f"the changes in {folder} were made to a zip that is in no cache: put "
                    f"{system.quote(os.fsdecode(package.archive))} into Yarn's cache, or set "
                    "ZIPOVERLAY_REMOTE to a copy of a cache that has it"
                )
            tree = vfs.Tree(_OneZip(path), os.path.dirname(folder), read_only=True)
            self._open.callback(tree.close)
            package = lookup.read_package(package.archive, path, folder) or package
            self._unapplied[folder] = overlay_edits(tree, package)
        return self._unapplied[folder]

    def cached_zips(self, slug: str) -> Iterator[str]:
        """The zips of the locator with this slug. They differ at most in their compression."""
        for folder in self._caches:
            if folder not in self._listings:
                self._listings[folder] = system.names_in(folder)
            for name in self._listings[folder]:
                if name.endswith(".zip") and name.rpartition("-")[0] == slug:
                    yield os.path.join(folder, name)

    def download(self, slug: str, *known_names: str) -> str | None:
        """A zip from the remote, if there is one, for as long as the workset is open.

        yarn.lock no longer has its checksum, so it must never enter the cache or be run.
        """
        catalog = self.tree.catalog
        if not isinstance(catalog, ProjectCatalog) or catalog.remote is None:
            return None
        from zipoverlay.remote.download import FetchError
        from zipoverlay.remote.fetcher import Fetcher

        root, names = catalog.manifest.root, list(known_names)
        with suppress(OSError):
            keys = _CACHE_KEY.findall((root / "yarn.lock").read_bytes())
            names += [f"{slug}-{key.decode()}.zip" for key in keys]
        folder = self._open.enter_context(tempfile.TemporaryDirectory(prefix="zipoverlay."))
        remote = copy(catalog.remote)
        remote.allow_unverified = True
        with closing(Fetcher(remote, root)) as fetcher:
            for name in dict.fromkeys(names):
                try:
                    fetcher.fetch(path := os.path.join(folder, name))
                    return path
                except FetchError as error:
                    if not error.absent:
                        warn(str(error))
                        break
        return None

    @cached_property
    def _caches(self) -> list[str]:
        """The project's cache, and Yarn's mirror behind it."""
        folders = sorted(self.tree.catalog.folders())
        for find in (local_cache, global_cache):
            with suppress(ZipOverlayError):
                folders += [str(find(self.manifest.root))] if self.manifest else []
        return list(dict.fromkeys(folders))

    def _bases(self, package: PackageRef, fetch: bool) -> Iterator[str]:
        archive = package.archive
        slug = os.fsdecode(zip_prefix(archive))
        yield vfs.base_path(package.storage)
        yield from self.cached_zips(slug)
        yield self.zip_path(archive)
        if fetch and (path := self.download(slug, os.fsdecode(archive))):
            yield path

    def _unplugged(self, package: PackageRef) -> Edits:
        assert self.manifest is not None
        slug = package.locator.slug if package.locator else os.path.basename(package.storage)
        path = next(self.cached_zips(slug), None)
        if path is None:
            raise NoBase(f"the zip of {package.label} is not in Yarn's cache: run `yarn install`")
        package = replace(package, archive=os.fsencode(os.path.basename(path)))
        return unplugged_edits(Project(self.manifest.root), package, self.open_zip(path), path)

    def _is_edited(self, package: PackageRef) -> bool:
        edits = self.edits(package)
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
