"""Telling one change from two in the places of a source, whose files are hard links.

A write to a file shows in every place. Replacing, renaming or deleting it shows in one, which has
then *lost* it, and leaves a *stale link* in each of the others. Nothing tells through which place a
file was written, so the loss always wins: what a stale link holds is never saved, and is set
aside if it exists nowhere else.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from zipoverlay.copy.context import Context
from zipoverlay.copy.disk import GONE
from zipoverlay.copy.places import join
from zipoverlay.copy.record import PlaceRecord, Record, Row
from zipoverlay.copy.scan import Differences

PlaceRecords = dict[bytes, PlaceRecord]


class StaleLinks:
    """Those in one source's places, by path in the copy. The record keeps them until they go."""

    def __init__(self, context: Context, record: Record) -> None:
        self._context, self._disk = context, context.disk
        self._places, self._inodes = record.places, record.stale_links
        self._by_inode: defaultdict[int, list[bytes]] = defaultdict(list)

    def __contains__(self, path: bytes) -> bool:
        return path in self._inodes and self._disk.has_inode(path, self._inodes[path])

    def find(self, scans: dict[bytes, Differences]) -> None:
        """Add the new ones, and move the changes of all from `scans` into the rows."""
        if len(self._places) > 1 and not self._context.moved:
            lost = dict(_losses(self._places, scans))
            for original, inode in set(lost.values()):
                holders = {join(*each) for each in sharing(self._places, original, inode)}
                self._inodes |= {each: inode for each in holders if each not in lost}
        self.prune()
        for link, inode in self._inodes.items():
            self._by_inode[inode].append(link)
        for place, found in scans.items():
            rows = self._places[place].rows
            for path in [each for each in found.changed if join(place, each) in self]:
                old, rows[path] = rows.get(path), found.changed.pop(path)
                if old is None or old.digest != rows[path].digest:
                    self.preserve(join(place, path))

    def prune(self) -> None:
        """Forget those that have been replaced or deleted."""
        for path in [each for each in self._inodes if each not in self]:
            del self._inodes[path]

    def preserve(self, path: bytes) -> None:
        """Make one that was written to safe to discard."""
        links = sum(each in self for each in self._by_inode[self._inodes[path]])
        with suppress(*GONE):
            # A file that was renamed is saved under its new name.
            if self._disk.status(path).st_nlink <= links:
                self._context.notices.superseded(path, self._context.store.link_aside(path))


def share_rows(places: PlaceRecords, saved: dict[bytes, list[Row]]) -> None:
    """Record a write that was saved from one place for the others too, which may have been
    scanned just before it. `saved` is by path in the source.
    """
    for original, rows in saved.items():
        for row in rows:
            for place, path in sharing(places, original, row.inode):
                old = places[place].rows[path]
                if (old.mode, old.digest) != (row.mode, row.digest):
                    places[place].rows[path] = row._replace(racy=True, added=old.added)


def sharing(places: PlaceRecords, original: bytes, inode: int) -> Iterator[tuple[bytes, bytes]]:
    """The places that have that file on record for a path in the source, with its path there."""
    for place, record in places.items():
        top = record.place.top
        if not top or original.startswith(top + b"/"):
            path = original[len(top) + 1 :] if top else original
            if path in record.rows and record.rows[path].inode == inode:
                yield place, path


def _losses(
    places: PlaceRecords, scans: dict[bytes, Differences]
) -> Iterator[tuple[bytes, tuple[bytes, int]]]:
    """Each lost file's path in the copy, with its path in the source and its inode."""
    for place, found in scans.items():
        record = places[place]
        for path in (*found.missing, *found.changed, *found.touched):
            old, new = record.rows.get(path), found.changed.get(path) or found.touched.get(path)
            if old and not old.is_folder and (new is None or new.inode != old.inode):
                yield join(place, path), (join(record.place.top, path), old.inode)
