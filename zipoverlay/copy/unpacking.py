"""Filling the empty places of a zip, which is nearly all of a first install.

It reads the zip itself, with no view, and makes the record from what it has just written. It leaves
the overlay's changes to the package's next sync. After any trouble the places stay recorded as
unfinished, so that sync fills them again, and says what is wrong.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cache, partial

from zipoverlay import system
from zipoverlay.archive import IMPLIED, Archive, Entry, Pool, open_archive
from zipoverlay.copy.clones import Originals
from zipoverlay.copy.context import Context
from zipoverlay.copy.disk import Digest, digest_of
from zipoverlay.copy.plan import Place, Places, join
from zipoverlay.copy.record import PlaceRecord, Record
from zipoverlay.copy.sources import CopySource, zipped_version
from zipoverlay.copy.syncing import current_stamp
from zipoverlay.errors import ZipOverlayError

_STORE = b"node_modules/.store/"
_STAGING = b".zipoverlay-unpacking"

#: A path in the place, its entry in the zip, and that entry's mode, size and mtime.
_Listing = list[tuple[bytes, Entry, int, int, int]]


def unpack(context: Context, source: CopySource, places: Places) -> None:
    store, stamp = context.store, current_stamp(context, source, places)
    record = Record(source, {path: PlaceRecord(places[path]) for path in sorted(places)})
    store.write_record(record)
    store.keep_zip(source)
    with suppress(OSError, ZipOverlayError), closing(Pool()) as pool:
        unpacker = _Unpacker(context, open_archive(source.path or "", pool, source.modes))
        listings = {place: unpacker.listing(place) for place in {*places.values()}}
        unpacker.stock(source.layer, listings.values())
        for path, place in places.items():
            unpacker.fill(path, listings[place], is_staged=store.in_place and _STORE in path)
        # Last, since each new link changes a file's ctime.
        for path, each in record.places.items():
            unpacker.record(path, listings[each.place], each)
        has_changes = os.path.lexists(os.path.join(context.state.overlay, source.layer))
        record.stamp = "" if has_changes else stamp
        store.write_record(record)


class _Unpacker:
    def __init__(self, context: Context, archive: Archive) -> None:
        self._context = context
        self._archive = archive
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
        listing, folders, mode_of = [], [b""], cache(self._context.mode_for)
        mode, size, mtime_ns = describe(top)
        listing.append((b"", top, mode_of(mode), size, mtime_ns))
        for folder in folders:
            prefix = folder and folder + b"/"
            for name, entry in directories.get(join(place.top, folder), {}).items():
                if folder or name not in place.skip:
                    mode, size, mtime_ns = describe(entry)
                    listing.append((prefix + name, entry, mode_of(mode), size, mtime_ns))
                    if stat.S_ISDIR(mode):
                        folders.append(prefix + name)
        return listing

    def stock(self, name: str, listings: Iterable[_Listing]) -> None:
        """Where the disk can clone, have the user's store hold these files."""
        if (store := self._context.clone_store) is not None:
            files = {e for each in listings for _, e, _, size, _ in each if size}
            self._originals = Originals(os.path.join(store, name))
            for entry in sorted(files):
                self._digests[entry] = self._originals.add(partial(self._chunks, entry))

    def fill(self, place: bytes, listing: _Listing, *, is_staged: bool) -> None:
        """Yarn's `pnpm` linker keeps any file that exists, so there a file appears only whole."""
        home = self._context.disk.prefix + place + b"/"
        folder, files = home + _STAGING + b"/" if is_staged else home, {}
        if is_staged:
            system.create_folder(folder)
        for path, entry, mode, _, mtime_ns in listing[1:]:
            if stat.S_ISREG(mode):
                self._make_file(folder + path, entry, mode, mtime_ns)
                files[entry] = home + path
            elif stat.S_ISLNK(mode):
                system.create_link(folder + path, target := self._archive.read_all(entry))
                self._digests[entry] = digest_of([target])
            else:
                system.create_folder(folder + path, mode & 0o777 | 0o700)
        if is_staged:
            for name in system.list_folder(folder):
                system.move(folder + name, home + name)
            system.remove_folder(folder)
        self._files |= files

    def record(self, place: bytes, listing: _Listing, record: PlaceRecord) -> None:
        """Give what was made its final attributes, and a row."""
        context, disk, rows = self._context, self._context.disk, record.rows
        checksum = self._archive.checksum
        for path, entry, mode, size, mtime_ns in listing:
            found = disk.finish(whole := join(place, path), mode, mtime_ns)
            version = zipped_version(checksum(entry), size, mtime_ns) if stat.S_ISREG(mode) else 0
            rows[path] = disk.row(whole, found, self._digests.get(entry, 0), False, mode, version)
        context.newest_ns = max(context.newest_ns, *(row.ctime_ns for row in rows.values()))

    def _make_file(self, path: bytes, entry: Entry, mode: int, mtime_ns: int) -> None:
        if entry in self._files and system.create_hard_link(path, self._files[entry]):
            return
        originals = self._originals
        if originals and originals.clone(self._digests.get(entry), path, mode, mtime_ns):
            return
        system.create_file(path, self._digest.of(self._chunks(entry)), mode, mtime_ns)
        self._digests[entry] = self._digest.value

    def _chunks(self, entry: Entry) -> Iterable[bytes]:
        data = self._archive.read_small_file(entry)
        return self._archive.chunks(entry) if data is None else (data,)
