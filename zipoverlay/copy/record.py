"""What the copy held of one source when it last agreed with it: the base of every comparison.

A record is one file: a checksum, a line of JSON, then for each place its paths, their signatures
and their rows. A scan that finds nothing changed compares the signatures and unpacks no row.
"""

import enum
import json
import stat
import struct
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Self

from xxhash import xxh3_64, xxh3_64_digest

from zipoverlay.archive import InstalledModes
from zipoverlay.copy.places import CopySource, Place, Places, to_bytes, to_text

#: Kernels write dirty data back within about half a minute. This leaves room for a busy disk.
WRITE_BACK_SECONDS = 300

_ROW = struct.Struct("<IQQqqq?Iq?")
_CHECKSUM_SIZE = 8


class Row(NamedTuple):
    """One file, link or folder of a place."""

    mode: int
    inode: int
    digest: int
    """Of a file's bytes or a link's target; 0 for a folder."""
    signature: int
    ctime_ns: int
    mtime: int
    """In seconds, which is as much as every archiver keeps."""
    racy: bool
    """Whether a later change could have left the signature as it is, so that only reading tells."""
    wanted_mode: int = 0
    """The mode that it was given. `mode` differs on a disk that cannot keep every mode."""
    version: int = 0
    """The source's version of this content; 0 if unknown."""
    added: bool = False
    """Whether it was made in the copy."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def content(self) -> tuple[int, int]:
        return stat.S_IFMT(self.mode), self.digest


#: By path in the place; the place's own folder has the empty path.
Rows = dict[bytes, Row]


class _Packed(NamedTuple):
    """A place's rows as they are stored: folders, then files, then those of `shared`."""

    folders: int
    shared: int
    """How many are hard links to files of an earlier place, whose signatures stand for both."""
    paths: bytes
    signatures: bytes
    rows: bytes


class Depth(enum.IntEnum):
    """How much of a place the quick check looks at."""

    NONE = 0
    #: These show every change but one to a file's own content or mode.
    FOLDERS = 1
    #: Shows whether any of a source's places has changed, but not always which.
    UNSHARED = 2
    ALL = 3
    #: Trusts no signature, and reads every file. For what is about to be deleted.
    CONTENT = 4


class PlaceRecord:
    """A place with no rows is being made or removed, so whatever lies in it is ours to delete."""

    def __init__(self, place: Place, packed: _Packed | None = None) -> None:
        self.place = place
        self._packed = packed
        self._rows: Rows = {}

    @property
    def unfinished(self) -> bool:
        return self._packed is None and not self._rows

    @property
    def rows(self) -> Rows:
        """To read and to change."""
        if self._packed is not None:
            rows = map(Row._make, _ROW.iter_unpack(self._packed.rows))
            self._rows = dict(zip(self._packed.paths.split(b"\0"), rows, strict=True))
            self._packed = None
        return self._rows

    def signatures(self, depth: Depth) -> tuple[list[bytes], list[int]]:
        """Paths, and the signatures that vouch for them. A racy row's matches no file."""
        packed = self._packed or self.pack(set())
        count = len(packed.rows) // _ROW.size
        count = {Depth.FOLDERS: packed.folders, Depth.UNSHARED: count - packed.shared}.get(
            depth, count
        )
        signatures = array("q", packed.signatures[: count * 8]).tolist()
        return packed.paths.split(b"\0", count)[:count], signatures

    def set_top(self, row: Row) -> None:
        """Replace the row of the place's own folder, which is the first. It unpacks no other."""
        packed = self._packed or self.pack(set())
        self._packed = packed._replace(
            signatures=array("q", [row.signature]).tobytes() + packed.signatures[8:],
            rows=_ROW.pack(*row) + packed.rows[_ROW.size :],
        )

    def pack(self, earlier: set[int]) -> _Packed:
        """`earlier` has the signatures of the places before this one, and gains its own."""
        if self._packed is not None:
            signatures = array("q", self._packed.signatures)
            if earlier.issuperset(signatures[len(signatures) - self._packed.shared :]):
                earlier.update(signatures)
                return self._packed
        return pack_rows(self.rows.items(), earlier)


def pack_rows(rows: Iterable[tuple[bytes, Row]], earlier: set[int]) -> _Packed:
    """As `PlaceRecord.pack`. It keeps no row, since a large package's would take megabytes."""
    groups = folders, own, shared = [(list[bytes](), array("q"), bytearray()) for _ in range(3)]
    for path, row in rows:
        signature = 0 if row.racy else row.signature
        is_shared = signature and signature in earlier
        paths, signatures, packed = folders if row.is_folder else shared if is_shared else own
        paths.append(path)
        signatures.append(signature)
        packed += _ROW.pack(*row)
    earlier.update(own[1])
    paths_of, signatures_of, packed_of = zip(*groups, strict=True)
    columns = b"\0".join(chain(*paths_of)), b"".join(signatures_of), b"".join(packed_of)
    return _Packed(len(folders[0]), len(shared[0]), *columns)


@dataclass(slots=True)
class Record:
    source: CopySource
    places: dict[bytes, PlaceRecord] = field(default_factory=dict)
    stamp: str = ""
    """The source's, when all of it was last written to the places; empty if that is yet to do."""
    omissions: list[str] = field(default_factory=list)
    """A message for each thing that could not be written then."""
    stale_links: dict[bytes, int] = field(default_factory=dict)
    """The inode of each, by path in the copy. See `instances`."""

    @property
    def shown(self) -> Places:
        return {path: each.place for path, each in self.places.items()}

    def to_parts(self) -> list[bytes]:
        """The file's bytes, not joined: for a large package each copy of them takes megabytes."""
        places, parts, signatures = [], [], set[int]()
        for path, each in self.places.items():
            folders, shared, *columns = each.pack(signatures)
            names = [to_text(name) for name in sorted(each.place.skip)]
            sizes = [len(column) for column in columns]
            places.append([to_text(path), to_text(each.place.top), names, folders, shared, sizes])
            parts += columns
        stale = [[to_text(path), inode] for path, inode in self.stale_links.items()]
        header = json.dumps([self.source, self.stamp, self.omissions, places, *stale])
        parts.insert(0, header.encode() + b"\n")
        checksum = xxh3_64()
        for part in parts:
            checksum.update(part)
        return [checksum.digest(), *parts]

    @classmethod
    def from_bytes(cls, data: bytes) -> Self | None:
        """None for a file that a power cut has damaged."""
        if xxh3_64_digest(memoryview(data)[_CHECKSUM_SIZE:]) != data[:_CHECKSUM_SIZE]:
            return None
        offset = data.index(b"\n", _CHECKSUM_SIZE) + 1
        source, stamp, omissions, places, *stale = json.loads(data[_CHECKSUM_SIZE:offset])
        if source[3:] and source[3]:  # 0.2.0 stored no modes.
            source[3] = InstalledModes(source[3][0], tuple(source[3][1]))
        record = cls(CopySource(*source), {}, stamp, omissions)
        record.stale_links = {to_bytes(path): inode for path, inode in stale}
        for path, top, names, folders, shared, sizes in places:
            columns = []
            for size in sizes:
                columns.append(data[offset : offset + size])
                offset += size
            place = Place(to_bytes(top), frozenset(map(to_bytes, names)))
            packed = _Packed(folders, shared, *columns) if folders else None
            record.places[to_bytes(path)] = PlaceRecord(place, packed)
        return record


def zipped_version(checksum: int, size: int, mtime_ns: int) -> int:
    """The `Row.version` of a file that is as its zip has it."""
    return hash((checksum, size, mtime_ns))
