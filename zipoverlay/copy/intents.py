"""A log of what a sync is about to change, which lasts until its record is written.

A kill or a full disk can come between the two. What the sync did would then pass for another
writer's work, and a program that goes on to change such a file would conflict with itself.
"""

import json
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from zipoverlay.copy.disk import Disk
from zipoverlay.copy.instances import PlaceRecords, sharing
from zipoverlay.copy.places import join, to_bytes, to_text
from zipoverlay.copy.record import Row


class Intent(NamedTuple):
    place: bytes
    path: bytes
    row: Row | None
    """None for a deletion."""
    changes_copy: bool = False
    """Whether it changes the place, and not the source."""


#: Hears of each change before it is made.
Announce = Callable[[Iterable[Intent]], None]


def encode(intents: Iterable[Intent]) -> bytes:
    """Each line starts with its line break, so that a torn one spoils no other."""
    lines = (json.dumps([to_text(place), to_text(path), *rest]) for place, path, *rest in intents)
    return "".join(f"\n{line}" for line in lines).encode()


def decode(log: bytes) -> Iterator[Intent]:
    for line in log.split(b"\n"):
        with suppress(ValueError, TypeError):
            place, path, row, changes_copy = json.loads(line)
            yield Intent(to_bytes(place), to_bytes(path), row and Row(*row), changes_copy)


def replay(
    disk: Disk, places: PlaceRecords, log: bytes, mode_if_saved: Callable[[Intent], int | None]
) -> None:
    """Put what was carried out into the rows."""
    for intent in decode(log):
        place, path, row, changes_copy = intent
        if place not in places or places[place].unfinished:
            continue
        record = places[place]
        record.rows[b""] = record.rows[b""]._replace(racy=True)
        if changes_copy:
            if _was_written(disk, intent):
                _set_row(places, place, path, row, row.mode if row else 0)
        elif (mode := mode_if_saved(intent)) is not None:
            holders = {(place, path)}
            if row is not None and not row.is_folder:
                holders.update(sharing(places, join(record.place.top, path), row.inode))
            for holder in holders:
                _set_row(places, *holder, row, mode)


def _was_written(disk: Disk, intent: Intent) -> bool:
    whole, row = join(intent.place, intent.path), intent.row
    if row is None:
        return not disk.has(whole)
    return disk.is_folder(whole) if row.is_folder else disk.has_inode(whole, row.inode)


def _set_row(places: PlaceRecords, place: bytes, path: bytes, row: Row | None, mode: int) -> None:
    """If the source's `mode` is not the row's, that part of the change is yet to be saved."""
    rows = places[place].rows
    old = rows.pop(path, None) if path else rows[path]
    if row is not None:
        same_kind = old and stat.S_IFMT(old.mode) == stat.S_IFMT(row.mode)
        mode = old.mode if old and same_kind and mode != row.mode else row.mode
        added = old is None or old.added
        rows[path] = row._replace(mode=mode, wanted_mode=mode, version=0, racy=True, added=added)
