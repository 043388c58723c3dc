"""Garbage collection for a project's overlay."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from zipoverlay.errors import ZipOverlayError
from zipoverlay.overlay import records, trash
from zipoverlay.overlay.store import RESERVED
from zipoverlay.vfs import folders
from zipoverlay.vfs.tidy import Tidied, Tidy
from zipoverlay.vfs.tree import Tree
from zipoverlay.yarn.lockfile import read_lockfile, zip_prefix, zip_prefixes
from zipoverlay.yarn.manifest import Manifest

_BOOKS = os.fsdecode(RESERVED)


@dataclass(frozen=True)
class Removal:
    """A folder that left the overlay, or would have."""

    name: str
    size: int
    reason: Literal["orphan", "trash", "leftover"]
    #: Whether it went to the trash rather than for good, and where (not known in a dry run).
    trashed: bool = False
    path: str | None = None


@dataclass(frozen=True)
class Tidying:
    name: str
    tidied: Tidied


@dataclass(frozen=True)
class Skipped:
    """A folder that was left as it is, because it or its zip cannot be read."""

    name: str
    problem: str


def orphans(manifest: Manifest, names: list[bytes]) -> list[bytes]:
    """Those of `names` that the project no longer uses. The cache is not asked: it may be empty."""
    if not manifest.is_complete:
        raise ZipOverlayError(f"the manifest of {manifest.root} is damaged: run `yarn install`")
    unlisted = [name for name in names if name not in manifest.archives]
    lockfile = manifest.root / "yarn.lock"
    if not unlisted or not lockfile.exists():
        return unlisted
    # `yarn workspaces focus` leaves packages out of the manifest that the project still has.
    installed = {zip_prefix(name) for name in manifest.archives}
    dormant = zip_prefixes(read_lockfile(lockfile)).keys() - installed
    return [name for name in unlisted if zip_prefix(name) not in dormant]


def collect(
    tree: Tree, manifest: Manifest, *, dry_run: bool, force: bool
) -> Iterator[Removal | Tidying | Skipped]:
    overlay = tree.store.root
    stored = folders.stored_archives(tree)
    unused = set(orphans(manifest, stored))
    yield from _empty_trash(overlay, dry_run=dry_run, force=force)

    for batch in trash.batches(overlay, trash.SET_ASIDE):
        for folder in trash.subfolders(batch):
            yield _retire(overlay, folder, lambda move: move(folder), dry_run, force)  # noqa: B023
        if not dry_run and not os.listdir(batch):
            trash.erase(batch)

    for name in stored:
        try:
            if name in unused:
                tree.layer(name).books.require_known_format()
                take_out = partial(folders.take_out, tree, name)
                yield _retire(overlay, tree.store.folder(name), take_out, dry_run, force)
            elif os.path.exists(manifest.archives.get(name, "")):
                tidied = Tidy(tree, name, dry_run=dry_run).run()
                if tidied != Tidied():
                    yield Tidying(os.fsdecode(name), tidied)
        except OSError as error:
            yield Skipped(os.fsdecode(name), str(error))


def _empty_trash(overlay: str, *, dry_run: bool, force: bool) -> Iterator[Removal]:
    for batch in trash.batches(overlay, trash.REMOVING):
        with suppress(FileNotFoundError):  # Its deletion may be under way, not interrupted.
            size = trash.size(batch)
            if not dry_run:
                trash.erase(batch)
            yield Removal(os.path.basename(batch), size, "leftover")
    for batch in trash.batches(overlay, trash.TRASH):
        if force or trash.is_expired(batch):
            yield from (
                Removal(os.path.basename(folder), trash.size(folder), "trash")
                for folder in trash.subfolders(batch)
            )
            if not dry_run:
                trash.erase(batch)


def _retire(
    overlay: str,
    folder: str,
    take_out: Callable[[Callable[[str], str | None]], str | None],
    dry_run: bool,
    force: bool,
) -> Removal:
    name, size = os.path.basename(folder), trash.size(folder)
    if dry_run:
        return Removal(name, size, "orphan", trashed=not force and _is_precious(folder))

    def move(folder: str) -> str | None:
        if not force and _is_precious(folder):
            return trash.move_aside(overlay, trash.TRASH, folder)
        trash.remove(overlay, folder)
        return None

    path = take_out(move)
    return Removal(name, size, "orphan", trashed=path is not None, path=path)


def _is_precious(folder: str) -> bool:
    """Whether a layer's folder holds anything but `.cache` folders. A deletion counts."""
    changed = [os.path.relpath(path, folder) for path, _ in trash.files(folder)]
    if any(not path.startswith(f"{_BOOKS}/") and "/.cache/" not in f"/{path}" for path in changed):
        return True
    with suppress(FileNotFoundError), open(f"{folder}/{_BOOKS}/tombstones", "rb") as log:
        return any(not path.startswith(b"/") for path in records.decode(log.read())[0])
    return False
