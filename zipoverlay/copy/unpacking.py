"""Unpacking one zip into a staging folder, which is nearly all of a first install.

It reads the zip itself, with no view, and gives the rows of what it has just written. Run as a
program, it is a worker process of `staging`, so it imports little.
"""

import os
import pickle
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import cache, partial
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from zipoverlay import system
from zipoverlay.archive import IMPLIED, Archive, Entry, Pool, open_archive
from zipoverlay.copy.clones import Originals
from zipoverlay.copy.disk import Digest, Disk, digest_of, mode_for
from zipoverlay.copy.places import CopySource, Place, join
from zipoverlay.copy.record import PlaceRecord, Row, pack_rows, zipped_version
from zipoverlay.errors import ZipOverlayError

#: A path in the place, its entry in the zip, and that entry's mode, size and mtime.
_Listing = list[tuple[bytes, Entry, int, int, int]]


class Job(NamedTuple):
    source: CopySource
    places: tuple[Place, ...]
    read_only: bool


def unpack(job: Job, folder: str, clone_store: str | None) -> dict[bytes, PlaceRecord]:
    """Make the job's places in `folder`, and return them by name. Empty after any trouble."""
    name = os.urandom(6).hex()
    with suppress(OSError, ZipOverlayError), closing(Pool()) as pool:
        disk = Disk(folder, os.path.join(folder, f"{name}-modes"), b"")
        unpacker = _Unpacker(job, disk, open_archive(job.source.path or "", pool, job.source.modes))
        listings = {place: unpacker.listing(place) for place in {*job.places}}
        if clone_store is not None:
            unpacker.stock(os.path.join(clone_store, job.source.layer), listings.values())
        places = {f"{name}-{number}".encode(): place for number, place in enumerate(job.places)}
        for path, place in places.items():
            unpacker.fill(path, listings[place])
        # Last, since each new link changes a file's ctime.
        records, signatures = {}, set[int]()
        for path, place in places.items():
            packed = pack_rows(unpacker.rows(path, listings[place]), signatures)
            records[path] = PlaceRecord(place, packed)
        disk.restore_modes()
        return records
    return {}


class _Unpacker:
    def __init__(self, job: Job, disk: Disk, archive: Archive) -> None:
        self._disk = disk
        self._archive = archive
        self._mode_of = cache(partial(mode_for, read_only=job.read_only))
        # Yarn's linker sets no file's time either, and doing so would take a tenth longer.
        self._sets_times = job.source.modes is None
        self._originals: Originals | None = None
        self._digest = Digest()
        self._digests: dict[Entry, int] = {}
        #: The whole paths of the files in the places so far. Other places link to these.
        self._files: dict[Entry, bytes] = {}

    def listing(self, place: Place) -> _Listing:
        """Each folder before what it holds. The zip need not have the place's own."""
        directories, describe = self._archive.directories, self._archive.describe
        above, _, name = place.top.rpartition(b"/")
        top = directories[above][name] if name and place.top in directories else IMPLIED
        mode, size, mtime_ns = describe(top)
        listing, folders = [(b"", top, self._mode_of(mode), size, mtime_ns)], [b""]
        for folder in folders:
            prefix = folder and folder + b"/"
            for name, entry in directories.get(join(place.top, folder), {}).items():
                if folder or name not in place.skip:
                    mode, size, mtime_ns = describe(entry)
                    listing.append((prefix + name, entry, self._mode_of(mode), size, mtime_ns))
                    if stat.S_ISDIR(mode):
                        folders.append(prefix + name)
        return listing

    def stock(self, folder: str, listings: Iterable[_Listing]) -> None:
        """Have this folder of the user's store hold the files, to be cloned from there."""
        self._originals = Originals(folder)
        for entry in sorted({e for each in listings for _, e, _, size, _ in each if size}):
            self._digests[entry] = self._originals.add(partial(self._archive.chunks, entry))

    def fill(self, place: bytes, listing: _Listing) -> None:
        folder = self._disk.prefix + place + b"/"
        for path, entry, mode, _, mtime_ns in listing:
            if stat.S_ISREG(mode):
                self._make_file(folder + path, entry, mode, mtime_ns if self._sets_times else None)
            elif stat.S_ISLNK(mode):
                system.create_link(folder + path, target := self._archive.read_all(entry))
                self._digests[entry] = digest_of([target])
            else:
                system.create_folder(self._disk.prefix + join(place, path), mode & 0o777 | 0o700)

    def rows(self, place: bytes, listing: _Listing) -> Iterator[tuple[bytes, Row]]:
        """Give what was made its final attributes, and a row."""
        disk, checksum = self._disk, self._archive.checksum
        for path, entry, mode, size, mtime_ns in listing:
            found = disk.finish(whole := join(place, path), mode, mtime_ns)
            version = zipped_version(checksum(entry), size, mtime_ns) if stat.S_ISREG(mode) else 0
            yield path, disk.row(whole, found, self._digests.get(entry, 0), False, mode, version)

    def _make_file(self, path: bytes, entry: Entry, mode: int, mtime_ns: int | None) -> None:
        first, originals = self._files.setdefault(entry, path), self._originals
        if first is not path and system.create_hard_link(path, first):
            return
        if originals and originals.clone(self._digests.get(entry), path, mode, mtime_ns):
            return
        # Not `copy_file_range`: the digest needs a read anyway, so that took a tenth longer.
        if (data := self._archive.read_small_file(entry)) is not None:  # Spares two generators.
            system.create_file(path, (data,), mode, mtime_ns)
            self._digests[entry] = xxh3_64_intdigest(data)
        else:
            system.create_file(path, self._digest.of(self._archive.chunks(entry)), mode, mtime_ns)
            self._digests[entry] = self._digest.value


def _work() -> None:
    """Answer each pickled call of `unpack`, until the parent closes the pipe or dies."""
    with suppress(EOFError):
        while True:
            pickle.dump(unpack(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.flush()


if __name__ == "__main__":
    _work()
