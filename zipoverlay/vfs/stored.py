"""What a layer's folder tells by itself, for when its zip is gone or is not worth loading."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, suppress

from zipoverlay import system
from zipoverlay.archive import Archive, Pool
from zipoverlay.overlay import trash
from zipoverlay.overlay.metadata import Metadata
from zipoverlay.overlay.store import RESERVED, Store
from zipoverlay.overlay.tombstones import Tombstones
from zipoverlay.vfs.catalog import is_archive_name

_METADATA = os.fsdecode(RESERVED)


def set_aside_folders(overlay: str, place: str = trash.SET_ASIDE) -> list[str]:
    """The folders of changes that made way for newer ones after their zip was replaced."""
    batches = trash.batches(overlay, place)
    folders = (folder for batch in batches for folder in trash.subfolders(batch))
    return [folder for folder in folders if is_archive_name(os.fsencode(folder))]


def drop_set_aside(overlay: str, folder: str) -> None:
    """Delete one of `set_aside_folders` for good."""
    trash.remove(overlay, folder)
    trash.remove_if_empty(os.path.dirname(folder))


def stored_files(folder: str) -> Iterator[tuple[bytes, os.stat_result]]:
    """Everything but directories, by its path in the archive."""
    for path, _ in trash.files(folder):
        if not (inner := system.with_slashes(path[len(folder) + 1 :])).startswith(f"{_METADATA}/"):
            with suppress(FileNotFoundError):
                yield os.fsencode(inner), system.status(path)


def stored_deletions(folder: str) -> set[bytes]:
    store = Store(os.path.dirname(folder))
    try:
        return set(Tombstones(Metadata(store, os.fsencode(os.path.basename(folder)))).refresh())
    finally:
        store.forget()


def holds_changes(folder: str) -> bool:
    return any(stored_files(folder)) or bool(stored_deletions(folder))


def looks_stale(folder: str, zip_path: str) -> bool:
    """Whether the zip was replaced by other content since the folder recorded its fingerprint.

    To be quick, this opens only a zip that is newer than that record. So it misses a folder that
    was copied in from elsewhere, which loading the layer finds.
    """
    store = Store(os.path.dirname(folder))
    try:
        changed_ns = system.target_status(zip_path).st_ctime_ns
        if changed_ns < os.stat(f"{folder}/{_METADATA}/format").st_mtime_ns:
            return False
        recorded = Metadata(store, os.fsencode(os.path.basename(folder))).fingerprint()
        with closing(Pool()) as descriptors:
            return recorded not in (None, Archive(zip_path, descriptors).fingerprint())
    except (FileNotFoundError, NotADirectoryError):
        return False
    finally:
        store.forget()
