"""Everything that the commands print. Text from files and names never reaches a terminal raw."""

import os
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any, TypeVar

import click

from zipoverlay import system
from zipoverlay.commands.wording import Failure, Line, Notice
from zipoverlay.errors import printable

T = TypeVar("T")

#: The exit codes. 2 is click's, for a wrong command line.
FAILED = 1
INTERRUPTED = 130
PIPE_CLOSED = 141

_PROGRESS_DELAY_SECONDS = 0.5
_CLEAR_LINE = "\r\033[K"


def report(messages: Iterable[Line | Notice]) -> None:
    """Print results on stdout and notices on stderr. Exits at the end if there was a failure."""
    has_failed = False
    for message in messages:
        has_failed |= isinstance(message, Failure)
        if isinstance(message, Line):
            result(*message)
        elif message.text:
            notice(message.text)
            for detail in message.details:
                remark(f"  {detail}")
    if has_failed:
        raise SystemExit(FAILED)


def result(text: str, colour: str | None = None) -> None:
    """One line on stdout, in one of click's colours if that is wanted."""
    text = printable(text)
    click.echo(click.style(text, fg=colour) if colour and wants_colour() else text)


def wants_colour() -> bool:
    """Whether stdout may be coloured."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return not plain and is_terminal(sys.stdout)


def is_terminal(stream: IO[Any] | None) -> bool:
    return stream is not None and stream.isatty() and system.is_terminal(stream.fileno())


def progress(items: Collection[T], label: str) -> Iterator[T]:
    """Yields `items`. Once that has taken a while, a terminal on stderr gets a bar, for now."""
    shown = is_terminal(sys.stderr) and os.environ.get("TERM") != "dumb"
    due, bar = time.monotonic() + _PROGRESS_DELAY_SECONDS, None
    with ExitStack() as stack:
        for done, item in enumerate(items):
            if bar is not None:
                bar.update(1)
            elif shown and time.monotonic() >= due:
                # click ends its bar with a newline, so go back up to wipe it.
                stack.callback(click.echo, f"\033[A{_CLEAR_LINE}", nl=False, err=True)
                bar = stack.enter_context(
                    click.progressbar(length=len(items), label=printable(label), file=sys.stderr)
                )
                bar.update(done)
            yield item


def logged_progress(items: Collection[T], label: str) -> Iterator[T]:
    """Like `progress`. A CI log can show no bar, and gets a line for each tenth."""
    for done, item in enumerate(progress(items, label)):
        yield item
        is_step = (done + 1) * 10 // len(items) > done * 10 // len(items)
        if is_step and not is_terminal(sys.stderr):
            remark(f"{label}: {done + 1:,} of {len(items):,}")


def notice(text: str) -> None:
    """One line on stderr."""
    click.echo(f"zipoverlay: {printable(text)}", err=True)


def remark(text: str) -> None:
    """One line on stderr that belongs with a question, or with the notice before it."""
    click.echo(printable(text), err=True)
