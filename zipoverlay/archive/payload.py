"""Reading one member's payload from front to back."""

from zipoverlay.archive.source import Source


class Payload:
    """The `left` bytes of `source` that start at `position`. Also the decoder of stored members."""

    __slots__ = ("_left", "_position", "_source")

    def __init__(self, source: Source, position: int, left: int) -> None:
        self._source = source
        self._position = position
        self._left = left

    def read(self, size: int) -> bytes:
        size = min(size, self._left)
        if not size:
            return b""
        data = self._source.read(self._position, size)
        self._position += size
        self._left -= size
        return data

    def copy(self) -> "Payload":
        return Payload(self._source, self._position, self._left)
