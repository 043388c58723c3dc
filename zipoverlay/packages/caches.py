"""Finding zips that the manifest does not name: of unplugged packages, and of older versions."""

import copy
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property

from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.vfs import Catalog
from zipoverlay.yarn.folders import global_cache, local_cache

_CACHE_KEY = re.compile(rb"^  cacheKey: (\w+)", re.MULTILINE)


class Caches:
    """The project's cache, Yarn's mirror behind it and, if asked, the remote."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._listings: dict[str, list[str]] = {}
        self._downloads: tempfile.TemporaryDirectory[str] | None = None

    def zips(self, slug: str) -> Iterator[str]:
        """The zips of the locator with this slug. They differ at most in their compression."""
        for folder in self._folders:
            if folder not in self._listings:
                self._listings[folder] = []
                with suppress(OSError):
                    self._listings[folder] = os.listdir(folder)
            for name in self._listings[folder]:
                if name.endswith(".zip") and name.rpartition("-")[0] == slug:
                    yield os.path.join(folder, name)

    def fetch(self, slug: str, known_name: str | None = None) -> str | None:
        """A download that lasts until `close`, or None.

        yarn.lock no longer has its checksum, so it must never enter the cache or be run.
        """
        catalog = self._catalog
        if not isinstance(catalog, ProjectCatalog) or catalog.remote is None:
            return None
        from zipoverlay.remote.download import FetchError
        from zipoverlay.remote.fetcher import Fetcher

        root, names = catalog.manifest.root, [known_name] if known_name else []
        with suppress(OSError):
            keys = _CACHE_KEY.findall((root / "yarn.lock").read_bytes())
            names += [f"{slug}-{key.decode()}.zip" for key in keys]
        self._downloads = self._downloads or tempfile.TemporaryDirectory(prefix="zipoverlay.")
        remote = copy.copy(catalog.remote)
        remote.allow_unverified = True
        with closing(Fetcher(remote, root)) as fetcher:
            for name in dict.fromkeys(names):
                try:
                    fetcher.fetch(path := os.path.join(self._downloads.name, name))
                    return path
                except FetchError as error:
                    if not error.absent:
                        warn(str(error))
                        break
        return None

    def close(self) -> None:
        if self._downloads is not None:
            self._downloads.cleanup()

    @cached_property
    def _folders(self) -> list[str]:
        folders = sorted(self._catalog.folders())
        if isinstance(self._catalog, ProjectCatalog):
            for find in (local_cache, global_cache):
                with suppress(ZipOverlayError):
                    folders.append(str(find(self._catalog.manifest.root)))
        return list(dict.fromkeys(folders))
