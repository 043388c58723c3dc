"""One open zip: its names, and the quickest safe way to each member's bytes."""

import stat
import struct
import zlib
from collections.abc import Iterator
from zlib import crc32

from zipoverlay.archive import attributes
from zipoverlay.archive.decoders import RAW_DEFLATE
from zipoverlay.archive.directory import Listing
from zipoverlay.archive.faults import ArchiveError, Fault, damaged, too_big
from zipoverlay.archive.file import ArchiveFile
from zipoverlay.archive.format import (
    DEFLATED,
    FLAG_ENCRYPTED,
    IMPLIED,
    LOCAL,
    LOCAL_LENGTHS,
    RECORD_FOR_READING,
    RECORD_FOR_STAT,
    SEE_ZIP64,
    STORED,
    Entry,
    Record,
)
from zipoverlay.archive.limits import MAX_LINK_BYTES
from zipoverlay.archive.names import decode_name
from zipoverlay.archive.pool import Pool
from zipoverlay.archive.streams import (
    BLOCK_SIZE,
    Cursor,
    Stream,
    check_crc,
    check_readable,
    keep_block,
)
from zipoverlay.system import read_at

_unpack_for_reading = RECORD_FOR_READING.unpack_from
_unpack_for_stat = RECORD_FOR_STAT.unpack_from
_unpack_local_lengths = LOCAL_LENGTHS.unpack_from

_LOCAL_SIZE = LOCAL.size
# The record does not say how long the local header's extra fields are; the usual ones fit in this.
_LOCAL_SIZE_WITH_EXTRA = LOCAL.size + 64
_SYMLINK_HIGH_BYTE = stat.S_IFLNK >> 8
_QUICK_STORED_BYTES = 4 << 20
_FINGERPRINT_TAIL = struct.Struct("<xQI")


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
        try:
            listing = Listing(file.records, file.payload_room)
        except Fault as fault:
            pool.release(file.slot)
            raise fault.located(path) from None
        self.directories: dict[bytes, dict[bytes, Entry]] = listing.directories
        #: The names among those that are directories themselves.
        self.subdirectories = listing.subdirectories
        self._folders = {IMPLIED, *listing.folders.values()}
        self._records = file.records
        self._prefix = file.prefix
        self._slot = file.slot
        self._fingerprint: str | None = None

    def find(self, path: bytes) -> Entry | None:
        parent, _, name = path.rpartition(b"/")
        return self.directories.get(parent, {}).get(name)

    def describe(self, entry: Entry) -> tuple[int, int, int]:
        """The entry's `st_mode`, size and mtime in nanoseconds."""
        if entry not in self._folders:
            host, dos_time, size, has_extra, flags = _unpack_for_stat(self._records, entry)
            if not has_extra:
                mode, mtime_ns = attributes.file_mode_and_time(host, flags, dos_time)
                return mode, size, mtime_ns
            record = Record(self._records, entry)
            return attributes.file_mode(host, flags), record.size, attributes.mtime_ns(record)
        if entry == IMPLIED:
            return attributes.DEFAULT_FOLDER_MODE, 0, attributes.DEFAULT_MTIME_NS
        host, dos_time, _, has_extra, flags = _unpack_for_stat(self._records, entry)
        if has_extra:
            mtime_ns = attributes.mtime_ns(Record(self._records, entry))
        else:
            mtime_ns = attributes.file_mode_and_time(host, flags, dos_time)[1]
        return attributes.folder_mode(host, flags), 0, mtime_ns

    def read_all(self, entry: Entry) -> bytes:
        """A file's whole content or a symlink's target, CRC-checked."""
        data = self.read_small_file(entry)
        return self._read_whole(entry) if data is None else data

    def read_small_file(self, entry: Entry, most: int = BLOCK_SIZE) -> bytes | None:
        """An ordinary file of at most `most` bytes; None for anything else, and on any doubt."""
        # One system call and no Python call. The CRC vouches for the result.
        if entry in self._folders:
            return None
        try:
            flags, method, crc, packed, size, name_length, kind, offset = _unpack_for_reading(
                self._records, entry
            )
            descriptor = self._slot.descriptor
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
        # A traceback that someone keeps must not keep the file open.
        return None

    def read(self, entry: Entry, offset: int, size: int) -> bytes:
        """Up to `size` bytes from `offset`; fewer only at the end of the entry."""
        if entry in self._folders:
            return b""
        # A zip64 member shows the largest 32-bit size here, which only sends it the longer way.
        if not offset and _unpack_for_stat(self._records, entry)[2] <= size < SEE_ZIP64:
            return self.read_all(entry)
        record = Record(self._records, entry)
        end = min(offset + size, record.size)
        if end <= offset:
            return b""
        if end - offset == record.size:
            return self._read_whole(entry)
        try:
            if record.method == STORED:
                check_readable(record)
                return self._file.read(self._file.find_payload(record) + offset, end - offset)
            return b"".join(
                self._block(entry, record, start // BLOCK_SIZE)[
                    max(offset - start, 0) : end - start
                ]
                for start in range(offset - offset % BLOCK_SIZE, end, BLOCK_SIZE)
            )
        except Fault as fault:
            raise self._error(fault, record) from fault.__cause__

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
        return any((self._slot, entry, index) not in self._pool.blocks for index in wanted)

    def chunks(self, entry: Entry) -> Iterator[bytes]:
        """The content in pieces, in bounded memory. It raises before the last if the CRC fails."""
        if small := self.read_small_file(entry):
            yield small
        if small or entry in self._folders:
            return
        record = Record(self._records, entry)
        try:
            yield from Cursor.at_start(self._file, record)
        except Fault as fault:
            raise self._error(fault, record) from fault.__cause__

    def checksum(self, entry: Entry) -> int:
        """The CRC-32 that the zip records for the content; 0 for a directory."""
        return 0 if entry in self._folders else int(_unpack_for_reading(self._records, entry)[2])

    def fingerprint(self) -> str:
        """A digest of the names, sizes and CRCs. Overlays store it, so it must not change."""
        if self._fingerprint is None:
            # Only a zip with changes needs this, so most processes never pay for the import.
            from xxhash import xxh3_128

            digest = xxh3_128()
            for line in sorted(self._fingerprint_lines()):
                digest.update(line)
            self._fingerprint = digest.hexdigest()
        return self._fingerprint

    def changed(self) -> bool:
        """Whether the path no longer holds the file that was parsed."""
        return self._file.changed()

    def close(self) -> None:
        """Gives back the descriptor and the cached data. A later read opens the zip again."""
        self._pool.release(self._slot)

    def _fingerprint_lines(self) -> Iterator[bytes]:
        for directory, names in self.directories.items():
            prefix = directory + b"/" if directory else b""
            for name, entry in names.items():
                if entry in self._folders:
                    yield prefix + name + b"/" + _FINGERPRINT_TAIL.pack(0, 0)
                else:
                    size = self.describe(entry)[1]
                    yield prefix + name + _FINGERPRINT_TAIL.pack(size, self.checksum(entry))

    def _read_whole(self, entry: Entry) -> bytes:
        if entry in self._folders:
            return b""
        record = Record(self._records, entry)
        is_link = stat.S_ISLNK(attributes.file_mode(record.host, record.attributes))
        try:
            if is_link and record.size > MAX_LINK_BYTES:
                raise too_big(f"the symlink's target is over the limit of {MAX_LINK_BYTES:,} bytes")
            if record.method == STORED:
                check_readable(record)
                data = self._file.read(self._file.find_payload(record), record.size)
                check_crc(record, crc32(data))
            else:
                data = b"".join(Cursor.at_start(self._file, record))
            if is_link and (not data or 0 in data):
                raise damaged("the symlink's target is empty or holds a NUL byte")
        except Fault as fault:
            raise self._error(fault, record) from fault.__cause__
        return data

    def _block(self, entry: Entry, record: Record, index: int) -> bytes:
        blocks, streams = self._pool.blocks, self._pool.streams
        block = blocks.get((self._slot, entry, index))
        if block is not None:
            return block
        if record.size <= BLOCK_SIZE:
            block = self.read_all(entry)
            keep_block(blocks, (self._slot, entry, 0), block)
            return block
        stream: Stream | None = streams.get((self._slot, entry, 0))
        if stream is None:
            stream = Stream(self._file, entry, record, blocks)
            stream = streams.add((self._slot, entry, 0), stream, stream.weight)
        return stream.block(index)

    def _error(self, fault: Fault, record: Record) -> ArchiveError:
        return fault.located(self._file.path, decode_name(record))
