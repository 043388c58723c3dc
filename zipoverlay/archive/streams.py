"""A member's content as checked blocks: in order from a cursor, in any order from a stream."""

import copy
import sys
import zlib
from collections.abc import Iterator
from threading import Lock
from typing import Any

from zipoverlay.archive import format, limits
from zipoverlay.archive.faults import Fault, damaged, too_big
from zipoverlay.archive.file import ArchiveFile
from zipoverlay.archive.format import DEFLATED, STORED, Entry, Record
from zipoverlay.archive.pool import Cache

BLOCK_SIZE = 256 << 10
RAW_DEFLATE = -zlib.MAX_WBITS

_METHODS = {DEFLATED: "deflate", 12: "bzip2", 14: "lzma", 93: "zstd", 95: "xz"}
_INPUT_SIZE = 32 << 10
# zlib's state with its 32 KiB window, and the input that it has yet to consume.
_INFLATER_BYTES = (40 << 10) + _INPUT_SIZE
# What the methods that Yarn never uses take at their usual settings.
_OTHER_DECODER_BYTES = 10 << 20
_MAX_CHECKPOINTS = 128
_MIN_BLOCKS_BETWEEN_CHECKPOINTS = 16
# The kernel's read-ahead arrives slightly out of order, so the blocks just before a wanted one
# are worth keeping. Keeping all that a long seek passes would empty the cache.
_BLOCKS_KEPT_BEHIND = 4


def check_readable(record: Record) -> None:
    """Refuses a member that no decoder can read."""
    if record.flags & format.FLAG_ENCRYPTED:
        raise Fault("the entry is encrypted", "pack the zip again without a password")
    if record.method == STORED:
        if record.packed_size != record.size:
            raise damaged("the entry's two sizes disagree")
    elif record.method not in _METHODS:
        method = "deflate64" if record.method == 9 else f"method {record.method}"
        remedy = "pack the zip again with deflate or no compression"
        raise Fault(f"{method} compression is not supported", remedy)
    elif _METHODS[record.method] in ("lzma", "xz") and record.size > limits.MAX_LZMA_BYTES:
        limit = f"{limits.MAX_LZMA_BYTES >> 20} MiB for {_METHODS[record.method]}"
        raise too_big(f"the entry is over the limit of {limit}")


def check_crc(record: Record, crc: int) -> None:
    if crc != record.crc:
        raise damaged("the content fails its CRC check")


class Cursor:
    """Yields a member's blocks. The last is held back unless the size and the CRC are right."""

    def __init__(self, file: ArchiveFile, record: Record) -> None:
        check_readable(record)
        #: The number of the next block.
        self.index = 0
        self._file, self._record, self._crc = file, record, 0
        self._position = file.find_payload(record)
        self._end = self._position + record.packed_size
        #: What has been read of the payload, and not yet been given to the decoder.
        self._input = b""
        self._method = _METHODS.get(record.method)
        self._decoder, self._error = _new_decoder(self._method)
        if self._method == "lzma":
            # The zip's header (APPNOTE 5.8.8) becomes that of a `.lzma` file: settings, then size.
            size = -1 if record.flags & format.FLAG_LZMA_END_MARKER else record.size
            self._input = self._read_payload(9)[4:] + size.to_bytes(8, "little", signed=True)

    def __iter__(self) -> Iterator[bytes]:
        if not self._record.size:
            check_crc(self._record, 0)
        while self.index * BLOCK_SIZE < self._record.size:
            yield self.advance()

    def advance(self) -> bytes:
        left = self._record.size - self.index * BLOCK_SIZE
        wanted = min(left, BLOCK_SIZE)
        block = self._read(wanted)
        if len(block) != wanted or (wanted == left and self._read(1)):
            raise damaged("the content does not match its recorded size and CRC")
        self.index += 1
        self._crc = zlib.crc32(block, self._crc)
        if wanted == left:
            check_crc(self._record, self._crc)
        return block

    def copy(self) -> "Cursor":
        """An independent cursor at the same place. Only zlib's state can be copied."""
        twin = copy.copy(self)
        twin._decoder = self._decoder.copy()
        return twin

    def _read(self, size: int) -> bytes:
        """The next `size` bytes of content, or all that are left."""
        if self._decoder is None:
            return self._read_payload(size)
        pieces = []
        while size:
            if self._decoder.eof:
                if self._method != "zstd":
                    break
                # A packer with several threads writes several frames.
                self._input, self._decoder = self._decoder.unused_data, _new_decoder("zstd")[0]
            # zlib hands back the input that it has not used. The others keep it, and tell.
            needs_input = not self._input and getattr(self._decoder, "needs_input", True)
            packed = self._read_payload(_INPUT_SIZE) if needs_input else self._input
            try:
                piece = self._decoder.decompress(packed, size)
            except (self._error, MemoryError):  # A damaged header can ask for any dictionary.
                raise damaged(f"the {self._method} data is damaged") from None
            self._input = getattr(self._decoder, "unconsumed_tail", b"")
            if needs_input and not packed and not piece:
                break
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def _read_payload(self, size: int) -> bytes:
        size = min(size, self._end - self._position)
        self._position += size
        return self._file.read(self._position - size, size) if size else b""


class Stream:
    """Any block of one compressed member, decoded from the nearest place before it."""

    def __init__(
        self, file: ArchiveFile, entry: Entry, record: Record, blocks: Cache[bytes]
    ) -> None:
        self._file, self._entry, self._record, self._blocks = file, entry, record, blocks
        self._can_copy = record.method == DEFLATED
        self._cursor: Cursor | None = None
        self._checkpoints: list[Cursor] = []
        self._lock = Lock()

        count = record.size // BLOCK_SIZE
        self._spacing = max(count // _MAX_CHECKPOINTS + 1, _MIN_BLOCKS_BETWEEN_CHECKPOINTS)
        inflaters = count // self._spacing + 2
        self.weight = inflaters * _INFLATER_BYTES if self._can_copy else _OTHER_DECODER_BYTES

    def block(self, index: int) -> bytes:
        with self._lock:
            # The thread that held the lock may have decoded this very block.
            block = self._blocks.get((self._file.key, self._entry, index))
            if block is not None:
                return block
            # A cursor that fails is in no known state, so it is put back only after success.
            cursor, self._cursor = self._nearest(index), None
            while True:
                at = cursor.index
                if at == len(self._checkpoints) * self._spacing and self._can_copy:
                    self._checkpoints.append(cursor.copy())
                block = cursor.advance()
                if index - at <= _BLOCKS_KEPT_BEHIND:
                    self._blocks.add((self._file.key, self._entry, at), block, len(block))
                if at == index:
                    break
            if cursor.index * BLOCK_SIZE < self._record.size:
                self._cursor = cursor
            return block

    def _nearest(self, index: int) -> Cursor:
        nearest = min(index // self._spacing, len(self._checkpoints) - 1)
        if self._cursor is not None and nearest * self._spacing <= self._cursor.index <= index:
            return self._cursor
        if self._checkpoints:
            return self._checkpoints[nearest].copy()
        return Cursor(self._file, self._record)


def _new_decoder(method: str | None) -> tuple[Any, type[Exception]]:
    """With the error that it raises for damage. A stored member has no `method`."""
    if method is None:
        return None, Fault
    if method == "deflate":
        return zlib.decompressobj(RAW_DEFLATE), zlib.error
    if method == "bzip2":
        import bz2

        return bz2.BZ2Decompressor(), OSError
    if method == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return zstd.ZstdDecompressor(), zstd.ZstdError
    import lzma

    container = lzma.FORMAT_XZ if method == "xz" else lzma.FORMAT_ALONE
    return lzma.LZMADecompressor(container), lzma.LZMAError
