"""A layer's folder by itself, for when its zip is gone or is not worth loading."""

import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Literal, NamedTuple

from zipoverlay import system
from zipoverlay.archive import Archive, Pool
from zipoverlay.errors import StorageError
from zipoverlay.overlay import trash
from zipoverlay.overlay.metadata import Metadata, NewerFormatError, base_path, copy_base
from zipoverlay.overlay.store import RESERVED, Store
from zipoverlay.overlay.tombstones import Tombstones
from zipoverlay.vfs.catalog import is_archive_name
from zipoverlay.vfs.tree import Tree

_METADATA = os.fsdecode(RESERVED)
_NOTES = "notes"


class LayerHealth(NamedTuple):
    state: Literal["readable", "busy", "newer", "damaged"]
    """The last two are about the `format` file, and come with a `problem`."""
    problem: str = ""
    format_file: str = ""
    damaged_records: int = 0
    """In the log of deletions."""
    leftovers: int = 0
    """Temporary files that no process is using."""


class StoredLayer:
    """The folder of a layer, in the overlay or set aside. It need not exist."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        overlay, name = os.path.split(folder)
        self._metadata = Metadata(Store(overlay), os.fsencode(name))
        #: Raises `StorageError` if a newer zipoverlay wrote it.
        self.require_known_format = self._metadata.require_known_format

    def files(self) -> Iterator[tuple[bytes, os.stat_result]]:
        """Everything but directories, by its path in the archive."""
        for path, found in trash.entries(self._folder):
            inner = system.with_slashes(path[len(self._folder) + 1 :])
            if not (stat.S_ISDIR(found.st_mode) or inner.startswith(f"{_METADATA}/")):
                yield os.fsencode(inner), found

    def deletions(self) -> set[bytes]:
        return set(Tombstones(self._metadata).refresh())

    def holds_changes(self) -> bool:
        return any(self.files()) or bool(self.deletions())

    def looks_stale(self, zip_path: str) -> bool:
        """Whether the zip was replaced by other content since the folder recorded its fingerprint.

        To be quick, this opens only a zip that is newer than that record. So it misses a folder
        that was copied in from elsewhere, which loading the layer finds.
        """
        with suppress(FileNotFoundError, NotADirectoryError):
            changed_ns = system.file_status(zip_path).st_ctime_ns
            is_newer = changed_ns >= os.stat(self._metadata.format_path).st_mtime_ns
            return is_newer and not self._has_fingerprint_of(zip_path)
        return False

    def fits(self, zip_path: str) -> bool:
        """Whether this zip can be read, and is the one that the changes were made to."""
        with suppress(OSError):
            return self._has_fingerprint_of(zip_path)
        return False

    def keep_base(self, zip_path: str) -> None:
        """Make a zip that `fits` the base, in place of a missing or damaged one."""
        with suppress(OSError):
            os.unlink(base_path(self._folder))
        copy_base(self._folder, zip_path)

    def check(self, timeout: float) -> LayerHealth:
        """Waits at most `timeout` seconds for a writer."""
        if (held := system.lock(self._folder, timeout=timeout)) is None:
            return LayerHealth("busy")
        with held:
            try:
                self._metadata.fingerprint()
            except NewerFormatError as error:
                return LayerHealth("newer", str(error))
            except StorageError as error:
                return LayerHealth("damaged", str(error), self._metadata.format_path)
            (log := Tombstones(self._metadata)).refresh()
            leftovers = len(self._metadata.leftovers())
            return LayerHealth("readable", damaged_records=log.damaged, leftovers=leftovers)

    def remove_leftovers(self, timeout: float) -> None:
        if os.path.isdir(self._folder) and (held := system.lock(self._folder, timeout=timeout)):
            with held:
                for path in self._metadata.leftovers():
                    trash.erase(path)

    def _has_fingerprint_of(self, zip_path: str) -> bool:
        recorded = self._metadata.fingerprint()
        with closing(Pool()) as descriptors:
            return recorded in (None, Archive(zip_path, descriptors).fingerprint())


def notes_path(folder: str) -> str:
    """Where `reapply` and `patch` keep what they remember of the layer."""
    return f"{folder}/{_METADATA}/{_NOTES}"


def stored_archives(tree: Tree) -> list[bytes]:
    """The archives that have a folder in the overlay."""
    names = (os.fsencode(os.path.basename(path)) for path in trash.subfolders(tree.store.root))
    return [name for name in names if is_archive_name(name)]


def set_aside_folders(overlay: str, place: str = trash.SET_ASIDE) -> list[str]:
    """The folders of changes that made way for newer ones after their zip was replaced."""
    batches = trash.batches(overlay, place)
    folders = (folder for batch in batches for folder in trash.subfolders(batch))
    return [folder for folder in folders if is_archive_name(os.fsencode(folder))]


def drop_set_aside(overlay: str, folder: str) -> None:
    """Delete one of `set_aside_folders` for good."""
    trash.remove(overlay, folder)
    trash.remove_if_empty(os.path.dirname(folder))


def write_notes(tree: Tree, archive: bytes, data: bytes) -> None:
    """Replace the notes, in one durable step. Like any change, this sets a stale layer aside."""

    def operation() -> None:
        layer = tree.root(archive).layer
        tree.begin(layer)
        layer.metadata.replace(_NOTES.encode(), data)
        layer.sync_name()

    tree.run(operation)
