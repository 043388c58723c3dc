"""Git's diff format, which is also that of Yarn's patches."""

import os
from typing import NamedTuple

from zipoverlay.packages.edits import Blob
from zipoverlay.patching.lines import CONTEXT, Hunk, find_hunks

_NO_BLOB = b"0" * 40
_ESCAPES = dict(zip('\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))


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
