"""The standard streams."""

import os

#: `is_terminal(fd)`: whether a person is there, and escape sequences work.
is_terminal = os.isatty


def prepare_output() -> None:
    """Make stdout and stderr take any text in the user's encoding, with lines as they are."""


def quote(word: str) -> str:
    """For a command that the user may paste into a shell."""
    import shlex

    return shlex.quote(word)
