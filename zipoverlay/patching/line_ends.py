"""Comparing text whatever its lines end in."""

from zipoverlay.patching.linediff import find_edits, split_lines


def to_lf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n")


def usual_end(text: bytes) -> bytes:
    return b"\r\n" if 2 * text.count(b"\r\n") > text.count(b"\n") else b"\n"


def keep_line_ends(old: bytes, new: bytes, end: bytes) -> bytes:
    """`new`, in which a line that `old` has too ends as it does there, and any other in `end`."""
    kept, after = split_lines(old), split_lines(to_lf(new))
    lines: list[bytes] = []
    done = 0
    for edit in find_edits(split_lines(to_lf(old)), after):
        lines += kept[done : edit.old_start]
        lines += (line.replace(b"\n", end) for line in after[edit.new_start : edit.new_end])
        done = edit.old_end
    return b"".join(lines + kept[done:])
