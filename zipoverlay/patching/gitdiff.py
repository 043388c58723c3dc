"""Git's diffs, whose format is also that of Yarn's patches, and its merges. libgit2 makes both."""

import io
import os
import tempfile
from itertools import groupby
from typing import NamedTuple

from zipoverlay.packages.edits import Blob

CONTEXT = 3

_NO_BLOB = b"0" * 40
_ESCAPES = dict(zip('\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))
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


class FileDiff(NamedTuple):
    """One file's section. `plain` is for Yarn: names are not quoted, nor hunks given titles."""

    path: bytes
    old: Blob | None
    new: Blob | None
    hunks: list[Hunk] | None
    """None for a binary file."""
    plain: bool = False

    @property
    def name(self) -> str:
        return _quote(self.path).decode()

    def count(self, mark: bytes) -> int:
        return sum(len(hunk.marked(mark)) for hunk in self.hunks or ())

    def header(self) -> bytes:
        old, new = self.old, self.new
        a, b = (side + self.path for side in (b"a/", b"b/"))
        if not self.plain:
            a, b = _quote(a), _quote(b)
        lines, same_mode = [b"diff --git %b %b\n" % (a, b)], b""
        if old and new and old.mode == new.mode:
            same_mode = b" %o" % old.mode
        elif old and new:
            lines.append(b"old mode %o\nnew mode %o\n" % (old.mode, new.mode))
        elif old:
            lines.append(b"deleted file mode %o\n" % old.mode)
        elif new:
            lines.append(b"new file mode %o\n" % new.mode)

        # Whole ids, because `git apply` deletes a binary file only on their word.
        ids = old.id if old else _NO_BLOB, new.id if new else _NO_BLOB
        names = a if old else b"/dev/null", b if new else b"/dev/null"
        if ids[0] != ids[1]:
            lines.append(b"index %b..%b%b\n" % (*ids, same_mode))
            if self.hunks is None:
                lines.append(b"Binary files %b and %b differ\n" % names)
        for mark, name in zip((b"---", b"+++"), names, strict=True) if self.hunks else ():
            lines.append(b"%b %b%b\n" % (mark, name, b"\t" if b" " in name else b""))
        return b"".join(lines)

    def body(self) -> bytes:
        parts = []
        for header, _, _, runs in self.hunks or ():
            parts.append(header[: header.index(b" @@")] + b" @@\n" if self.plain else header)
            for mark, lines in runs:
                parts.append(mark + mark.join(lines))
                if not lines[-1].endswith(b"\n"):
                    parts.append(b"\n\\ No newline at end of file\n")
        return b"".join(parts)


def compare(old: Blob | None, new: Blob | None) -> list[Hunk] | None:
    """The hunks between two versions, of which one may be absent. None if one is binary."""
    before = old.text if old else b""
    after = None if before is None else new.text if new else b""
    return None if before is None or after is None else find_hunks(before, after, CONTEXT)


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


def _quote(name: bytes) -> bytes:
    """A name as git writes it with `core.quotePath` off, but with nothing unprintable left in."""
    text = name.decode(errors="surrogateescape")
    escaped = "".join(map(_escape, text))
    return name if escaped == text else f'"{escaped}"'.encode()


def _escape(character: str) -> str:
    if character in _ESCAPES:
        return "\\" + _ESCAPES[character]
    if character.isprintable():
        return character
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(character))
