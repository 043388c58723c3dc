"""Which archives there are, and where."""

import errno
import os
from collections.abc import Collection

from zipoverlay.archive import InstalledModes
from zipoverlay.errors import ZipOverlayError, os_error


class Catalog:
    """Each kind overrides `locate`, and whatever else it has an answer for."""

    def names(self) -> Collection[bytes]:
        """The names of the archives."""
        return ()

    def folders(self) -> Collection[str]:
        """The folders that hold them."""
        return ()

    def locate(self, name: bytes) -> str | None:
        """The path of an archive, which may be missing; None for a layer that needs no zip.

        Raises `FileNotFoundError` for a name that cannot be an archive's.
        """
        raise NotImplementedError

    def modes(self, name: bytes) -> InstalledModes | None:
        """What Yarn's linker makes of an archive's modes; None if it leaves the zip packed."""
        return None

    def missing(self, name: bytes) -> None:
        """Hears that an archive was wanted, and is not where `locate` said."""


class FolderCatalog(Catalog):
    """Every `*.zip` in one folder."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def names(self) -> list[bytes]:
        try:
            with os.scandir(os.fsencode(self._folder)) as entries:
                return [e.name for e in entries if is_archive_name(e.name) and e.is_file()]
        except FileNotFoundError:
            return []

    def folders(self) -> list[str]:
        return [self._folder]

    def locate(self, name: bytes) -> str:
        if not is_archive_name(name):
            raise os_error(errno.ENOENT)
        return f"{self._folder}/{os.fsdecode(name)}"


def require_apart(cache: str, overlay: str | os.PathLike[str]) -> None:
    if os.path.realpath(cache) == os.path.realpath(overlay):
        raise ZipOverlayError(f"{cache} cannot be its own overlay: name another overlay folder")


def is_archive_name(name: bytes) -> bool:
    return name[-4:].lower() == b".zip"
