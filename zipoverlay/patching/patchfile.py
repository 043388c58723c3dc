"""Patches that Yarn applies to exactly the intended bytes.

Yarn reads git's format, but not as git does:

- It decodes the patch and each patched file as UTF-8, and turns every CR of the patch into LF.
- It does not unquote names, and trims white space around them.
- It starts to look for a hunk one line too late, takes the nearest place that fits, and ignores
  white space at the ends of lines. Among repeated lines that may be the wrong place.
- It ignores a change to the executable bit.

So each file's hunks are tried on a model of Yarn first. They get more context until the result is
right, and as a last resort the file is deleted and created anew.
"""

import re
from collections.abc import Sequence
from itertools import chain

from zipoverlay.patching.gitdiff import TEXT_LIMIT, Blob, compare, format_file
from zipoverlay.patching.line_ends import keep_line_ends
from zipoverlay.patching.linediff import CONTEXT, Hunk, find_edits, find_hunks, split_lines

_CONTEXTS = (CONTEXT, 12, 48, 192, 768)

# Yarn passes a run of added lines as the arguments of one call, and Node's stack has its limits.
_LONGEST_INSERTION = 50_000

# What `\s` and `trim` mean in JavaScript.
_SPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
_NEVER_IN_NAMES = re.compile("[\x00-\x1f\u2028\u2029\udc80-\udcff]")
_INNER_CR = re.compile(rb"\r(?!\n|\Z)")
_SECTION = re.compile(rb"^diff --git a/(.*) b/\1\r?$", re.MULTILINE)
_CARRIAGE_RETURNS = "Yarn drops the carriage returns from a patch"


class Unpatchable(Exception):
    """No patch makes Yarn reproduce a change. The message says why."""


def file_patch(path: bytes, old: Blob | None, new: Blob | None) -> bytes:
    """The part of a patch for one file. A file that exists already keeps its mode."""
    if any(blob and blob.is_link for blob in (old, new)):
        raise Unpatchable("a patch cannot add, change or delete a symlink")
    if new is None:
        _require_name(path)
        return _deletion(path, old)
    text = _require_text(new)
    if old is not None:
        new = Blob.of(text, old.st_mode)
        hunks = None if old.text is None else _exact_hunks(old.text, text)
        if hunks is not None and _is_name_for_hunks(path):
            return _section(path, old, new, hunks) if hunks else b""
    _require_name(path)
    if b"\r" in text:
        raise Unpatchable(_CARRIAGE_RETURNS)
    return (_deletion(path, old) if old else b"") + _section(path, None, new, compare(None, new))


def without_crlf(old: Blob | None, new: Blob) -> Blob:
    """`new` with LF on its added lines, if any ends in CRLF, as `yarn patch-commit` leaves them."""
    if new.is_link or new.text is None or new.lines is None or b"\r\n" not in new.text:
        return new
    before = (old and old.text) or b""
    edits = find_edits(split_lines(before), new.lines)
    if not any(
        line.endswith(b"\r\n") for e in edits for line in new.lines[e.new_start : e.new_end]
    ):
        return new
    text = keep_line_ends(before, new.text, b"\n")
    if old is not None and text == old.text:
        raise Unpatchable(_CARRIAGE_RETURNS)
    return Blob.of(text, new.st_mode)


def patched_paths(patch: bytes) -> set[bytes]:
    return set(_SECTION.findall(patch))


def apply_as_yarn(hunks: Sequence[Hunk], old: bytes) -> bytes | None:
    """What Yarn makes of the UTF-8 text `old`, or None if it finds no place for a hunk."""
    lines = old.split(b"\n")
    trimmed = [line.rstrip(_SPACE) for line in old.decode().split("\n")]
    result: list[bytes] = []
    drift = done = newlines = 0
    for _, span, parts in hunks:
        wanted = [
            line.decode(errors="replace").rstrip(_SPACE)
            for line in chain.from_iterable(part for role, part in parts if role != "added")
        ]
        written_start = max(1, span.new_start + (span.new_end > span.new_start))
        guess = max(done, written_start + drift)
        place = _nearest(trimmed, wanted, guess, done)
        if place is None:
            return None
        drift += place - guess
        result += lines[done:place]
        for role, part in parts:
            if role == "added":
                result += (line.removesuffix(b"\n").removesuffix(b"\r") for line in part)
            else:
                if role == "context":
                    result += lines[place : place + len(part)]
                place += len(part)
            if role != "context" and not part[-1].endswith(b"\n"):
                newlines += 1 if role == "removed" else -1
        done = place
    result += lines[done:]
    return b"\n".join(result[:newlines] if newlines < 0 else result + [b""] * newlines)


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _nearest(lines: list[str], wanted: list[str], guess: int, first: int) -> int | None:
    last = len(lines) - len(wanted)
    for distance in range(max(guess - first, last - guess, 0) + 1):
        for place in (guess - distance, guess + distance):
            if not wanted or (
                first <= place <= last
                and lines[place] == wanted[0]
                and all(lines[i] == line for i, line in enumerate(wanted, place))
            ):
                return place
    return None


def _exact_hunks(old: bytes, new: bytes) -> list[Hunk] | None:
    for context in _CONTEXTS if is_utf8(old) else ():
        hunks = find_hunks(old, new, context)
        for role, lines in (part for hunk in hunks for part in hunk.parts):
            text = b"".join(lines)
            if role == "added" and (len(lines) > _LONGEST_INSERTION or b"\r" in text):
                return None
            if _INNER_CR.search(text):
                return None
        if apply_as_yarn(hunks, old) == new:
            return hunks
    return None


def _deletion(path: bytes, old: Blob | None) -> bytes:
    """Yarn does not check the lines, but it does parse them. Odd ones go in as a binary file."""
    text = old.text if old else None
    readable = text is not None and is_utf8(text) and not _INNER_CR.search(text)
    return _section(path, old, None, compare(old, None) if readable else None)


def _section(path: bytes, old: Blob | None, new: Blob | None, hunks: list[Hunk] | None) -> bytes:
    return b"".join(piece.text for piece in format_file(path, old, new, hunks, plain=True))


def _require_text(blob: Blob) -> bytes:
    if blob.size > TEXT_LIMIT:
        raise Unpatchable(f"it is larger than {TEXT_LIMIT >> 20} MiB")
    if blob.text is None:
        raise Unpatchable("a patch cannot carry a binary file")
    if not is_utf8(blob.text):
        raise Unpatchable("Yarn would damage text that is not UTF-8; save the file as UTF-8")
    return blob.text


def _is_name_for_hunks(path: bytes) -> bool:
    """Yarn takes a changed file's name from the `+++` line."""
    name = path.decode(errors="surrogateescape")
    return name == name.strip(_SPACE) and not _NEVER_IN_NAMES.search(name)


def _require_name(path: bytes) -> None:
    """Yarn takes a new or deleted file's name from the `diff` line, split at the first ` b/`."""
    name = path.decode(errors="surrogateescape")
    if name != name.rstrip(_SPACE) or " b/" in name or _NEVER_IN_NAMES.search(name):
        raise Unpatchable("Yarn would misread its name in a patch")
