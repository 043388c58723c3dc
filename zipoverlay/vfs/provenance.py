"""What a layer keeps so that its changes can outlive its zip: its base, and its clients' notes."""

from __future__ import annotations

import os
from contextlib import closing, suppress

from zipoverlay.archive import Archive, Pool
from zipoverlay.overlay import base
from zipoverlay.overlay.base import path as base_path
from zipoverlay.overlay.metadata import Metadata
from zipoverlay.overlay.store import RESERVED, Store
from zipoverlay.vfs.tree import Tree

__all__ = ["base_path", "fits", "keep_base", "notes_path", "write_notes"]

_NOTES = b"notes"


def fits(folder: str, zip_path: str) -> bool:
    """Whether this zip can be read, and is the one that the folder's changes were made to."""
    store = Store(os.path.dirname(folder))
    try:
        recorded = Metadata(store, os.fsencode(os.path.basename(folder))).fingerprint()
        with closing(Pool()) as descriptors:
            return Archive(zip_path, descriptors).fingerprint() == recorded or recorded is None
    except OSError:
        return False
    finally:
        store.forget()


def keep_base(folder: str, zip_path: str) -> None:
    """Make a zip that `fits` the folder's base, in place of a missing or damaged one."""
    with suppress(OSError):
        os.unlink(base_path(folder))
    base.copy(folder, zip_path)


def notes_path(folder: str) -> str:
    return f"{folder}/{os.fsdecode(RESERVED + b'/' + _NOTES)}"


def write_notes(tree: Tree, archive: bytes, data: bytes) -> None:
    """Replace the notes, in one durable step. Like any change, this sets a stale layer aside."""

    def operation() -> None:
        layer = tree.root(archive).layer
        tree.begin(layer)
        layer.metadata.replace(_NOTES, data)
        layer.sync_name()

    tree.run(operation)
