"""A zip with the modes and times that its files get when Yarn unpacks them into `node_modules`."""

import os
import stat
from typing import NamedTuple

from zipoverlay.archive.format import Entry
from zipoverlay.archive.pool import Pool
from zipoverlay.archive.reader import Archive

_PLAIN_MODE = stat.S_IFREG | 0o644
_EXECUTABLE_MODE = stat.S_IFREG | 0o755


class InstalledModes(NamedTuple):
    """What Yarn's linker does to a package's modes. None of it is an edit."""

    umask: int
    executables: tuple[str, ...]
    """The paths in the zip that a link in some `.bin` leads to."""


class _InstalledArchive(Archive):
    """Its files have the zip's own mtime.

    Yarn gives every member one time in 1984. In `node_modules` an upgraded file keeps its path, so
    with that time a cache that goes by size and mtime, as Jest's does, would miss the upgrade.
    """

    def __init__(self, path: str, pool: Pool, modes: InstalledModes) -> None:
        super().__init__(path, pool)
        self._mtime_ns = os.stat(path).st_mtime_ns
        self._file_mode = stat.S_IFREG | 0o666 & ~modes.umask
        self._folder_mode = stat.S_IFDIR | 0o777 & ~modes.umask
        paths = (os.fsencode(each).rpartition(b"/") for each in modes.executables)
        self._executables = {
            self.directories.get(folder, {}).get(name) for folder, _, name in paths
        }

    def describe(self, entry: Entry) -> tuple[int, int, int]:
        mode, size, _ = super().describe(entry)
        if stat.S_ISDIR(mode):
            mode = self._folder_mode
        elif entry in self._executables and stat.S_ISREG(mode):
            mode = _EXECUTABLE_MODE
        elif mode == _PLAIN_MODE:  # Yarn sets any other mode with `chmod`, past the umask.
            mode = self._file_mode
        return mode, size, self._mtime_ns


def open_archive(path: str, pool: Pool, modes: InstalledModes | None) -> Archive:
    """With no `modes`, the zip as it is."""
    return Archive(path, pool) if modes is None else _InstalledArchive(path, pool, modes)
