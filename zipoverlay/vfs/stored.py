"""A layer's folder by itself, for when its zip is gone or is not worth loading."""

import os
import stat
from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from typing import Literal, NamedTuple

from zipoverlay import system
from zipoverlay.archive import Archive, Pool
from zipoverlay.errors import StorageError
from zipoverlay.overlay import scratch, trash
from zipoverlay.overlay.metadata import Metadata, base_path, copy_base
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


def layer_folder(tree: Tree, archive: bytes) -> str:
    """Where the layer's changes are kept, whether or not there are any."""
    return tree.store.folder(archive)


def require_known_format(tree: Tree, archive: bytes) -> None:
    """Raises `StorageError` for a layer that a newer zipoverlay wrote."""
    _metadata(tree.store.folder(archive)).require_known_format()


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
    for path, found in trash.entries(folder):
        inner = system.with_slashes(path[len(folder) + 1 :])
        if not (stat.S_ISDIR(found.st_mode) or inner.startswith(f"{_METADATA}/")):
            yield os.fsencode(inner), found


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
        os.unlink(base_path(folder))
    copy_base(folder, zip_path)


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


def check_layer(folder: str, timeout: float) -> LayerHealth:
    """For `doctor`. Waits at most `timeout` seconds for a writer."""
    if (held := system.lock(folder, timeout=timeout)) is None:
        return LayerHealth("busy")
    with held:
        metadata = _metadata(folder)
        try:
            metadata.require_known_format()
        except StorageError as error:
            return LayerHealth("newer", str(error))
        try:
            metadata.fingerprint()
        except StorageError as error:
            return LayerHealth("damaged", str(error), f"{folder}/{_METADATA}/format")
        (log := Tombstones(metadata)).refresh()
        leftovers = len(scratch.leftovers(metadata))
        return LayerHealth("readable", damaged_records=log.damaged, leftovers=leftovers)


def remove_leftovers(folder: str, timeout: float) -> None:
    with suppress(FileNotFoundError), system.lock(folder, timeout=timeout) or nullcontext() as held:
        for path in scratch.leftovers(_metadata(folder)) if held else ():
            trash.erase(path)


def interrupted_deletions(overlay: str) -> dict[str, int]:
    """The size of each folder that has yet to be erased."""
    return {batch: trash.size(batch) for batch in trash.batches(overlay, trash.REMOVING)}


def _has_fingerprint(folder: str, zip_path: str) -> bool:
    recorded = _metadata(folder).fingerprint()
    with closing(Pool()) as descriptors:
        return recorded in (None, Archive(zip_path, descriptors).fingerprint())


def _metadata(folder: str) -> Metadata:
    return Metadata(Store(os.path.dirname(folder)), os.fsencode(os.path.basename(folder)))
