"""The decoders, which turn one member's payload into its content, from front to back.

Each has `read(size)`, which gives the next `size` bytes of content, or all that are left.
"""

import sys
import zlib
from typing import Any

from zipoverlay.archive import limits
from zipoverlay.archive.faults import damaged, too_big
from zipoverlay.archive.file import ArchiveFile
from zipoverlay.archive.format import FLAG_LZMA_END_MARKER, Record

RAW_DEFLATE = -zlib.MAX_WBITS
_INPUT_SIZE = 32 << 10
# zlib's state with its 32 KiB window, and the input that it has yet to consume.
INFLATER_BYTES = (40 << 10) + _INPUT_SIZE

#: The methods that a `Codec` decodes, and the memory that it takes at their usual settings.
METHODS = {12: "bzip2", 14: "lzma", 93: "zstd", 95: "xz"}
CODEC_BYTES = 10 << 20


class Payload:
    """The `left` bytes of `file` that start at `position`. Also the decoder of stored members."""

    __slots__ = ("_file", "_left", "_position")

    def __init__(self, file: ArchiveFile, position: int, left: int) -> None:
        self._file = file
        self._position = position
        self._left = left

    def read(self, size: int) -> bytes:
        size = min(size, self._left)
        if not size:
            return b""
        data = self._file.read(self._position, size)
        self._position += size
        self._left -= size
        return data

    def copy(self) -> "Payload":
        return Payload(self._file, self._position, self._left)


class Inflater:
    """The decoder of deflated members."""

    __slots__ = ("_payload", "_state")

    def __init__(self, payload: Payload, state: "zlib._Decompress | None" = None) -> None:
        self._payload = payload
        self._state = state or zlib.decompressobj(RAW_DEFLATE)

    def read(self, size: int) -> bytes:
        state = self._state
        pieces = []
        while size and not state.eof:
            packed = state.unconsumed_tail or self._payload.read(_INPUT_SIZE)
            try:
                piece = state.decompress(packed, size)
            except zlib.error:
                raise damaged("the compressed data is damaged") from None
            if not packed and not piece:
                break
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def copy(self) -> "Inflater":
        return Inflater(self._payload.copy(), self._state.copy())


class Codec:
    """The decoder of the methods that Yarn never uses. Its state cannot be copied."""

    def __init__(self, payload: Payload, record: Record) -> None:
        self._payload = payload
        self._method = method = METHODS[record.method]
        if method in ("lzma", "xz") and record.size > limits.MAX_LZMA_BYTES:
            mebibytes = limits.MAX_LZMA_BYTES >> 20
            raise too_big(f"the entry is over the limit of {mebibytes} MiB for {method}")
        self._state, self._error = _new_decompressor(method)
        self._input = _lzma_header(payload, record) if method == "lzma" else b""

    def read(self, size: int) -> bytes:
        content = b""
        while len(content) < size and self._has_more():
            packed, self._input = self._input, b""
            try:
                content += self._state.decompress(packed, size - len(content))
            except (self._error, MemoryError):  # A damaged header can ask for any dictionary.
                raise damaged(f"the {self._method} data is damaged") from None
        return content

    def _has_more(self) -> bool:
        """Refills the input if the decompressor has used it up."""
        if self._state.eof:
            if self._method != "zstd":
                return False
            # A packer with several threads writes several frames.
            self._input += self._state.unused_data
            self._state, _ = _new_decompressor(self._method)
        if self._state.needs_input and not self._input:
            self._input = self._payload.read(_INPUT_SIZE)
        return bool(self._input) or not self._state.needs_input


def _new_decompressor(method: str) -> tuple[Any, type[Exception]]:
    """With the error that it raises for damage. These three libraries have the same interface."""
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


def _lzma_header(payload: Payload, record: Record) -> bytes:
    """Trades the zip's header (APPNOTE 5.8.8) for that of a `.lzma` file: settings, then size."""
    settings = payload.read(9)[4:]
    size = -1 if record.flags & FLAG_LZMA_END_MARKER else record.size
    return settings + size.to_bytes(8, "little", signed=True)
