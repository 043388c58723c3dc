"""Garbage collection: unused layers, and whatever in a layer changes nothing."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Literal

from zipoverlay.errors import ZipOverlayError
from zipoverlay.overlay import trash
from zipoverlay.vfs import folders
from zipoverlay.vfs.tidy import Tidied, Tidy
from zipoverlay.vfs.tree import Tree

Reason = Literal["orphan", "stale", "leftover"]
#: Is entered with a layer's folder, around its removal. It may raise to keep the layer.
Guard = Callable[[str], AbstractContextManager[object]]


@dataclass(frozen=True)
class Removal:
    """A folder that left the overlay, or would have."""

    name: str
    size: int
    reason: Reason


@dataclass(frozen=True)
class Tidying:
    name: str
    tidied: Tidied


@dataclass(frozen=True)
class Skipped:
    """A folder that was left as it is, because it or its zip cannot be used."""

    name: str
    problem: str


Outcome = Removal | Tidying | Skipped


def collect(
    tree: Tree,
    unused: Collection[bytes],
    present: Collection[bytes],
    *,
    dry_run: bool,
    guard: Guard = nullcontext,
    is_still_unused: Callable[[], bool] = lambda: True,
) -> Iterator[Outcome]:
    """Take out the `unused` layers, and tidy those whose zip is `present`.

    `is_still_unused` is asked just before each one goes.
    """
    overlay = tree.store.root
    collector = _Collector(tree, dry_run=dry_run, guard=guard)
    for batch in trash.batches(overlay, trash.REMOVING):
        yield from _guarded(batch, collector.finish_deletion(batch))
    for batch in trash.batches(overlay, trash.SET_ASIDE):
        yield from _guarded(batch, collector.retire_stale(batch))
    for name in sorted({*unused, *present}):
        if name not in unused:
            yield from _guarded(os.fsdecode(name), collector.tidy(name))
        elif is_still_unused():
            yield from _guarded(os.fsdecode(name), collector.retire_orphan(name))


def _guarded(path: str, outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
    """One folder's trouble does not keep the others from being collected."""
    try:
        yield from outcomes
    except FileNotFoundError:
        return  # Another process has removed it meanwhile.
    except ZipOverlayError as error:
        yield Skipped(os.path.basename(path), str(error))
    except OSError as error:
        remedy = "make all of it yours" if isinstance(error, PermissionError) else "try again"
        yield Skipped(os.path.basename(path), f"{error.strerror}: {remedy}")


@dataclass(frozen=True)
class _Collector:
    tree: Tree
    dry_run: bool
    guard: Guard

    def finish_deletion(self, batch: str) -> Iterator[Removal]:
        size = trash.size(batch)
        if not self.dry_run:
            trash.erase(batch)
        yield Removal(os.path.basename(batch), size, "leftover")

    def retire_stale(self, batch: str) -> Iterator[Removal]:
        for folder in trash.subfolders(batch):
            yield self._retire(folder, "stale", partial(self._remove, folder))
        if not self.dry_run:
            trash.remove_if_empty(batch)

    def retire_orphan(self, name: bytes) -> Iterator[Removal]:
        self.tree.layer(name).metadata.require_known_format()
        take_out = partial(folders.take_out, self.tree, name, self._remove)
        yield self._retire(self.tree.store.folder(name), "orphan", take_out)

    def tidy(self, name: bytes) -> Iterator[Tidying]:
        tidied = Tidy(self.tree, name, dry_run=self.dry_run).run()
        if tidied != Tidied():
            yield Tidying(os.fsdecode(name), tidied)

    def _retire(self, folder: str, reason: Reason, take_out: Callable[[], None]) -> Removal:
        size = trash.size(folder)
        if not self.dry_run:
            with self.guard(folder):
                take_out()
        return Removal(os.path.basename(folder), size, reason)

    def _remove(self, folder: str) -> None:
        trash.remove(self.tree.store.root, folder)
