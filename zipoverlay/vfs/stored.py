"""A layer's folder by itself, for when its zip is gone or is not worth loading."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, suppress

from zipoverlay import system
from zipoverlay.archive import Archive, Pool
from zipoverlay.overlay import base, trash
from zipoverlay.overlay.metadata import Metadata
from zipoverlay.overlay.store import RESERVED, Store
from zipoverlay.overlay.tombstones import Tombstones
from zipoverlay.vfs.catalog import is_archive_name
from zipoverlay.vfs.tree import Tree

_METADATA = os.fsdecode(RESERVED)
_NOTES = "notes"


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


def stored_files(folder: str) -> Iterator[tuple[bytes, os.stat_result]]:
    """Everything but directories, by its path in the archive."""
    for path, _ in trash.files(folder):
        if not (inner := system.with_slashes(path[len(folder) + 1 :])).startswith(f"{_METADATA}/"):
            with suppress(FileNotFoundError):
                yield os.fsencode(inner), system.status(path)


def stored_deletions(folder: str) -> set[bytes]:
    return set(Tombstones(_metadata(folder)).refresh())


def holds_changes(folder: str) -> bool:
    return any(stored_files(folder)) or bool(stored_deletions(folder))


def looks_stale(folder: str, zip_path: str) -> bool:
    """Whether the zip was replaced by other content since the folder recorded its fingerprint.

    To be quick, this opens only a zip that is newer than that record. So it misses a folder that
    was copied in from elsewhere, which loading the layer finds.
    """
    with suppress(FileNotFoundError, NotADirectoryError):
        changed_ns = system.file_status(zip_path).st_ctime_ns
        is_newer = changed_ns >= os.stat(f"{folder}/{_METADATA}/format").st_mtime_ns
        return is_newer and not _has_fingerprint(folder, zip_path)
    return False


def fits(folder: str, zip_path: str) -> bool:
    """Whether this zip can be read, and is the one that the folder's changes were made to."""
    with suppress(OSError):
        return _has_fingerprint(folder, zip_path)
    return False


def keep_base(folder: str, zip_path: str) -> None:
    """Make a zip that `fits` the folder's base, in place of a missing or damaged one."""
    with suppress(OSError):
        os.unlink(base.path(folder))
    base.copy(folder, zip_path)


def notes_path(folder: str) -> str:
    """Where `reapply` and `patch` keep what they remember of the layer."""
    return f"{folder}/{_METADATA}/{_NOTES}"


def write_notes(tree: Tree, archive: bytes, data: bytes) -> None:
    """Replace the notes, in one durable step. Like any change, this sets a stale layer aside."""

    def operation() -> None:
        layer = tree.root(archive).layer
        tree.begin(layer)
        layer.metadata.replace(_NOTES.encode(), data)
        layer.sync_name()

    tree.run(operation)


def _has_fingerprint(folder: str, zip_path: str) -> bool:
    recorded = _metadata(folder).fingerprint()
    with closing(Pool()) as descriptors:
        return recorded in (None, Archive(zip_path, descriptors).fingerprint())


def _metadata(folder: str) -> Metadata:
    return Metadata(Store(os.path.dirname(folder)), os.fsencode(os.path.basename(folder)))
