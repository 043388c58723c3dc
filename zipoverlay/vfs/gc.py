"""Garbage collection: unused layers, and whatever in a layer changes nothing."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Literal, NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.overlay import trash
from zipoverlay.vfs.reset import remove_layer
from zipoverlay.vfs.tidy import Tidy, Tidying
from zipoverlay.vfs.tree import Tree

Reason = Literal["orphan", "stale", "leftover"]
#: Is entered with a layer's folder, around its removal. It may raise to keep the layer.
Guard = Callable[[str], AbstractContextManager[object]]


class Removal(NamedTuple):
    """A folder that left the overlay, or would have."""

    name: str
    size: int
    reason: Reason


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
        size = trash.size(folder)
        if not dry_run:
            with nullcontext() if reason == "leftover" else guard(folder):
                delete(folder)
        return Removal(os.path.basename(folder), size, reason)

    def drop_orphan(name: bytes) -> Removal:
        tree.layer(name).metadata.require_known_format()
        return drop(tree.store.folder(name), "orphan", lambda _: remove_layer(tree, name))

    def tidy(name: bytes) -> Tidying | None:
        done = Tidy(tree, name, dry_run=dry_run).run()
        return None if done == Tidying(done.name) else done

    for batch in trash.batches(overlay, trash.REMOVING):
        yield from _attempt(batch, partial(drop, batch, "leftover", trash.erase))
    for batch in trash.batches(overlay, trash.SET_ASIDE):
        for folder in trash.subfolders(batch):
            yield from _attempt(folder, partial(drop, folder, "stale", remove))
        if not dry_run:
            trash.remove_if_empty(batch)
    for name in sorted({*unused, *present}):
        if name not in unused:
            yield from _attempt(os.fsdecode(name), partial(tidy, name))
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
