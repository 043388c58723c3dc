"""Telling one change from two in the places of a source, whose files are hard links.

A write to a file shows in every place. Replacing, renaming or deleting it shows in one, which has
then *lost* it. The others keep it until they are written out, and a change to it there is
*superseded* if it was really made through the place that went on to lose it.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from zipoverlay.copy.context import Context
from zipoverlay.copy.disk import GONE, inode_of
from zipoverlay.copy.plan import join, parent_of
from zipoverlay.copy.record import PlaceRecord, Row
from zipoverlay.copy.scan import Differences

Places = dict[bytes, PlaceRecord]


class Holding(NamedTuple):
    """A file that a place has had."""

    place: bytes
    path: bytes
    inode: int


class Losses:
    """The files that some of one source's places have lost. Make it before the rows are updated."""

    def __init__(
        self, context: Context, places: Places, scans: dict[bytes, Differences], held: list[Holding]
    ) -> None:
        """`held` has files that the rows may no longer know of."""
        self._context, self._disk = context, context.disk
        self._places, self._scans = places, scans
        #: By path in the source and inode: the place that lost the file, and its path there.
        self._lost: dict[tuple[bytes, int], tuple[bytes, bytes]] = {}
        self._superseded: set[tuple[int, int]] = set()
        if len(places) < 2 or context.moved:
            return
        for place, path, inode in held:
            if place in scans and not self._disk.has_inode(join(place, path), inode):
                self._lost[join(places[place].place.top, path), inode] = place, path
        for place, found in scans.items():
            record = places[place]
            for path in (*found.missing, *found.changed, *found.touched):
                old = record.rows.get(path)
                if old is not None and not old.is_folder and _has_lost(found, path, old):
                    self._lost[join(record.place.top, path), old.inode] = place, path

    def drop_superseded(self) -> bool:
        """Move such changes from the scans into the rows. Returns whether there was any."""
        dropped = False
        for (original, inode), loser in self._lost.items():
            for place, path in list(sharing(self._places, original, inode)):
                with suppress(*GONE):
                    dropped |= self._drop(original, place, path, loser)
        return dropped

    def is_superseded(self, original: bytes, whole: bytes, old: Row) -> bool:
        """For a file that has changed since the scan. `original` is its path in the source."""
        loser = self._lost.get((original, old.inode))
        with suppress(*GONE):
            if loser is not None:
                return self._is_superseded(original, self._disk.status(whole), old, loser)
        return False

    def _drop(self, original: bytes, place: bytes, path: bytes, loser: tuple[bytes, bytes]) -> bool:
        """Looks at the file again, since this place may have been scanned before the loss."""
        context, rows, whole = self._context, self._places[place].rows, join(place, path)
        old, file = rows[path], self._disk.status(whole)
        found = self._scans.setdefault(place, Differences({}, set(), {}, {}))
        if _has_lost(found, path, old) or path in found.unreadable:
            return False
        new = self._disk.examine(whole, file)
        if new.inode != old.inode or (new.mode, new.digest) == (old.mode, old.digest):
            return False
        found.touched.pop(path, None)
        found.changed.pop(path, None)
        is_earlier = file.st_mtime_ns <= self._folder_time(parent_of(join(*loser)))
        if self._is_superseded(original, file, old, loser) or (
            is_earlier and new.digest == old.digest
        ):
            rows[path] = new
        elif is_earlier:  # Within one tick of the loss, or with a time that a program has set.
            del rows[path]
            reason = "another instance of the package has replaced or deleted it"
            context.notices.set_aside(whole, reason, context.store.set_aside(whole))
        else:
            found.changed[path] = new
        return path not in found.changed

    def _is_superseded(
        self, original: bytes, file: os.stat_result, old: Row, loser: tuple[bytes, bytes]
    ) -> bool:
        """Remembers a yes, since writing out one place changes what the next has to go by."""
        version = file.st_ino, file.st_mtime_ns
        if inode_of(file) == old.inode and (
            self._has_another_name(original, file) or self._was_lost_last(file, old, loser)
        ):
            self._superseded.add(version)
        return version in self._superseded

    def _has_another_name(self, original: bytes, file: os.stat_result) -> bool:
        """After a rename, whatever is written to the file is taken in under its new name."""
        inode = inode_of(file)
        holders = sharing(self._places, original, inode)
        return file.st_nlink > sum(self._disk.has_inode(join(*each), inode) for each in holders)

    def _was_lost_last(self, file: os.stat_result, old: Row, loser: tuple[bytes, bytes]) -> bool:
        """Losing a name gives a file and its folder a new ctime, and leaves the file's mtime."""
        (place, path), written = loser, file.st_mtime_ns
        is_true_time = old.ctime_ns <= written or (old.racy and old.mtime == int(file.st_mtime))
        if not is_true_time or written >= file.st_ctime_ns:
            return False
        if written <= self._folder_time(parent_of(join(place, path))):
            return True
        # It may have been moved to another folder before it was written to, and lost there.
        rows = self._places[place].rows | self._scans[place].changed
        return file.st_mode == old.mode and any(
            self._folder_time(join(place, folder)) >= file.st_ctime_ns
            for folder, row in rows.items()
            if row.is_folder
        )

    def _folder_time(self, folder: bytes) -> int:
        """Its ctime, or that of the nearest one above it that is left."""
        while folder and not self._disk.is_folder(folder):
            folder = parent_of(folder)
        return self._disk.status(folder).st_ctime_ns


def share_rows(places: Places, taken: dict[bytes, list[Row]]) -> None:
    """Record a write that was taken in from one place for the others too, which may have been
    scanned just before it. `taken` is by path in the source.
    """
    for original, rows in taken.items():
        for row in rows:
            for place, path in sharing(places, original, row.inode):
                old = places[place].rows[path]
                if (old.mode, old.digest) != (row.mode, row.digest):
                    places[place].rows[path] = row._replace(racy=True, added=old.added)


def sharing(places: Places, original: bytes, inode: int) -> Iterator[tuple[bytes, bytes]]:
    """The places that have that file on record for a path in the source, with its path there."""
    for place, record in places.items():
        top = record.place.top
        if not top or original.startswith(top + b"/"):
            path = original[len(top) + 1 :] if top else original
            if path in record.rows and record.rows[path].inode == inode:
                yield place, path


def _has_lost(found: Differences, path: bytes, old: Row) -> bool:
    new = found.changed.get(path) or found.touched.get(path) or old
    return path in found.missing or new.inode != old.inode
