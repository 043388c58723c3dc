"""Read-only zips.

A *record* is one member's description in the central directory, which ends the zip. An `Archive`
keeps the records as the bytes it read and unpacks one only when asked; an `Entry` is the place of
a record in those bytes. An *implied* directory has members below it but no record of its own.

A member's *payload* is its bytes as the zip holds them, *stored* or compressed. A *cursor* turns
a payload into *blocks* of content and checks those against the record. A *stream* keeps
*checkpoints* (copies of a cursor) so that a large member can be read at any offset.

A *pool* bounds what all open zips hold together: descriptors, blocks and streams. A *fault* is a
cause and a remedy, which becomes an `ArchiveError` once the zip and the member are named.

A zip is *stale* once the file no longer holds what was parsed. See `docs/internals/zips.md`.
"""

from zipoverlay.archive.attributes import DEFAULT_MTIME_NS
from zipoverlay.archive.faults import ArchiveError
from zipoverlay.archive.format import IMPLIED, Entry
from zipoverlay.archive.pool import Pool
from zipoverlay.archive.reader import Archive, InstalledModes, open_archive
