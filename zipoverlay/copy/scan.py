"""Finding what differs between a place and its record."""

import stat
import time
import unicodedata
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.copy.disk import GONE, Disk
from zipoverlay.copy.places import SYNCED_TYPES, join, parent_of, to_bytes, to_text
from zipoverlay.copy.record import WRITE_BACK_SECONDS, Depth, PlaceRecord, Row, Rows

# A delete that removes nothing for this long has ended.
_DELETE_PAUSE_SECONDS = 0.1


class Differences(NamedTuple):
    """Paths are relative to the place."""

    changed: Rows
    """What is new, or has another content or mode. Each folder is before what it holds."""
    missing: set[bytes]
    touched: Rows
    """New rows for what is as it was but for its signature."""
    unreadable: dict[bytes, str]
    """Why each of these could not be compared. Neither it nor what it holds is `missing`."""


def looks_unchanged(disk: Disk, place: bytes, record: PlaceRecord, depth: Depth) -> bool:
    """The quick check."""
    if depth == Depth.CONTENT:
        return False
    paths, expected = record.signatures(depth)
    try:
        return system.signatures(disk.prefix + place, paths) == expected
    except OSError:
        return False


def scan(disk: Disk, place: bytes, record: PlaceRecord, *, read_all: bool = False) -> Differences:
    """Reads each file whose signature does not vouch for it or, with `read_all`, every one."""
    rows = record.rows
    differences = Differences({}, set(rows), {}, {})
    paths, started = [b""], time.time()
    for path in paths:
        whole, old = join(place, path), rows.get(path)
        try:
            found = disk.status(whole)
            if stat.S_IFMT(found.st_mode) not in SYNCED_TYPES:
                continue
            vouched = old and not old.racy and old.signature == system.signature(found)
            new = None if vouched and not read_all else disk.examine(whole, found)
            names = disk.names(whole) if stat.S_ISDIR(found.st_mode) else []
        except GONE:
            continue
        except OSError as error:
            if not isinstance(error, PermissionError) and error.errno not in system.BAD_NAME:
                raise
            _skip_unreadable(differences, path, str(error.strerror))
            continue
        differences.missing.discard(path)
        if new is not None:
            racy = new.racy or _may_be_mapped(old, new, started)
            _classify(differences, path, old, new._replace(racy=racy))
        for name in names:
            if path or name not in record.place.skip:
                below = join(path, name)
                paths.append(below if below in rows else _as_recorded(disk, place, below, rows))
    return differences


def scan_settled(disk: Disk, place: bytes, record: PlaceRecord, *, read_all: bool) -> Differences:
    """Waits for a delete that is under way, because half of an `rm -r` would pass for an edit."""
    found, count = scan(disk, place, record, read_all=read_all), 0
    while len(found.missing) > count and _has_just_deleted(disk, place, found.missing):
        time.sleep(_DELETE_PAUSE_SECONDS)
        found, count = scan(disk, place, record, read_all=read_all), len(found.missing)
    return found


def _has_just_deleted(disk: Disk, place: bytes, missing: set[bytes]) -> bool:
    """A deletion moves the ctime of its folder."""
    folders = (join(place, each) for each in set(map(parent_of, missing)) - missing)
    try:
        ages = (time.time_ns() - disk.status(each).st_ctime_ns for each in folders)
        return any(abs(age) < _DELETE_PAUSE_SECONDS * 10**9 for age in ages)
    except GONE:
        return True


def _skip_unreadable(differences: Differences, path: bytes, reason: str) -> None:
    """Another user's private file, or a path past the system's limit."""
    differences.unreadable[path] = reason
    inside = path + b"/" if path else b""
    differences.missing.difference_update(
        [each for each in differences.missing if each == path or each.startswith(inside)]
    )


def _may_be_mapped(old: Row | None, new: Row, now: float) -> bool:
    """Whether a program could still write through a shared mapping, and leave the times alone.

    Only the first write to a page moves them, until the kernel has written that page back.
    """
    is_duplicate = old is not None and old.inode != new.inode and old.digest == new.digest
    # After `cp -r` of the project, all files are recent duplicates.
    return stat.S_ISREG(new.mode) and abs(now - new.mtime) < WRITE_BACK_SECONDS and not is_duplicate


def _classify(differences: Differences, path: bytes, old: Row | None, new: Row) -> None:
    if old is None or (old.mode, old.digest) != (new.mode, new.digest):
        differences.changed[path] = new
    else:
        new = new._replace(wanted_mode=old.wanted_mode, version=old.version, added=old.added)
        if new != old:
            differences.touched[path] = new


def _as_recorded(disk: Disk, place: bytes, path: bytes, rows: Rows) -> bytes:
    """HFS+ lists a name with its accents decomposed, however it was written."""
    folder, _, name = path.rpartition(b"/")
    if name.isascii():
        return path
    composed = to_bytes(unicodedata.normalize("NFC", to_text(name)))
    other = join(folder, composed)
    if other in rows and disk.has(join(place, other)):
        return path if composed in disk.names(join(place, folder)) else other
    return path
