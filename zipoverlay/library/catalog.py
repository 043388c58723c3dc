"""The archives of a Yarn project, as its manifest names them."""

import errno
import os
from collections.abc import Callable, Collection
from contextlib import suppress

from zipoverlay.errors import ZipOverlayError, os_error, warn
from zipoverlay.vfs.catalog import FolderCatalog, is_archive_name
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.view import TOOLS_LAYER


class ProjectCatalog:
    def __init__(self, manifest: Manifest, reread: Callable[[], Manifest] | None = None) -> None:
        """`reread` fetches the manifest anew, for an owner that does not call `update`."""
        self.manifest = manifest
        self._reread = reread
        self._folders: set[str] | None = None

    def update(self, manifest: Manifest) -> None:
        if manifest.data != self.manifest.data:
            self.manifest, self._folders = manifest, None

    def refresh(self) -> None:
        if self._reread is not None:
            with suppress(ZipOverlayError):
                self.update(self._reread())

    def names(self) -> Collection[bytes]:
        """The manifest's zips and, as the originals of patched packages are, a local cache's."""
        self.refresh()
        names = set(self.manifest.archives)
        if (local := f"{self.manifest.root}/.yarn/cache") in self.folders():
            names.update(FolderCatalog(local).names())
        return names

    def folders(self) -> set[str]:
        if self._folders is None:
            self._folders = {path.rpartition("/")[0] for path in self.manifest.archives.values()}
        return self._folders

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

    def missing(self, name: bytes) -> None:
        warn(f"{os.fsdecode(name)} is not in Yarn's cache: run `yarn install`")
