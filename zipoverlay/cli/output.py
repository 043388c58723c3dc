"""Everything that the commands print. Text from files and names never reaches a terminal raw."""

import os
import shlex

import click

from zipoverlay.errors import printable

#: The exit codes. 2 is click's, for a wrong command line.
FAILED = 1
CANNOT_EXECUTE = 126
NOT_FOUND = 127


def result(text: str) -> None:
    """One line on stdout."""
    click.echo(printable(text))


def notice(text: str) -> None:
    """One line on stderr."""
    click.echo(f"zipoverlay: {printable(text)}", err=True)


def near(path: str | os.PathLike[str]) -> str:
    """A path as short as it can be written from the current folder."""
    try:
        relative = os.path.relpath(path)
    except OSError:
        return os.fspath(path)
    return min(relative, os.fspath(path), key=len)


def quoted(path: str | os.PathLike[str]) -> str:
    """A path for a command that the user may paste."""
    return shlex.quote(near(path))


def size(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
