"""A member's content as checked blocks: in order from a cursor, in any order from a stream."""

from collections.abc import Iterator
from threading import Lock
from zlib import crc32

from zipoverlay.archive.cache import Cache
from zipoverlay.archive.decoders import (
    CODEC_BYTES,
    INFLATER_BYTES,
    METHODS,
    Codec,
    Inflater,
    Payload,
)
from zipoverlay.archive.faults import REPACK, Fault, damaged
from zipoverlay.archive.file import ArchiveFile
from zipoverlay.archive.format import DEFLATED, FLAG_ENCRYPTED, STORED, Entry, Record

BLOCK_SIZE = 256 << 10
_MAX_CHECKPOINTS = 128
_MIN_BLOCKS_BETWEEN_CHECKPOINTS = 16
# The kernel's read-ahead arrives slightly out of order, so the blocks just before a wanted one
# are worth keeping. Keeping all that a long seek passes would empty the cache.
_BLOCKS_KEPT_BEHIND = 4

Decoder = Payload | Inflater | Codec


def check_readable(record: Record) -> None:
    """Refuses a member that no decoder can read."""
    if record.flags & FLAG_ENCRYPTED:
        raise Fault("the entry is encrypted", "pack the zip again without a password")
    if record.method == STORED:
        if record.packed_size != record.size:
            raise damaged("the entry's two sizes disagree")
    elif record.method != DEFLATED and record.method not in METHODS:
        method = "deflate64" if record.method == 9 else f"method {record.method}"
        raise Fault(f"{method} compression is not supported", REPACK)


def check_crc(record: Record, crc: int) -> None:
    if crc != record.crc:
        raise damaged("the content fails its CRC check")


class Cursor:
    """Yields a member's blocks. The last is held back unless the size and the CRC are right."""

    __slots__ = ("_crc", "_decoder", "_record", "index")

    def __init__(self, record: Record, decoder: Decoder, index: int = 0, crc: int = 0) -> None:
        self.index = index
        self._record = record
        self._decoder = decoder
        self._crc = crc

    @classmethod
    def at_start(cls, file: ArchiveFile, record: Record) -> "Cursor":
        check_readable(record)
        payload = Payload(file, file.find_payload(record), record.packed_size)
        if record.method == STORED:
            return cls(record, payload)
        if record.method == DEFLATED:
            return cls(record, Inflater(payload))
        return cls(record, Codec(payload, record))

    def __iter__(self) -> Iterator[bytes]:
        if not self._record.size:
            check_crc(self._record, 0)
        while self.index * BLOCK_SIZE < self._record.size:
            yield self.advance()

    def advance(self) -> bytes:
        left = self._record.size - self.index * BLOCK_SIZE
        wanted = min(left, BLOCK_SIZE)
        block = self._decoder.read(wanted)
        if len(block) != wanted or (wanted == left and self._decoder.read(1)):
            raise damaged("the content does not match its recorded size and CRC")
        self.index += 1
        self._crc = crc32(block, self._crc)
        if wanted == left:
            check_crc(self._record, self._crc)
        return block

    def copy(self) -> "Cursor | None":
        """An independent cursor at the same place, if the decoder's state can be copied."""
        if isinstance(self._decoder, Codec):
            return None
        return Cursor(self._record, self._decoder.copy(), self.index, self._crc)


class Stream:
    """Any block of one compressed member, decoded from the nearest place before it."""

    def __init__(
        self, file: ArchiveFile, entry: Entry, record: Record, blocks: Cache[bytes]
    ) -> None:
        self._file = file
        self._entry = entry
        self._record = record
        self._blocks = blocks
        self._cursor: Cursor | None = None
        self._checkpoints: list[Cursor] = []
        self._lock = Lock()

        count = record.size // BLOCK_SIZE
        self._spacing = max(count // _MAX_CHECKPOINTS + 1, _MIN_BLOCKS_BETWEEN_CHECKPOINTS)
        inflaters = count // self._spacing + 2
        self.weight = inflaters * INFLATER_BYTES if record.method == DEFLATED else CODEC_BYTES

    def block(self, index: int) -> bytes:
        with self._lock:
            # The thread that held the lock may have decoded this very block.
            block = self._blocks.get((self._file.slot, self._entry, index))
            if block is not None:
                return block
            # A cursor that fails is in no known state, so it is put back only after success.
            cursor, self._cursor = self._nearest(index), None
            while True:
                at = cursor.index
                if at == len(self._checkpoints) * self._spacing and (copy := cursor.copy()):
                    self._checkpoints.append(copy)
                block = cursor.advance()
                if index - at <= _BLOCKS_KEPT_BEHIND:
                    keep_block(self._blocks, (self._file.slot, self._entry, at), block)
                if at == index:
                    break
            if cursor.index * BLOCK_SIZE < self._record.size:
                self._cursor = cursor
            return block

    def _nearest(self, index: int) -> Cursor:
        nearest = min(index // self._spacing, len(self._checkpoints) - 1)
        if self._cursor is not None and nearest * self._spacing <= self._cursor.index <= index:
            return self._cursor
        copy = self._checkpoints[nearest].copy() if self._checkpoints else None
        return copy or Cursor.at_start(self._file, self._record)


def keep_block(blocks: Cache[bytes], key: tuple[object, int, int], block: bytes) -> None:
    # The cache's own bookkeeping counts too, or tiny blocks would have no real bound.
    blocks.add(key, block, len(block) + 400)
