"""Garbage collection: the trash, unused layers, and whatever in a layer changes nothing."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.overlay import records, trash
from zipoverlay.overlay.store import RESERVED
from zipoverlay.vfs import folders
from zipoverlay.vfs.tidy import Tidied, Tidy
from zipoverlay.vfs.tree import Tree

Reason = Literal["orphan", "stale", "trash", "leftover"]

_METADATA = os.fsdecode(RESERVED)


@dataclass(frozen=True)
class Removal:
    """A folder that left the overlay, or would have."""

    name: str
    size: int
    reason: Reason
    #: Whether it went to the trash rather than for good, and where (not known in a dry run).
    trashed: bool = False
    path: str | None = None
    #: The overlay, for moving it back.
    overlay: str = ""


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
    force: bool,
    is_still_unused: Callable[[], bool] = lambda: True,
) -> Iterator[Outcome]:
    """Take out the `unused` layers, and tidy those whose zip is `present`.

    `is_still_unused` is asked just before each one goes.
    """
    overlay = tree.store.root
    collector = _Collector(tree, dry_run=dry_run, force=force)
    for batch in trash.batches(overlay, trash.REMOVING):
        yield from _guarded(batch, collector.finish_deletion(batch))
    for batch in trash.batches(overlay, trash.TRASH):
        yield from _guarded(batch, collector.expire(batch))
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
    force: bool

    def finish_deletion(self, batch: str) -> Iterator[Removal]:
        size = trash.size(batch)
        self._erase(batch)
        yield Removal(os.path.basename(batch), size, "leftover")

    def expire(self, batch: str) -> Iterator[Removal]:
        if self.force or trash.is_expired(batch):
            sizes = {os.path.basename(each): trash.size(each) for each in trash.subfolders(batch)}
            self._erase(batch)
            yield from (Removal(name, size, "trash") for name, size in sizes.items())

    def retire_stale(self, batch: str) -> Iterator[Removal]:
        for folder in trash.subfolders(batch):
            yield self._retire(folder, "stale", partial(self._move, folder))
        if not self.dry_run:
            trash.remove_if_empty(batch)

    def retire_orphan(self, name: bytes) -> Iterator[Removal]:
        self.tree.layer(name).metadata.require_known_format()
        take_out = partial(folders.take_out, self.tree, name, self._move)
        yield self._retire(self.tree.store.folder(name), "orphan", take_out)

    def tidy(self, name: bytes) -> Iterator[Tidying]:
        tidied = Tidy(self.tree, name, dry_run=self.dry_run).run()
        if tidied != Tidied():
            yield Tidying(os.fsdecode(name), tidied)

    def _retire(self, folder: str, reason: Reason, take_out: Callable[[], str | None]) -> Removal:
        name, size = os.path.basename(folder), trash.size(folder)
        if self.dry_run:
            return Removal(name, size, reason, trashed=self._keeps(folder))
        path = take_out()
        return Removal(name, size, reason, path is not None, path, self.tree.store.root)

    def _move(self, folder: str) -> str | None:
        """Returns the folder's place in the trash, or None if it is gone for good."""
        if self._keeps(folder):
            return trash.move_aside(self.tree.store.root, trash.TRASH, folder)
        trash.remove(self.tree.store.root, folder)
        return None

    def _keeps(self, folder: str) -> bool:
        return not self.force and _is_worth_keeping(folder)

    def _erase(self, batch: str) -> None:
        if not self.dry_run:
            trash.erase(batch)


def _is_worth_keeping(folder: str) -> bool:
    """Whether a layer's folder holds anything but `.cache` folders. A deletion counts."""
    if trash.is_closed(folder):
        return True
    changed = [system.with_slashes(path[len(folder) + 1 :]) for path, _ in trash.files(folder)]
    if any(
        not path.startswith(f"{_METADATA}/") and "/.cache/" not in f"/{path}" for path in changed
    ):
        return True
    log = f"{_METADATA}/tombstones"
    if log not in changed:
        return False
    if not stat.S_ISREG(os.lstat(f"{folder}/{log}").st_mode):
        return True
    with open(f"{folder}/{log}", "rb") as file:
        return any(not path.startswith(b"/") for path in records.decode(file.read())[0])
