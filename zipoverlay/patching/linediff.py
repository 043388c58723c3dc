"""Which lines differ between two files.

`difflib` takes minutes on a bundle of 200,000 lines. Here a few edits are found exactly, by Myers's
method. Many are first split at lines that occur once on each side, as in timeout diff. Work is
capped: past the cap the answer is still right, but no longer short.
"""

import io
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_DEPTH = 96
_STEPS = 1_500_000

#: Equal lines: where they start on each side, and how many there are.
_Run = tuple[int, int, int]


class Edit(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def split_lines(data: bytes) -> list[bytes]:
    """Lines with their ends. Unlike for `splitlines`, a carriage return alone ends none."""
    return io.BytesIO(data).readlines()


def find_edits(old: Sequence[bytes], new: Sequence[bytes]) -> list[Edit]:
    """The edits in order, with at least one equal line between any two."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail

    # A line that only one side has cannot match. In a rewrite, that is nearly all of them.
    shared = set(old[head:old_end]).intersection(new[head:new_end])
    old_kept = [i for i in range(head, old_end) if old[i] in shared]
    new_kept = [j for j in range(head, new_end) if new[j] in shared]
    matcher = _Matcher([old[i] for i in old_kept], [new[j] for j in new_kept])

    edits = []
    i = j = head
    for a, b, count in matcher.runs():
        for x, y in zip(old_kept[a : a + count], new_kept[b : b + count], strict=True):
            if x > i or y > j:
                edits.append(Edit(i, x, j, y))
            i, j = x + 1, y + 1
    if i < old_end or j < new_end:
        edits.append(Edit(i, old_end, j, new_end))
    return edits


def _common_length(a: Sequence[bytes], b: Sequence[bytes]) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((i for i, (x, y) in pairs if x != y), min(len(a), len(b)))


class _Matcher:
    def __init__(self, a: list[bytes], b: list[bytes]) -> None:
        self._a, self._b = a, b
        self._steps = _STEPS

    def runs(self) -> Iterator[_Run]:
        end = len(self._a), len(self._b)
        runs, *reached = self._advance(0, 0, *end)
        if tuple(reached) == end:
            yield from runs
            return
        i = j = 0
        for x, y in _anchors(self._a, self._b):
            if x > i and y > j:
                yield from self._between(i, j, x, y)
            yield x, y, 1
            i, j = x + 1, y + 1
        yield from self._between(i, j, *end)

    def _between(self, i: int, j: int, i_end: int, j_end: int) -> Iterator[_Run]:
        if self._a[i:i_end] == self._b[j:j_end]:
            yield i, j, i_end - i
            return
        while i < i_end and j < j_end and self._steps > 0:
            runs, i, j = self._advance(i, j, i_end, j_end)
            yield from runs

    def _advance(self, i: int, j: int, i_end: int, j_end: int) -> tuple[list[_Run], int, int]:
        """The path that gets furthest with `_DEPTH` edits, and where it ends."""
        a, b = self._a, self._b
        # For each diagonal `x - y`, the greatest x so far and the runs on the way, last first.
        front: dict[int, tuple[int, _Trail | None]] = {i - j: (i, None)}
        for depth in range(_DEPTH + 1):
            if depth:
                front = _spread(front, i_end, j_end)
            for diagonal, (start, trail) in front.items():
                x, y = start, start - diagonal
                while x < i_end and y < j_end and a[x] == b[y]:
                    x, y = x + 1, y + 1
                if x > start:
                    trail = _Trail((start, start - diagonal, x - start), trail)
                    front[diagonal] = x, trail
                self._steps -= 1 + (x - start) // 4
                if x == i_end and y == j_end:
                    return _unwind(trail), x, y
            if self._steps <= 0:
                break
        diagonal = max(front, key=lambda k: 2 * front[k][0] - k)
        x, trail = front[diagonal]
        return _unwind(trail), x, x - diagonal


class _Trail(NamedTuple):
    run: _Run
    before: "_Trail | None"


def _spread(
    front: dict[int, tuple[int, _Trail | None]], x_end: int, y_end: int
) -> dict[int, tuple[int, _Trail | None]]:
    """Where one more deletion or insertion leads."""
    wider = {k + 1: (x + 1, trail) for k, (x, trail) in front.items() if x < x_end}
    for k, point in front.items():
        if point[0] - k < y_end and (k - 1 not in wider or wider[k - 1][0] <= point[0]):
            wider[k - 1] = point
    return wider


def _unwind(trail: _Trail | None) -> list[_Run]:
    runs = []
    while trail is not None:
        run, trail = trail
        runs.append(run)
    return runs[::-1]


def _anchors(a: list[bytes], b: list[bytes]) -> list[tuple[int, int]]:
    """The most lines that occur once on each side and keep their order."""
    in_a, in_b = Counter(a), Counter(b)
    place = {line: y for y, line in enumerate(b) if in_b[line] == 1 and in_a[line] == 1}
    pairs = [(x, place[line]) for x, line in enumerate(a) if line in place]

    # `tops[n]` is the least y that ends a rising chain of n + 1 pairs.
    tops: list[int] = []
    lengths = []
    for _, y in pairs:
        length = bisect_left(tops, y)
        tops[length : length + 1] = (y,)
        lengths.append(length)
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tops) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]
