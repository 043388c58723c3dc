"""Comparing and merging text line by line, as git does. libgit2 does the work."""

import io
import tempfile
from itertools import groupby
from typing import NamedTuple

CONTEXT = 3

# pygit2 returns a merge as a C string in UTF-8, so each byte goes in as one character.
_NUL = "\u0100"


class Hunk(NamedTuple):
    """Changes that lie close together, in their context. Lines count from 0."""

    header: bytes
    old: range
    new: range
    runs: list[tuple[bytes, list[bytes]]]
    """The lines, grouped by their mark: a space, `-` or `+`."""

    def marked(self, mark: bytes) -> list[bytes]:
        return [line for found, lines in self.runs if found == mark for line in lines]


def split_lines(data: bytes) -> list[bytes]:
    """Lines with their ends. Unlike for `splitlines`, a carriage return alone ends none."""
    return io.BytesIO(data).readlines()


def find_hunks(old: bytes, new: bytes, context: int = 0) -> list[Hunk]:
    from zipoverlay.git.libgit2 import pygit2

    flags = pygit2.enums.DiffOption.FORCE_TEXT | pygit2.enums.DiffOption.INDENT_HEURISTIC
    hunks = []
    for hunk in pygit2.Patch.create_from(old, new, flag=flags, context_lines=context).hunks:
        spans = _span(hunk.old_start, hunk.old_lines), _span(hunk.new_start, hunk.new_lines)
        groups = groupby(hunk.lines, key=lambda line: line.origin.encode())
        runs = [(mark, [x.raw_content for x in lines]) for mark, lines in groups if mark in b" -+"]
        hunks.append(Hunk(hunk.header.encode(), *spans, runs))
    return hunks


def to_lf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n")


def keep_line_ends(old: bytes, new: bytes, end: bytes) -> bytes:
    """`new`, in which a line that `old` has too ends as it does there, and any other in `end`."""
    lines = split_lines(old)
    for hunk in reversed(find_hunks(to_lf(old), to_lf(new))):
        lines[hunk.old.start : hunk.old.stop] = (x.replace(b"\n", end) for x in hunk.marked(b"+"))
    return b"".join(lines)


def merge_text(
    base: bytes, ours: bytes, theirs: bytes, labels: tuple[str, str]
) -> tuple[bytes, bool]:
    """The result of `git merge-file`, and whether it is free of conflicts.

    `labels` are for the markers of `ours` and of `theirs`, and must differ. Where the three
    disagree on line ends, those of `ours` stay, and cause no conflict.
    """
    text, is_clean = _merge(base, ours, theirs, labels)
    every = base + ours + theirs
    if is_clean or every.count(b"\r\n") in (0, every.count(b"\n")):
        return text, is_clean
    text, is_clean = _merge(to_lf(base), to_lf(ours), to_lf(theirs), labels)
    usual_end = b"\r\n" if 2 * ours.count(b"\r\n") > ours.count(b"\n") else b"\n"
    return keep_line_ends(ours, text, usual_end), is_clean


def shared_changes(base: bytes, ours: bytes, theirs: bytes) -> int:
    """How many changes both sides made alike."""
    one, other = (
        {(h.old.start, h.old.stop, *h.marked(b"+")) for h in find_hunks(to_lf(base), to_lf(side))}
        for side in (ours, theirs)
    )
    return len(one & other)


def _span(start: int, length: int) -> range:
    """A hunk's header counts lines from 1, and an empty side names the line before it."""
    first = start - 1 if length else start
    return range(first, first + length)


def _merge(base: bytes, ours: bytes, theirs: bytes, labels: tuple[str, str]) -> tuple[bytes, bool]:
    from zipoverlay.git.libgit2 import pygit2

    with tempfile.TemporaryDirectory(prefix="zipoverlay.") as folder:
        objects, repository = pygit2.Odb(), pygit2.Repository()
        objects.add_backend(pygit2.OdbBackendLoose(folder, 1, False), 1)
        repository.set_odb(objects)
        ancestor, one, other = [
            pygit2.IndexEntry(
                label,
                repository.create_blob(text.decode("latin-1").replace("\0", _NUL).encode()),
                pygit2.enums.FileMode.BLOB,
            )
            for label, text in zip(("base", *labels), (base, ours, theirs), strict=True)
        ]
        try:
            result = repository.merge_file_from_index(ancestor, one, other, use_deprecated=False)
        except RuntimeError as error:  # An empty result is a null pointer, which pygit2 trips on.
            if "NULL" not in str(error):
                raise
            return b"", True
    text = result.contents.replace(_NUL, "\0").encode("latin-1")
    if not result.automergeable and not (ours and theirs):  # libgit2 does not label an empty side.
        head, marker, tail = text.rpartition(b">" * 7) if ours else text.partition(b"<" * 7)
        text = b"%b%b %b%b" % (head, marker, labels[bool(ours)].encode(), tail)
    return text, result.automergeable
