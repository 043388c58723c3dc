"""The archives of a Yarn project, as its manifest names them."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from zipoverlay import system
from zipoverlay.errors import Pending, ZipOverlayError, os_error, warn
from zipoverlay.layouts.entries import TOOLS_LAYER
from zipoverlay.vfs import Catalog, FolderCatalog, InstalledModes, is_archive_name
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.tree import read_tree

if TYPE_CHECKING:
    from zipoverlay.remote.address import Remote
    from zipoverlay.remote.fetcher import Fetcher

REMOTE = "ZIPOVERLAY_REMOTE"
ALLOW_UNVERIFIED = "ZIPOVERLAY_ALLOW_UNVERIFIED"


def find_remote(given: str | None, allow_unverified: bool | None) -> Remote | None:
    """The remote that is asked for, if any. The environment stands in for each None."""
    location = os.environ.get(REMOTE) if given is None else given
    if not location:
        return None
    from zipoverlay.remote.address import Remote

    if allow_unverified is None:
        word = os.environ.get(ALLOW_UNVERIFIED, "").strip().lower()
        allow_unverified = word in ("1", "true", "yes", "on")
    return Remote(location, allow_unverified=allow_unverified)


class ProjectCatalog(Catalog):
    def __init__(
        self,
        manifest: Manifest,
        reread: Callable[[], Manifest] | None = None,
        *,
        remote: Remote | None = None,
        fetch_ahead: bool = False,
    ) -> None:
        """`reread` fetches the manifest anew, for an owner that does not call `update`.

        Missing zips come from `remote`.
        With `fetch_ahead` a zip's dependencies follow it, which suits a program that loads them.
        """
        self.manifest = manifest
        self.remote = remote
        self._reread = reread
        self._fetch_ahead = fetch_ahead
        #: By process, since a forked child needs its own.
        self._fetchers: dict[int, Fetcher] = {}
        self._was_missing: dict[bytes, bool] = {}

    def update(self, manifest: Manifest) -> None:
        if manifest.data != self.manifest.data:  # Or it would have to be parsed again.
            self.manifest = manifest

    def refresh(self) -> None:
        if self._reread is not None:
            with suppress(ZipOverlayError):
                self.update(self._reread())

    def names(self) -> Collection[bytes]:
        """The manifest's zips and, as the originals of patched packages are, a local cache's."""
        self.refresh()
        names = set(self.manifest.archives)
        if (local := system.with_slashes(self.manifest.root / ".yarn/cache")) in self.folders():
            names.update(FolderCatalog(local).names())
        return names

    def folders(self) -> set[str]:
        return self.manifest.folders

    def locate(self, name: bytes) -> str | None:
        if name.startswith(TOOLS_LAYER):
            return None
        if not is_archive_name(name):
            raise os_error(errno.ENOENT)
        if name not in self.manifest.archives:
            self.refresh()
        path = self.manifest.archives.get(name)
        if path is not None:
            return path
        # A running program may still use a package that an install has since dropped.
        for folder in self.folders():
            if os.path.exists(path := f"{folder}/{os.fsdecode(name)}"):
                return path
        raise os_error(errno.ENOENT)

    def modes(self, name: bytes) -> InstalledModes | None:
        if not self.manifest.is_of_tree:
            return None
        tree = read_tree(self.manifest)
        return InstalledModes(tree.umask, tree.executables.get(name, ()))

    def missing(self, name: bytes) -> None:
        if self.remote is not None:
            from zipoverlay.remote.fetcher import Fetcher

            self.refresh()  # An install may have dropped the zip on purpose.
            if path := self.manifest.archives.get(name):
                ahead_in = self.manifest if self._fetch_ahead else None
                new = Fetcher(self.remote, self.manifest.root)
                fetcher = self._fetchers.setdefault(os.getpid(), new)
                raise Pending(partial(fetcher.fetch, path, ahead_in), interruptible=True)
        warn(f"{os.fsdecode(name)} is not in Yarn's cache: run `yarn install`")

    def unfetched(self) -> set[bytes]:
        """The zips whose upper folders a view generates: those that had yet to be fetched.

        They stay generated after the fetch, since a program may have such a folder open.
        """
        if self.remote is None:
            return set()
        archives = self.manifest.archives
        for name in archives.keys() - self._was_missing.keys():
            self._was_missing[name] = not os.path.exists(archives[name])
        return {name for name in archives if self._was_missing[name]}

    def is_unfetched(self, path: bytes) -> bool:
        """Whether a tree path is the package's folder, or one above it, in a zip yet to come."""
        name, *steps = path.split(b"/")
        home = self.manifest.homes.get(name) if self.remote else None
        return (
            home is not None
            and home[: len(steps)] == tuple(steps)
            and not os.path.exists(self.manifest.archives[name])
        )

    def close(self) -> None:
        if fetcher := self._fetchers.get(os.getpid()):
            fetcher.close()
