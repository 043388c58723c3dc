"""Garbage collection: unused layers, and whatever in a layer changes nothing."""

import os
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.overlay import journal, scratch, trash
from zipoverlay.overlay.index import Directory
from zipoverlay.overlay.store import restore_times
from zipoverlay.system import OpenFolder, tree_size
from zipoverlay.vfs import attributes, rescan
from zipoverlay.vfs.changes import same_content
from zipoverlay.vfs.paths import ancestors
from zipoverlay.vfs.reset import remove_layer
from zipoverlay.vfs.tree import Tree

# Files are compared under the layer's lock, which writers get back between batches.
_BATCH_FILES = 256

Reason = Literal["orphan", "stale", "leftover"]
#: Is entered with a layer's folder, around its removal. It may raise to keep the layer.
Guard = Callable[[str], AbstractContextManager[object]]


class Removal(NamedTuple):
    """A folder that left the overlay, or would have."""

    name: str
    size: int
    reason: Reason


@dataclass
class Tidying:
    """What went from the layer `name`, or would have."""

    name: str
    copies: int = 0
    tombstones: int = 0
    temporaries: int = 0
    size: int = 0


class Skipped(NamedTuple):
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
    overlay, remove = tree.overlay, partial(trash.remove, tree.overlay)

    def drop(folder: str, reason: Reason, delete: Callable[[str], None]) -> Removal:
        size = tree_size(folder)
        if not dry_run:
            with nullcontext() if reason == "leftover" else guard(folder):
                delete(folder)
        return Removal(os.path.basename(folder), size, reason)

    def drop_orphan(name: bytes) -> Removal:
        tree.layer(name).metadata.require_known_format()
        return drop(tree.store.folder(name), "orphan", lambda _: remove_layer(tree, name))

    for batch in trash.interrupted_deletions(overlay):
        yield from _attempt(batch, partial(drop, batch, "leftover", trash.erase))
    for batch in trash.batches(overlay, trash.SET_ASIDE):
        for folder in trash.subfolders(batch):
            yield from _attempt(folder, partial(drop, folder, "stale", remove))
        if not dry_run:
            trash.remove_if_empty(batch)
    for name in sorted({*unused, *present}):
        if name not in unused:
            yield from _attempt(os.fsdecode(name), Tidy(tree, name, dry_run=dry_run).run)
        elif is_still_unused():
            yield from _attempt(os.fsdecode(name), partial(drop_orphan, name))


def _attempt(path: str, step: Callable[[], Outcome | None]) -> Iterator[Outcome]:
    """One folder's trouble does not keep the others from being collected."""
    try:
        if outcome := step():
            yield outcome
    except FileNotFoundError:
        return  # Another process has removed it meanwhile.
    except ZipOverlayError as error:
        yield Skipped(os.path.basename(path), str(error))
    except OSError as error:
        remedy = "make all of it yours" if isinstance(error, PermissionError) else "try again"
        yield Skipped(os.path.basename(path), f"{error.strerror}: {remedy}")


class Tidy:
    """One pass over one layer. With `dry_run` it only counts."""

    def __init__(self, tree: Tree, name: bytes, *, dry_run: bool) -> None:
        self._tree = tree
        self._layer = tree.layer(name)
        self._dry_run = dry_run
        self._result = Tidying(os.fsdecode(name))

    def run(self) -> Tidying | None:
        """None if there was nothing to remove."""
        tree, locked = self._tree, self._locked
        tree.run(tree.enter, self._layer.root)
        tree.run(locked, self._remove_temporaries)
        tree.run(locked, self._remove_tombstones)
        with tree.lock:
            directories = [each for each in self._layer.root.subtree() if each.stored]
        for directory in reversed(directories):
            with tree.lock:
                names = [name for name in directory.upper if name in directory.lower]
            for start in range(0, len(names), _BATCH_FILES):
                batch = names[start : start + _BATCH_FILES]
                tree.run(locked, partial(self._remove_copies, directory, batch))
        tree.run(locked, self._remove_folder)
        return None if self._result == Tidying(self._result.name) else self._result

    def _locked(self, step: Callable[[], None]) -> None:
        if self._layer.root.live and self._layer.root.stored:
            if not self._dry_run:
                self._tree.begin(self._layer)
                # What a killed writer did is in no journal.
                rescan.refresh_layer(self._tree, self._layer)
            step()

    def _remove_temporaries(self) -> None:
        for path in self._layer.metadata.leftovers():
            self._result.size += tree_size(path)
            self._result.temporaries += 1
            if not self._dry_run:
                trash.erase(path)

    def _remove_tombstones(self) -> None:
        layer = self._layer
        logged = set(layer.tombstones)
        needed = [p for p in logged if layer.has_original(p) and logged.isdisjoint(ancestors(p))]
        self._result.tombstones = len(logged) - len(needed)
        if (self._result.tombstones or layer.tombstones.damaged) and not self._dry_run:
            layer.tombstones.rewrite(needed)
            self._tree.log(journal.CHANGED, layer.name)
            rescan.refresh_layer(self._tree, layer)

    def _remove_copies(self, directory: Directory, names: list[bytes]) -> None:
        tree = self._tree
        for name in names:
            size = self._needless(directory, name)
            if size is None:
                continue
            self._result.copies += name not in directory.children
            self._result.size += size
            if not self._dry_run:
                tree.announce(journal.CHANGED, directory.join(name))
                directory.in_folder(partial(self._remove, name, name in directory.children))
                rescan.refresh_path(tree, self._layer, directory.inner_of(name))

    def _needless(self, directory: Directory, name: bytes) -> int | None:
        """The size of an upper entry that changes nothing; None for any other."""
        tree, entry = self._tree, directory.zipped(name)
        if not directory.live or name not in directory.upper or entry is None:
            return None
        found = attributes.lstat(directory, name)
        mode = self._layer.zip.describe(entry)[0]
        same_mode = found.st_mode == mode or (stat.S_ISLNK(mode) and stat.S_ISLNK(found.st_mode))
        if not same_mode or found.st_uid != tree.uid:
            return None
        if (child := directory.children.get(name)) is not None:
            # After a deletion the folder still carries the directory's time.
            return None if child.upper or child.deleted else 0
        mark = scratch.writer_mark_name(found.st_ino)
        if found.st_nlink > 1 or self._layer.metadata.in_use(mark):
            return None
        return found.st_size if same_content(directory, name, found, entry) else None

    def _remove(self, name: bytes, is_directory: bool, folder: OpenFolder) -> None:
        before = folder.status()
        (folder.rmdir if is_directory else folder.unlink)(name)
        restore_times(folder, before)
        if is_directory:
            self._tree.store.forget()

    def _remove_folder(self) -> None:
        tree, layer = self._tree, self._layer
        if self._dry_run or any(layer.tombstones) or layer.metadata.scratch_entries():
            return
        plain = layer.root.open().status().st_mode & 0o700 == 0o700
        if plain and not tree.store.scan(layer.name):
            trash.remove(tree.overlay, layer.folder)
            tree.log(journal.REWORKED, layer.name)
            rescan.refresh_layer(tree, layer)
