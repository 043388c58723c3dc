"""The decoder of deflated members."""

import zlib

from zipoverlay.archive.faults import damaged
from zipoverlay.archive.payload import Payload

RAW_DEFLATE = -zlib.MAX_WBITS
_INPUT_SIZE = 32 << 10
# zlib's state with its 32 KiB window, and the input that it has yet to consume.
INFLATER_BYTES = (40 << 10) + _INPUT_SIZE


class Inflater:
    __slots__ = ("_payload", "_state")

    def __init__(self, payload: Payload, state: "zlib._Decompress | None" = None) -> None:
        self._payload = payload
        self._state = state or zlib.decompressobj(RAW_DEFLATE)

    def read(self, size: int) -> bytes:
        """The next `size` bytes of content, or all that are left."""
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
