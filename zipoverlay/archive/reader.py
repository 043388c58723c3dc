"""One open zip: its names, and the quickest safe way to each member's bytes."""

import os
import stat
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from zlib import crc32

from zipoverlay.archive import attributes, format, streams
from zipoverlay.archive.directory import decode_name
from zipoverlay.archive.faults import Fault, damaged, too_big
from zipoverlay.archive.file import ArchiveFile
from zipoverlay.archive.format import DEFLATED, FLAG_ENCRYPTED, IMPLIED, STORED, Entry, Record
from zipoverlay.archive.limits import MAX_LINK_BYTES
from zipoverlay.archive.pool import Pool
from zipoverlay.archive.streams import BLOCK_SIZE, RAW_DEFLATE, Cursor, Stream
from zipoverlay.system import read_at

_unpack_for_reading = format.RECORD_FOR_READING.unpack_from
_unpack_for_stat = format.RECORD_FOR_STAT.unpack_from
_unpack_local_lengths = format.LOCAL_LENGTHS.unpack_from

_LOCAL_SIZE = format.LOCAL.size
# The record does not say how long the local header's extra fields are; the usual ones fit in this.
_LOCAL_SIZE_WITH_EXTRA = format.LOCAL.size + 64
_SYMLINK_HIGH_BYTE = stat.S_IFLNK >> 8
# The cache's own bookkeeping counts too, or tiny members would have no real bound.
_SLOT_BYTES = 400
_QUICK_STORED_BYTES = 4 << 20
_FINGERPRINT_TAIL = struct.Struct("<xQI")
_PLAIN_MODE = stat.S_IFREG | 0o644
_EXECUTABLE_MODE = stat.S_IFREG | 0o755


class Archive:
    """The zip at `path`, as it is now. Threads may share it.

    `directories` maps each directory's path (`b""`, `b"a"`, `b"a/b"`) to its entries by name.
    """

    def __init__(self, path: str, pool: Pool) -> None:
        self._pool = pool
        try:
            self._file = file = ArchiveFile(path, pool)
        except Fault as fault:
            raise fault.located(path) from fault.__cause__
        self.directories = file.listing.directories
        #: The names among those that are directories themselves.
        self.subdirectories = file.listing.subdirectories
        self.changed = file.changed
        self._folders = {IMPLIED, *file.listing.folders.values()}
        self._records, self._prefix, self._key = file.records, file.prefix, file.key
        self._fingerprint: str | None = None

    def find(self, path: bytes) -> Entry | None:
        parent, _, name = path.rpartition(b"/")
        return self.directories.get(parent, {}).get(name)

    def describe(self, entry: Entry) -> tuple[int, int, int]:
        """The entry's `st_mode`, size and mtime in nanoseconds."""
        if entry == IMPLIED:
            return attributes.DEFAULT_FOLDER_MODE, 0, attributes.DEFAULT_MTIME_NS
        host, dos_time, size, has_extra, flags = _unpack_for_stat(self._records, entry)
        mode, mtime_ns = attributes.file_mode_and_time(host, flags, dos_time)
        if has_extra:
            record = Record(self._records, entry)
            size, mtime_ns = record.size, attributes.mtime_ns(record)
        if entry in self._folders:
            return attributes.folder_mode(host, flags), 0, mtime_ns
        return mode, size, mtime_ns

    def read_all(self, entry: Entry) -> bytes:
        """A file's whole content or a symlink's target, CRC-checked."""
        if (data := self.read_small_file(entry)) is not None or entry in self._folders:
            return data or b""
        is_link = stat.S_ISLNK(self.describe(entry)[0])
        with self._record_of(entry) as record:
            if is_link and record.size > MAX_LINK_BYTES:
                raise too_big(f"the symlink's target is over the limit of {MAX_LINK_BYTES:,} bytes")
            if record.method == STORED:
                streams.check_crc(record, crc32(data := self._read_stored(record, 0, record.size)))
            else:
                data = b"".join(Cursor(self._file, record))
            if is_link and (not data or 0 in data):
                raise damaged("the symlink's target is empty or holds a NUL byte")
            return data

    def read_small_file(self, entry: Entry, most: int = BLOCK_SIZE) -> bytes | None:
        """An ordinary file of at most `most` bytes; None for anything else, and on any doubt."""
        # One system call and no Python call. The CRC vouches for the result.
        if entry in self._folders:
            return None
        try:
            flags, method, crc, packed, size, name_length, kind, offset = _unpack_for_reading(
                self._records, entry
            )
            descriptor = self._pool.descriptors.get(self._key)
            if (
                descriptor is not None
                and size <= most <= BLOCK_SIZE
                and packed <= BLOCK_SIZE
                and not flags & FLAG_ENCRYPTED
                and kind & 0xF0 != _SYMLINK_HIGH_BYTE
            ):
                length = _LOCAL_SIZE_WITH_EXTRA + name_length + packed
                raw = read_at(descriptor.fd, length, self._prefix + offset)
                name_length, extra_length = _unpack_local_lengths(raw)
                start = _LOCAL_SIZE + name_length + extra_length
                data = raw[start : start + packed]
                if method == DEFLATED:
                    data = zlib.decompressobj(RAW_DEFLATE).decompress(data, size + 1)
                if crc32(data) == crc and len(data) == size:
                    return data
        except (OSError, struct.error, zlib.error):
            pass
        return None

    def read(self, entry: Entry, offset: int, size: int) -> bytes:
        """Up to `size` bytes from `offset`; fewer only at the end of the entry."""
        length = self.describe(entry)[1]
        if not offset and size >= length:
            return self.read_all(entry)
        if (end := min(offset + size, length)) <= offset:
            return b""
        with self._record_of(entry) as record:
            if record.method == STORED:
                return self._read_stored(record, offset, end - offset)
            pieces = []
            for start in range(offset - offset % BLOCK_SIZE, end, BLOCK_SIZE):
                block = self._block(entry, record, start // BLOCK_SIZE)
                pieces.append(block[max(offset - start, 0) : end - start])
            return b"".join(pieces)

    def is_slow(self, entry: Entry, offset: int, size: int) -> bool:
        """Whether that `read` may take more than a few milliseconds."""
        if entry in self._folders:
            return False
        _, method, _, packed, length, _, _, _ = _unpack_for_reading(self._records, entry)
        if method == STORED:
            return size > _QUICK_STORED_BYTES and length - offset > _QUICK_STORED_BYTES
        if method == DEFLATED and length <= BLOCK_SIZE and packed <= 2 * BLOCK_SIZE:
            return False
        length = Record(self._records, entry).size
        if not offset and size >= length:
            return True
        end = min(offset + size, length)
        wanted = range(offset // BLOCK_SIZE, (end + BLOCK_SIZE - 1) // BLOCK_SIZE)
        return any((self._key, entry, index) not in self._pool.blocks for index in wanted)

    def chunks(self, entry: Entry) -> Iterator[bytes]:
        """The content in pieces, in bounded memory. It raises before the last if the CRC fails."""
        if small := self.read_small_file(entry):
            yield small
        elif entry not in self._folders:
            with self._record_of(entry) as record:
                yield from Cursor(self._file, record)

    def checksum(self, entry: Entry) -> int:
        """The CRC-32 that the zip records for the content; 0 for a directory."""
        return 0 if entry in self._folders else int(_unpack_for_reading(self._records, entry)[2])

    def fingerprint(self) -> str:
        """A digest of the names, sizes and CRCs. Overlays store it, so it must not change."""
        if self._fingerprint is None:
            # Only a zip with changes needs this, so most processes never pay for the import.
            from xxhash import xxh3_128_hexdigest

            self._fingerprint = xxh3_128_hexdigest(b"".join(sorted(self._fingerprint_lines())))
        return self._fingerprint

    def _fingerprint_lines(self) -> Iterator[bytes]:
        for directory, names in self.directories.items():
            prefix = directory + b"/" if directory else b""
            for name, entry in names.items():
                tail = _FINGERPRINT_TAIL.pack(self.describe(entry)[1], self.checksum(entry))
                yield prefix + name + (b"/" if entry in self._folders else b"") + tail

    def _read_stored(self, record: Record, offset: int, size: int) -> bytes:
        streams.check_readable(record)
        return self._file.read(self._file.find_payload(record) + offset, size)

    def _block(self, entry: Entry, record: Record, index: int) -> bytes:
        pool, key = self._pool, (self._key, entry, index)
        if (block := pool.blocks.get(key)) is not None:
            return block
        if record.size <= BLOCK_SIZE:
            return pool.blocks.add(key, self.read_all(entry), record.size + _SLOT_BYTES)
        stream = Stream(self._file, entry, record, pool.blocks)
        kept: Stream = pool.streams.add((self._key, entry), stream, stream.weight)
        return kept.block(index)

    @contextmanager
    def _record_of(self, entry: Entry) -> Iterator[Record]:
        """A fault within the block becomes an error that names the zip and this member."""
        record = Record(self._records, entry)
        try:
            yield record
        except Fault as fault:
            raise fault.located(self._file.path, decode_name(record)) from fault.__cause__


class InstalledModes(NamedTuple):
    """What Yarn's linker does to a package's modes. None of it is an edit."""

    umask: int
    executables: tuple[str, ...]
    """The paths in the zip that a link in some `.bin` leads to."""


class _InstalledArchive(Archive):
    """A zip as Yarn unpacks it into `node_modules`, except that files have the zip's own mtime.

    Yarn gives every member one time in 1984. In `node_modules` an upgraded file keeps its path, so
    with that time a cache that goes by size and mtime, as Jest's does, would miss the upgrade.
    """

    def __init__(self, path: str, pool: Pool, modes: InstalledModes) -> None:
        super().__init__(path, pool)
        self._mtime_ns = os.stat(path).st_mtime_ns
        self._file_mode = stat.S_IFREG | 0o666 & ~modes.umask
        self._folder_mode = stat.S_IFDIR | 0o777 & ~modes.umask
        self._executables = {self.find(os.fsencode(each)) for each in modes.executables}

    def describe(self, entry: Entry) -> tuple[int, int, int]:
        mode, size, _ = super().describe(entry)
        if stat.S_ISDIR(mode):
            mode = self._folder_mode
        elif entry in self._executables and stat.S_ISREG(mode):
            mode = _EXECUTABLE_MODE
        elif mode == _PLAIN_MODE:  # Yarn sets any other mode with `chmod`, past the umask.
            mode = self._file_mode
        return mode, size, self._mtime_ns


def open_archive(path: str, pool: Pool, modes: InstalledModes | None) -> Archive:
    """With no `modes`, the zip as it is."""
    return Archive(path, pool) if modes is None else _InstalledArchive(path, pool, modes)
