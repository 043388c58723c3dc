"""The consistency checks that `doctor` runs on an overlay's folders."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from zipoverlay.errors import StorageError
from zipoverlay.overlay import scratch, trash
from zipoverlay.overlay.index import Layer
from zipoverlay.overlay.store import Store


class LayerHealth(NamedTuple):
    state: Literal["readable", "busy", "newer", "damaged"]
    """The last two are about the `format` file, and come with a `problem`."""
    problem: str = ""
    format_file: str = ""
    damaged_records: int = 0
    """In the log of deletions."""
    leftovers: int = 0
    """Temporary files that no process is using."""


def check_layer(overlay: str, name: bytes, timeout: float) -> LayerHealth:
    """Waits at most `timeout` seconds for a writer. Needs no zip."""
    store = Store(overlay)
    with _locked(store, name, timeout) as layer:
        if layer is None:
            return LayerHealth("busy")
        try:
            layer.metadata.require_known_format()
        except StorageError as error:
            return LayerHealth("newer", str(error))
        try:
            layer.metadata.fingerprint()
        except StorageError as error:
            return LayerHealth("damaged", str(error), f"{store.folder(layer.metadata.path)}/format")
        layer.tombstones.refresh()
        damaged, leftovers = layer.tombstones.damaged, len(scratch.leftovers(store, layer.metadata))
        return LayerHealth("readable", damaged_records=damaged, leftovers=leftovers)


def remove_leftovers(overlay: str, name: bytes, timeout: float) -> None:
    store = Store(overlay)
    with _locked(store, name, timeout) as layer:
        for path in scratch.leftovers(store, layer.metadata) if layer else ():
            trash.erase(path)


def interrupted_deletions(overlay: str) -> dict[str, int]:
    """The size of each folder that has yet to be erased."""
    return {batch: trash.size(batch) for batch in trash.batches(overlay, trash.REMOVING)}


@contextmanager
def _locked(store: Store, name: bytes, timeout: float) -> Iterator[Layer | None]:
    layer = Layer(store, name)
    try:
        yield layer if layer.lock(timeout=timeout) else None
    finally:
        layer.unlock()
