"""Offsets into a directory that stay valid while it changes.

Without OPENDIR there is no handle to hang a snapshot on: a reader comes back with just a number.
So each name gets a number for as long as it exists, and a new name a higher one than any before.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

_SLICE = 256


class Listing:
    def __init__(self, names: list[bytes]) -> None:
        self._names = [b".", b"..", *names]
        self._offsets: Sequence[int] = range(1, len(self._names) + 1)
        self._next = len(self._names) + 1

    def update(self, names: list[bytes]) -> None:
        if names == self._names[2:]:
            return
        old, live = dict(zip(self._names, self._offsets, strict=True)), {b".", b"..", *names}
        offsets = {name: offset for name, offset in old.items() if name in live}
        for name in names:
            if name not in old:
                offsets[name] = self._next
                self._next += 1
        self._names, self._offsets = list(offsets), list(offsets.values())

    def ends_at(self, offset: int) -> bool:
        return offset >= self._offsets[-1]

    def after(self, offset: int) -> Iterator[tuple[bytes, int]]:
        """Names past `offset`, each with the offset to resume at. Some may be gone by now."""
        for start in range(bisect_right(self._offsets, offset), len(self._names), _SLICE):
            part = slice(start, start + _SLICE)
            yield from zip(self._names[part], self._offsets[part], strict=True)
