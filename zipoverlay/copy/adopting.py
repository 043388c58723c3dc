"""Taking over packages that Yarn has unpacked by itself, with whatever was changed in them since.

Such a place has no record. It gets that of its zip, so the next sync finds each difference as a
change, and merges it with the overlay's like any other.
"""

import os
import shutil
import stat
from collections.abc import Mapping
from contextlib import closing, suppress

from zipoverlay import system
from zipoverlay.copy.context import Context
from zipoverlay.copy.disk import EMPTY, GONE, digest_of
from zipoverlay.copy.places import Place, Places, join
from zipoverlay.copy.record import PlaceRecord, Record, Row
from zipoverlay.copy.sources import Member, OpenedSource, Unreadable


def adopt_unrecorded(context: Context, record: Record, places: Places) -> None:
    """Give `record` those of `places` that it lacks, and that have a package in them."""
    new = places.keys() - record.places.keys()
    filled = [path for path in new if context.disk.has(join(path, b"package.json"))]
    if not (filled and record.source.is_zip):
        return
    no_overlay = context.store.path("none")
    with (
        suppress(Unreadable),
        closing(OpenedSource(record.source, no_overlay, read_only=True)) as zipped,
    ):
        for path in filled:
            members = zipped.members(places[path].top, places[path].skip)
            record.places[path] = record_of(context, path, places[path], members)
        record.stamp = ""
        context.store.write_record(record)


def record_of(
    context: Context, path: bytes, place: Place, members: Mapping[bytes, Member]
) -> PlaceRecord:
    """Of a mode only the owner's `x` counts: a umask or a CI cache changes the rest."""
    record = PlaceRecord(place)
    for inner, member in members.items():
        mode, digest = member.mode, 0 if member.is_folder else digest_of(member.chunks())
        with suppress(*GONE):
            found = context.disk.status(whole := join(path, inner))
            if stat.S_ISREG(found.st_mode) and found.st_nlink > 1:
                _unshare(context.disk.prefix + whole, context.store.temporary(path))
            if context.began_restarted and not found.st_size and not member.is_folder:
                digest = EMPTY  # A power cut has taken both its content and its record.
            actual = system.portable_mode(found)
            same_kind = stat.S_IFMT(actual) == stat.S_IFMT(mode)
            if same_kind and not (system.HAS_MODES and (actual ^ mode) & stat.S_IXUSR):
                mode = actual
        record.rows[inner] = Row(mode, 0, digest, 0, 0, 0, racy=True, wanted_mode=member.mode)
    return record


def _unshare(file: bytes, staged: bytes) -> None:
    """The `pnpm` linker and `nmMode` link files to a store, through which a write would spread."""
    shutil.copy2(os.fsdecode(file), os.fsdecode(staged))
    system.move(staged, file)
