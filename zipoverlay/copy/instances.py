"""Telling one change from two in the places of a source, whose files are hard links.

A write to a file shows in every place. Replacing or deleting it shows in one, and leaves the others
with a file that programs can still write to, until the next pass.
"""

from collections.abc import Iterator
from contextlib import suppress

from zipoverlay.copy.context import Context
from zipoverlay.copy.disk import GONE
from zipoverlay.copy.plan import join, parent_of
from zipoverlay.copy.record import PlaceRecord, Row
from zipoverlay.copy.scan import Differences

Places = dict[bytes, PlaceRecord]


def drop_superseded(context: Context, places: Places, scans: dict[bytes, Differences]) -> bool:
    """Forget the writes to files that were then replaced or deleted in another place.

    Returns whether there was any. Call it before the rows are updated.
    """
    superseded = []
    for place, found in scans.items():
        for path, new in found.changed.items():
            old = places[place].rows.get(path)
            if old is not None and not old.is_folder and old.inode == new.inode:
                for other, its_path in _sharing(places, join(places[place].place.top, path), old):
                    if other in scans and _has_lost(scans[other], its_path, old):
                        superseded.append((place, path, join(other, its_path), other))
                        break
    dropped = False
    inodes = {
        place: {row.inode for row in found.changed.values()} for place, found in scans.items()
    }
    for place, path, replaced, other in superseded:
        if scans[place].changed[path].inode in inodes[other]:  # Renamed, and so taken in there.
            places[place].rows[path], dropped = scans[place].changed.pop(path), True
            continue
        with suppress(*GONE):
            dropped |= _drop(context, place, places[place], scans[place], path, replaced)
    return dropped


def share_rows(places: Places, taken: dict[bytes, list[Row]]) -> None:
    """Record a write that was taken in from one place for the others too, which may have been
    scanned just before it. `taken` is by path in the source.
    """
    for original, rows in taken.items():
        for row in rows:
            for place, path in _sharing(places, original, row):
                old = places[place].rows[path]
                if (old.mode, old.digest) != (row.mode, row.digest):
                    places[place].rows[path] = row._replace(racy=True, added=old.added)


def _sharing(places: Places, original: bytes, row: Row) -> Iterator[tuple[bytes, bytes]]:
    """The places that have `row`'s file on record for a path in the source, with its path there."""
    for place, record in places.items():
        top = record.place.top
        if not top or original.startswith(top + b"/"):
            path = original[len(top) + 1 :] if top else original
            if path in record.rows and record.rows[path].inode == row.inode:
                yield place, path


def _has_lost(found: Differences, path: bytes, old: Row) -> bool:
    new = found.changed.get(path) or found.touched.get(path) or old
    return path in found.missing or new.inode != old.inode


def _drop(
    context: Context,
    place: bytes,
    record: PlaceRecord,
    found: Differences,
    path: bytes,
    replaced: bytes,
) -> bool:
    """The times tell the order: losing a name gives a file and its folder a new ctime."""
    disk, whole, old = context.disk, join(place, path), record.rows[path]
    folder = parent_of(replaced)
    while folder and not disk.is_folder(folder):
        folder = parent_of(folder)
    file = disk.status(whole)
    if context.moved or file.st_mtime_ns > disk.status(folder).st_ctime_ns:
        return False
    new = found.changed.pop(path)
    if new.digest == old.digest or old.ctime_ns <= file.st_mtime_ns < file.st_ctime_ns:
        record.rows[path] = new
    else:
        del record.rows[path]
        reason = "another instance of the package has replaced or deleted it"
        context.notices.set_aside(whole, reason, context.store.set_aside(whole))
    return True
