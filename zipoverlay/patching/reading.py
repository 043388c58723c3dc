"""Reading a Yarn patch. Like Yarn, this ignores what it does not know, and unquotes no names."""

import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from zipoverlay.packages.edits import digest
from zipoverlay.patching.lines import split_lines, to_lf

_DIFF = re.compile(rb"diff --git a/(.*?) b/(.*?)\s*")
_NAME = re.compile(rb"(---|\+\+\+) (?:[ab]/([^\t]*?)|/dev/null)(?:\t.*)?\s*")
_RANGE = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_INDEX = re.compile(rb"index (\w{7,})\.\.")


class BadPatch(Exception):
    """The message says what is wrong."""


class QuotedHunk(NamedTuple):
    start: int
    """How many lines of the old file come before it."""
    lines: list[tuple[bytes, bytes]]
    """Each with its mark: a space, `-` or `+`."""

    def side(self, mark: bytes) -> list[bytes]:
        return [line for found, line in self.lines if found in (b" ", mark)]


@dataclass
class Section:
    """One file's part of a patch. A path is None for a file that is added, or deleted."""

    old_path: bytes | None = None
    new_path: bytes | None = None
    old_id: bytes = b""
    """How git's id of the old content starts."""
    mode: int = stat.S_IFREG | 0o644
    """Of an added file."""
    hunks: list[QuotedHunk] = field(default_factory=list)

    @property
    def id(self) -> str:
        """Names it in notes, so a change to this class would have its patch carried over again."""
        return digest([repr(self).encode()])

    def quoted(self, mark: bytes) -> bytes:
        return b"".join(line for hunk in self.hunks for line in hunk.side(mark))


def read_patch(data: bytes) -> list[Section]:
    sections: list[Section] = []
    lines = split_lines(to_lf(data.removeprefix(b"\xef\xbb\xbf")))
    lines.reverse()
    while lines:
        line = lines.pop()
        if names := _DIFF.fullmatch(line):
            sections.append(Section(names[1], names[2]))
        elif name := _NAME.fullmatch(line):
            if name[1] == b"---" and (not sections or sections[-1].hunks):
                sections.append(Section())
            if sections:
                setattr(sections[-1], "old_path" if name[1] == b"---" else "new_path", name[2])
        elif not sections:
            continue
        elif numbers := _RANGE.match(line):
            start, old, new = (int(number) for number in numbers.groups(b"1"))
            sections[-1].hunks.append(QuotedHunk(start - bool(old), list(_body(lines, old, new))))
        elif index := _INDEX.match(line):
            sections[-1].old_id = index[1]
        elif line.startswith(b"deleted file mode"):
            sections[-1].new_path = None
        elif line.startswith(b"new file mode"):
            sections[-1].old_path = None
            sections[-1].mode |= 0o111 if line.rstrip().endswith(b"755") else 0
    for path in (path for each in sections for path in (each.old_path, each.new_path)):
        if path is not None and (b"\0" in path or {b"", b".", b".."} & set(path.split(b"/"))):
            raise BadPatch("it names a file outside the package")
    if not sections or not all(each.old_path or each.new_path for each in sections):
        raise BadPatch("it is not in git's diff format")
    return sections


def _body(lines: list[bytes], old: int, new: int) -> Iterator[tuple[bytes, bytes]]:
    """Takes a hunk's lines off the end of `lines`."""
    while old or new:
        line = lines.pop() if lines else b"?"
        # Editors trim the space that marks an empty line of context.
        mark, text = (b" ", line) if line == b"\n" else (line[:1], line[1:])
        old, new = old - (mark != b"+"), new - (mark != b"-")
        if mark not in b" +-" or min(old, new) < 0:
            raise BadPatch("a hunk has other lines than its header counts")
        text = text.removesuffix(b"\n")
        if lines and lines[-1].startswith(b"\\"):
            lines.pop()
        else:
            text += b"\n"
        yield mark, text
