"""The sync of one source: scan its places, save what changed there, then update them.

The order of the steps is what makes a kill harmless:

- A place is recorded as unfinished before it is filled or emptied, so what it lacks is no deletion.
- Stale links are recorded before the loss that makes them so is saved.
- Changes are durable in the source before the record stops showing them as changes.
- Until the record is written, a log of `intents` tells this sync's changes from another writer's.
"""

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cached_property

from zipoverlay.copy import instances, intents, to_overlay
from zipoverlay.copy.context import Context
from zipoverlay.copy.from_overlay import PlaceUpdater
from zipoverlay.copy.places import CopySource, Places, join, parent_of
from zipoverlay.copy.record import Depth, PlaceRecord, Record
from zipoverlay.copy.scan import Differences, looks_unchanged, scan, scan_settled
from zipoverlay.copy.sources import OpenedSource, Unreadable, stamp_of


def current_stamp(context: Context, source: CopySource, places: Places) -> str:
    """Differs whenever an update could give another result; empty if that is not yet certain."""
    skip = frozenset.intersection(*(place.skip for place in places.values()))
    stamp = stamp_of(source, context.state.overlay, skip)
    return stamp and f"{stamp} {context.state.read_only:d}"


def synchronize(
    context: Context, record: Record, wanted: Places, depth: Depth, *, stamp: str | None = None
) -> None:
    """Make `wanted` the record's places. With a `stamp`, they must show the source as it is now.

    The folders of the places that are new must exist. `depth` says how far to look for changes
    when nothing else calls for a scan.
    """
    outdated = record.shown != wanted or (
        stamp is not None and (not stamp or stamp != record.stamp)
    )
    if context.restarted or outdated or not _look_unchanged(context, record, depth):
        with ExitStack() as stack:
            stack.callback(context.disk.restore_modes)
            _SourceSync(context, record, stack).run(wanted, outdated, depth)


def _look_unchanged(context: Context, record: Record, depth: Depth) -> bool:
    return depth == Depth.NONE or all(
        looks_unchanged(context.disk, path, each, depth) for path, each in record.places.items()
    )


class _SourceSync:
    def __init__(self, context: Context, record: Record, stack: ExitStack) -> None:
        self._context = context
        self._record = record
        self._stack = stack
        self._stale = instances.StaleLinks(context, record)
        self._problem = ""
        self._dirty = False

    @cached_property
    def _source(self) -> OpenedSource | None:
        """None if it cannot be read, as when its zip is missing."""
        state, source = self._context.state, self._context.store.reachable(self._record.source)
        try:
            opened = OpenedSource(source, state.overlay, read_only=state.read_only)
        except Unreadable as error:
            self._problem = str(error)
            return None
        self._stack.callback(opened.close)
        return opened

    def run(self, wanted: Places, outdated: bool, depth: Depth) -> None:
        context, record = self._context, self._record
        # A place that is to show something else goes too, and is then filled again.
        going = {path for path, each in record.places.items() if wanted.get(path) != each.place}
        changes = self._scan(going, depth)
        if changes and not self._sync_to_overlay(changes, going):
            return
        self._drop_places(going)
        needs_links = context.moved and len(record.places) > 1
        if wanted and (outdated or needs_links or not record.stamp):
            self._add_places(wanted)
            self._sync_from_overlay(wanted)
        if self._dirty:
            self._stale.prune()
            context.disk.restore_modes()
            context.store.write_record(record)

    def _scan(self, going: set[bytes], depth: Depth) -> dict[bytes, Differences]:
        """Returns the changes to save. The rows learn of every other difference."""
        context, record, scans = self._context, self._record, {}
        self._replay_intents()
        for path, each in list(record.places.items()):
            read_all = context.restarted or depth == Depth.CONTENT or path in going
            if each.unfinished and path not in context.missing_folders:
                record.stamp = ""
            elif (found := self._scan_place(path, each, read_all)) and b"" in found.missing:
                context.is_damaged([path])
                del record.places[path]
                self._dirty = True
            elif found:
                scans[path] = found
        needs_repair = False
        for path, found in scans.items():
            rows = record.places[path].rows
            needs_repair |= to_overlay.ignore_damage(context, record.source, path, rows, found)
        self._stale.find(scans)
        if record.stale_links or needs_repair:
            record.stamp, self._dirty = "", True
        for path, found in scans.items():
            record.places[path].rows.update(found.touched)
            self._dirty |= bool(found.touched)
            self._skip_unreadable(path, found, stays=path not in going)
        if record.stale_links:
            context.store.write_record(record)
        return {path: found for path, found in scans.items() if found.changed or found.missing}

    def _announce(self, coming: Iterable[intents.Intent]) -> None:
        self._context.store.add_intents(self._record.source, intents.encode(coming))

    def _replay_intents(self) -> None:
        """Record what an earlier sync had done before it was cut short."""
        record = self._record
        log = self._context.store.read_intents(record.source)
        if not log or (source := self._source) is None:
            return
        record.stamp, self._dirty = "", True

        def mode_if_saved(intent: intents.Intent) -> int | None:
            return to_overlay.mode_if_saved(source, record.places[intent.place].place.top, intent)

        intents.replay(self._context.disk, record.places, log, mode_if_saved)
        self._context.store.write_record(record)  # So that a log is never of more than one sync.

    def _skip_unreadable(self, place: bytes, found: Differences, *, stays: bool) -> None:
        """What cannot be read waits for a later pass, or is moved out of a place that goes."""
        context, rows = self._context, self._record.places[place].rows
        for path, reason in found.unreadable.items():
            if not stays:
                to_overlay.move_out(context, place, rows, path, reason)
                continue
            context.notices.postponed(join(place, path), reason)
            context.postponed, folder = True, parent_of(path)
            for holder in (rows, found.changed):  # So that the quick check keeps failing.
                if folder in holder:
                    holder[folder] = holder[folder]._replace(racy=True)

    def _scan_place(self, path: bytes, record: PlaceRecord, read_all: bool) -> Differences | None:
        context = self._context
        if path in context.missing_folders:
            return Differences({}, {b""}, {}, {})
        if not read_all and looks_unchanged(context.disk, path, record, Depth.ALL):
            return None
        return scan_settled(context.disk, path, record, read_all=read_all)

    def _sync_to_overlay(self, changes: dict[bytes, Differences], going: set[bytes]) -> bool:
        """False if they have to stay in the copy for now."""
        context, record = self._context, self._record
        source = None if context.state.read_only else self._source
        if source is not None:
            context.changed_overlays.add(context.state.overlay)
            saver = to_overlay.ChangeSaver(context, source, self._announce)
            for path, found in changes.items():
                saver.save(path, record.places[path], found)
            source.finish()
            instances.share_rows(record.places, saver.saved)
        elif context.state.read_only or not going.isdisjoint(record.places):
            reason = self._problem or "the view is read-only"
            for path, found in changes.items():
                to_overlay.set_aside(context, path, record.places[path].rows, found, reason)
        else:
            for path, found in changes.items():
                for each in (*found.changed, *found.missing):
                    context.notices.postponed(join(path, each), self._problem)
            context.postponed = True
            return False
        record.stamp, self._dirty = "", True
        return True

    def _drop_places(self, going: set[bytes]) -> None:
        """Empty the places that go or are unfinished."""
        context, record = self._context, self._record
        dropped = {
            path: PlaceRecord(each.place)
            for path, each in record.places.items()
            if each.unfinished or path in going
        }
        if dropped:
            record.places |= dropped
            record.stamp, self._dirty = "", True
            context.store.write_record(record)
        for path, each in dropped.items():
            context.disk.empty(path, each.place.skip)
            del record.places[path]

    def _add_places(self, wanted: Places) -> None:
        context, record = self._context, self._record
        new = [path for path in wanted.keys() - record.places if context.disk.is_folder(path)]
        for path in sorted(new):
            each = PlaceRecord(wanted[path])
            if not each.place.skip.issuperset(context.disk.names(path)):
                if self._source is None:
                    continue
                found = scan(context.disk, path, each).changed
                to_overlay.rebuild_rows(context, self._source, path, each, found)
            record.places[path] = each
        if new:
            record.stamp = ""
            context.store.write_record(record)

    def _sync_from_overlay(self, wanted: Places) -> None:
        context, record = self._context, self._record
        context.store.keep_zip(record.source)
        # First, so that a change during the update is seen by the next.
        stamp, self._dirty = current_stamp(context, record.source, wanted), True
        try:
            if self._source is None:
                raise Unreadable(self._problem)
            updater = PlaceUpdater(context, self._source, self._stale, self._announce)
            updater.write(record.places)
        except Unreadable as error:
            first = os.path.join(context.store.copy, os.fsdecode(min(wanted)))
            record.stamp, record.omissions = stamp, [f"cannot unpack {first}: {error}"]
        except OSError:
            self._free_space()
            raise
        else:
            record.stamp = stamp if updater.complete else ""
            record.omissions = updater.omissions.lines()

    def _free_space(self) -> None:
        """On a full disk, leave room for the user's next command."""
        for path, each in self._record.places.items():
            if each.unfinished:
                with suppress(OSError):
                    self._context.disk.empty(path, each.place.skip)
