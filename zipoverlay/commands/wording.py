"""What commands report, and how they write paths, sizes and counts."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zipoverlay import system

_NAMES_SHOWN = 3


class Line(NamedTuple):
    """One line of a command's result."""

    text: str
    colour: str | None = None


class Notice(NamedTuple):
    """A remark on the result, with a list of what it is about."""

    text: str
    details: Sequence[str] = ()


class Failure(Notice):
    """Makes the command fail at its end. It has no text if earlier lines have said why."""


Report = Iterator[Line | Notice]


def near(path: str | os.PathLike[str]) -> str:
    """A path as short as it can be written from the current folder."""
    try:
        relative = os.path.relpath(path)
    except (OSError, ValueError):  # There is no current folder, or it is on another drive.
        return os.fspath(path)
    return min(relative, os.fspath(path), key=len)


def quoted(path: str | os.PathLike[str]) -> str:
    """A path for a command that the user may paste."""
    short = near(path)
    return system.quote(f"./{short}" if short.startswith("-") else short)


def overlay_flag(overlay: str | None, usual: str | os.PathLike[str] = "") -> str:
    """The end of a command to paste, which has to name any overlay but the usual one."""
    return f" --overlay {quoted(overlay)}" if overlay and overlay != os.fspath(usual) else ""


def format_size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some_of(names: Sequence[str]) -> str:
    others = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {others:,} more" if others > 0 else "")
