"""Git's diff format, which is also that of Yarn's patches."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

from zipoverlay.patching.linediff import Hunk, find_hunks, split_lines

#: A larger file counts as binary, so that no file of any size is loaded whole.
TEXT_LIMIT = 64 * 1024 * 1024


# Git's own rule: a file is binary if there is a NUL this near its start.
_SNIFFED = 8000
_NO_BLOB = b"0" * 40
_ESCAPES = dict(zip('\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))

Role = Literal["header", "range", "context", "removed", "added", "note"]
_MARKS: dict[Role, bytes] = {"context": b" ", "removed": b"-", "added": b"+"}


class Piece(NamedTuple):
    """Whole lines of a diff that play the same role."""

    role: Role
    text: bytes


@dataclass(frozen=True)
class Blob:
    """One version of a file, or of a symlink's target. It is read only as far as needed."""

    st_mode: int
    size: int
    chunks: Callable[[], Iterable[bytes]]

    @classmethod
    def of(cls, data: bytes, st_mode: int = stat.S_IFREG | 0o644) -> Self:
        return cls(st_mode, len(data), lambda: (data,))

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.st_mode)

    @property
    def mode(self) -> int:
        """One of the three modes that git tells apart."""
        if self.is_link:
            return stat.S_IFLNK
        return stat.S_IFREG | (0o755 if self.st_mode & stat.S_IXUSR else 0o644)

    @cached_property
    def text(self) -> bytes | None:
        """None for a binary file."""
        if self.size > TEXT_LIMIT:
            return None
        data = bytearray()
        for chunk in self.chunks():
            data += chunk
            if data.find(0, 0, _SNIFFED) >= 0:
                return None
        return bytes(data)

    @cached_property
    def lines(self) -> list[bytes] | None:
        return None if self.text is None else split_lines(self.text)

    @cached_property
    def id(self) -> bytes:
        size = self.size if self.text is None else len(self.text)  # It may have grown since.
        digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
        for chunk in self.chunks() if self.text is None else (self.text,):
            digest.update(chunk)
        return digest.hexdigest().encode()


def compare(old: Blob | None, new: Blob | None) -> list[Hunk] | None:
    """The hunks between two versions, of which one may be absent. None if one is binary."""
    before = old.text if old else b""
    after = None if before is None else new.text if new else b""
    return None if before is None or after is None else find_hunks(before, after)


def format_file(
    path: bytes,
    old: Blob | None,
    new: Blob | None,
    hunks: list[Hunk] | None,
    *,
    plain: bool = False,
) -> Iterator[Piece]:
    """One file's section. `plain` is for Yarn: names are not quoted, nor hunks given titles."""
    a, b = (side + path if plain else quote(side + path) for side in (b"a/", b"b/"))
    header = [b"diff --git %b %b\n" % (a, b)]
    same_mode = b""
    if old and new and old.mode == new.mode:
        same_mode = b" %o" % old.mode
    elif old and new:
        header.append(b"old mode %o\nnew mode %o\n" % (old.mode, new.mode))
    elif old:
        header.append(b"deleted file mode %o\n" % old.mode)
    elif new:
        header.append(b"new file mode %o\n" % new.mode)

    # Whole ids, because `git apply` deletes a binary file only on their word.
    ids = old.id if old else _NO_BLOB, new.id if new else _NO_BLOB
    if ids[0] != ids[1]:
        header.append(b"index %b..%b%b\n" % (*ids, same_mode))
    names = a if old else b"/dev/null", b if new else b"/dev/null"
    if hunks:
        for mark, name in zip((b"---", b"+++"), names, strict=True):
            header.append(b"%b %b%b\n" % (mark, name, b"\t" if b" " in name else b""))
    yield Piece("header", b"".join(header))

    if hunks is None and ids[0] != ids[1]:
        yield Piece("note", b"Binary files %b and %b differ\n" % names)
    elif hunks:
        yield from _format_hunks(hunks, plain)


def quote(name: bytes) -> bytes:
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


def _format_hunks(hunks: list[Hunk], plain: bool) -> Iterator[Piece]:
    for header, _, parts in hunks:
        yield Piece("range", header[: header.index(b" @@")] + b" @@\n" if plain else header)
        for role, lines in parts:
            text = _MARKS[role] + _MARKS[role].join(lines)
            if text.endswith(b"\n"):
                yield Piece(role, text)
            else:
                yield Piece(role, text + b"\n")
                yield Piece("note", b"\\ No newline at end of file\n")
