"""Which lines differ between two files, by git's algorithm."""

import io
from collections.abc import Sequence
from typing import NamedTuple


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
    from zipoverlay.git.libgit2 import pygit2

    flags = pygit2.enums.DiffOption.FORCE_TEXT | pygit2.enums.DiffOption.INDENT_HEURISTIC
    before, after = b"".join(old), b"".join(new)
    return [
        Edit(*_span(hunk.old_start, hunk.old_lines), *_span(hunk.new_start, hunk.new_lines))
        for hunk in pygit2.Patch.create_from(before, after, flag=flags, context_lines=0).hunks
    ]


def _span(start: int, length: int) -> tuple[int, int]:
    """A hunk counts lines from 1, and an empty one names the line before it."""
    first = start - 1 if length else start
    return first, first + length
