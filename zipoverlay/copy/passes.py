"""A pass: one visit to the copy under its lock. This module has those that need no view."""

import errno
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from zipoverlay import system
from zipoverlay.copy import skeleton
from zipoverlay.copy.context import Context
from zipoverlay.copy.places import CopySource, Places, to_text
from zipoverlay.copy.record import Depth, PlaceRecord, Record
from zipoverlay.copy.scan import scan
from zipoverlay.copy.sources import tell_servers
from zipoverlay.copy.store import READY, State, Store
from zipoverlay.copy.syncing import current_stamp, synchronize
from zipoverlay.errors import ZipOverlayError, warn

#: Long enough for another process's first unpack of a large project.
LOCK_SECONDS = 120

_FULL = (errno.ENOSPC, errno.EDQUOT)
_PROMPT_SECONDS = 2


class BusyError(ZipOverlayError):
    """Another process holds the copy's lock."""


def sync_to_overlay(store: Store, timeout: float = LOCK_SECONDS) -> None:
    """Apply every change in the copy, if there is one, to the overlay that it shows."""
    if not store.exists():
        return
    # Another user's copy, or one on a read-only disk, is for its owner to sync.
    if os.access(store.folder, os.W_OK):
        with visit(store, timeout) as context:
            if context is not None:
                sync_all_to_overlay(context)
    elif os.path.exists(os.path.join(store.copy, READY)):
        warn(f"warning: cannot write to {store.copy}, so its latest changes may not show")


def sync_to_overlay_promptly(store: Store) -> None:
    """For a command that only reports, and must answer whatever another process does."""
    try:
        sync_to_overlay(store, _PROMPT_SECONDS)
    except BusyError:
        warn(
            f"warning: another process is updating {store.copy}, so its latest changes may not show"
        )


def sync_from_overlay(store: Store, layers: Collection[bytes] | None) -> None:
    """Have the places that are there show these layers, or all, as they are now."""
    with visit(store) as context:
        if context is None:
            return
        named = (store.key(CopySource(os.fsdecode(layer), None)) for layer in layers or ())
        keys = store.record_keys() if layers is None else named
        for record in filter(None, map(store.read_record, keys)):
            places = record.shown
            stamp = current_stamp(context, record.source, places)
            synchronize(context, record, places, Depth.NONE, stamp=stamp)


def keep_only(store: Store, layers: Mapping[str, bytes]) -> None:
    """Forget each place but these, given with their layers. What lies in it is left as it is."""
    with visit(store) as context:
        for record in _records(store) if context else ():
            layer, places = os.fsencode(record.source.layer), record.places
            kept = {path: places[path] for path in places if layers.get(to_text(path)) == layer}
            if len(kept) < len(places):
                store.write_record(replace(record, places=kept))


def sync_surviving_to_overlay(store: Store) -> None:
    """After a killed install: sync the places that Yarn has not given to another package."""
    layers = {}
    with visit(store) as context:
        if context is None:
            return
        for record in _records(store):
            for path, each in record.places.items():
                row = each.rows.get(b"package.json")
                if row and context.disk.still_holds(path + b"/package.json", row):
                    layers[to_text(path)] = os.fsencode(record.source.layer)
    keep_only(store, layers)
    sync_to_overlay(store)


def drop(store: Store, *, keep_folder: bool = False) -> None:
    """Save the changes and delete the copy, which must not be in use."""
    with visit(store) as context:
        if context is not None:
            _delete(context)
            if not keep_folder:
                with suppress(OSError):  # It may be a mount point, or a shell's folder on Windows.
                    os.rmdir(store.copy)


def sync_all_to_overlay(context: Context, wanted: Mapping[str, Places] | None = None) -> None:
    """Scan every source. With `wanted`, by key, also take away what the places no longer show.

    A source that fails does not keep the others from being synced.
    """
    store, failure = context.store, None
    for key in store.record_keys():
        record = store.read_record(key)
        if record is None:
            store.delete_record(key)
            continue
        places = record.shown
        if wanted is not None:
            places = dict(places.items() & wanted.get(key, {}).items())
        try:
            synchronize(context, record, places, Depth.UNSHARED)
        except OSError as error:
            failure = failure or error
    if failure is not None:
        raise failure
    if context.postponed:
        return
    if context.restarted:
        store.mark_verified()
    if context.moved:
        skeleton.settle(context.disk, context.state)
        store.write_state(context.state)
    context.restarted = context.moved = context.has_other_modes = False


@contextmanager
def visit(
    store: Store,
    timeout: float = LOCK_SECONDS,
    *,
    create: bool = False,
    read_state: Callable[[], State] | None = None,
    report: Callable[[str], None] = warn,
    tell: Callable[[str], None] = tell_servers,
) -> Iterator[Context | None]:
    """One pass. It yields None if there is no copy, or that has just been deleted.

    Its notices go to `report`, and each overlay that it has changed to `tell`.
    """
    with _explained(store.copy), ExitStack() as afterwards:
        try:
            held = store.lock(timeout, create=create)
        except FileNotFoundError:
            if create:
                raise
            yield None
            return
        if held is None:
            raise BusyError(
                f"another zipoverlay process has been updating {store.copy} for over {timeout:g} "
                "seconds; wait for it, or end it if it is stopped"
            )
        with held:
            if (state := (read_state or store.read_state)()) is None:
                yield None
                return
            context = Context(store, state)
            afterwards.callback(_announce, context, report, tell)
            try:
                yield context
                context.wait_for_clock()
            finally:
                with suppress(OSError):
                    context.disk.restore_modes()


def _announce(context: Context, report: Callable[[str], None], tell: Callable[[str], None]) -> None:
    for line in context.notices.lines():
        report(line)
    for overlay in context.changed_overlays:
        tell(overlay)


@contextmanager
def _explained(folder: str) -> Iterator[None]:
    """Raise a disk error as a one-line message for the user."""
    try:
        yield
    except OSError as error:
        if isinstance(error, ZipOverlayError):
            raise
        if error.errno in _FULL:
            remedy = "no change is lost; free some space, and try again"
            raise ZipOverlayError(f"cannot update {folder}: the disk is full; {remedy}") from error
        path = error.filename2 or error.filename
        where = f": {os.fsdecode(path)}" if isinstance(path, str | bytes) else ""
        raise ZipOverlayError(
            f"cannot update {folder} ({error.strerror}{where}); its changes stay there for now"
        ) from error


def _records(store: Store) -> Iterator[Record]:
    return filter(None, map(store.read_record, store.record_keys()))


def _has_differences(context: Context, record: Record) -> bool:
    """Reads every file and, unlike a sync, writes nothing."""
    for path, each in record.places.items():
        if not (each.unfinished or path in context.missing_folders):
            found = scan(context.disk, path, each, read_all=True)
            if found.changed or found.missing or found.unreadable:
                return True
    return False


def _delete(context: Context) -> None:
    """Needs no free space. What it leaves halfway is never taken for a change.

    Each source is read in full just before it goes: deleting takes a while, and on tmpfs a write
    through a mapping need not show in any signature.
    """
    store, disk = context.store, context.disk
    with suppress(FileNotFoundError):
        disk.remove(os.fsencode(READY))
    for record in _records(store):
        places = record.shown
        if _has_differences(context, record):
            synchronize(context, record, places, Depth.CONTENT)
            if context.postponed:
                raise ZipOverlayError(
                    f"{store.copy} stays, since it has changes that are nowhere else"
                )
        unfinished = {path: PlaceRecord(place) for path, place in places.items()}
        try:
            store.write_record(Record(record.source, unfinished))
        except OSError:  # With no record, too, what a place lacks is no deletion.
            store.delete_record(store.key(record.source))
        for path in set(places) - context.missing_folders:
            disk.empty(path, places[path].skip)
    if store.in_place:
        skeleton.update(store, disk, context.notices, context.state.skeleton, {})
        os.unlink(store.path("state.json"))
        system.remove_tree(store.folder)
        return
    skeleton.set_aside_strays(store, disk, context.notices, context.state)
    for name in context.state.tripwires:
        with suppress(FileNotFoundError):
            disk.remove(os.fsencode(name))
    disk.empty(b"", {os.fsencode(os.path.basename(store.folder))})
    os.unlink(store.path("state.json"))
    disk.empty(b"")
