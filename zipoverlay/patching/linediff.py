"""Which lines differ between two files, by git's algorithm."""

import io
from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

CONTEXT = 3

LineRole = Literal["context", "removed", "added"]
_ROLES: dict[str, LineRole] = {" ": "context", "-": "removed", "+": "added"}


class Edit(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


class Hunk(NamedTuple):
    """Edits that lie close together, in their context. `span` covers all of it."""

    header: bytes
    span: Edit
    parts: list[tuple[LineRole, list[bytes]]]


def split_lines(data: bytes) -> list[bytes]:
    """Lines with their ends. Unlike for `splitlines`, a carriage return alone ends none."""
    return io.BytesIO(data).readlines()


def find_edits(old: Sequence[bytes], new: Sequence[bytes]) -> list[Edit]:
    """The edits in order, with at least one equal line between any two."""
    return [hunk.span for hunk in find_hunks(b"".join(old), b"".join(new), 0)]


def find_hunks(old: bytes, new: bytes, context: int = CONTEXT) -> list[Hunk]:
    from zipoverlay.git.libgit2 import pygit2

    flags = pygit2.enums.DiffOption.FORCE_TEXT | pygit2.enums.DiffOption.INDENT_HEURISTIC
    hunks = []
    for hunk in pygit2.Patch.create_from(old, new, flag=flags, context_lines=context).hunks:
        span = Edit(*_span(hunk.old_start, hunk.old_lines), *_span(hunk.new_start, hunk.new_lines))
        runs = groupby(hunk.lines, key=lambda line: _ROLES.get(line.origin))
        parts = [(role, [line.raw_content for line in run]) for role, run in runs if role]
        hunks.append(Hunk(hunk.header.encode(), span, parts))
    return hunks


def _span(start: int, length: int) -> tuple[int, int]:
    """A hunk counts lines from 1, and an empty one names the line before it."""
    first = start - 1 if length else start
    return first, first + length
