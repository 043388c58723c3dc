"""`fetch`."""

from __future__ import annotations

import sys

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import complete_package, remote_options
from zipoverlay.commands import fetch as fetching
from zipoverlay.commands.wording import counted, format_size, some_of

_PROBLEMS_SHOWN = 10
_PROGRESS_LINES = 10


@click.command()
@click.argument("specs", metavar="[PKG]...", nargs=-1, shell_complete=complete_package)
@remote_options
def fetch(specs: tuple[str, ...], remote: str | None, allow_unverified: bool) -> None:
    """Download zips from a remote cache ahead of time.

    Without PKG, that is every zip that Yarn's cache lacks, also those that only `yarn install`
    reads. Each is checked against yarn.lock.

    \b
    Examples:
      zipoverlay fetch --remote https://cache.example.com/yarn
      zipoverlay fetch typescript @babel/core
    """
    fetched, present, total = fetching.fetch(
        specs,
        remote,
        allow_unverified=allow_unverified,
        progress=output.progress,
        on_download=log_progress,
    )
    report_problems(fetched)
    output.result(
        f"Fetched {counted(fetched.archives, 'archive')} ({format_size(fetched.size)}); "
        f"{present:,} of {total:,} present"
    )
    if fetched.failed:
        raise SystemExit(output.FAILED)


def report_problems(fetched: fetching.Fetched) -> None:
    for line in fetched.problems[:_PROBLEMS_SHOWN]:
        output.notice(line)
    if others := fetched.total - fetched.done + len(fetched.problems[_PROBLEMS_SHOWN:]):
        output.notice(f"not fetched either: {counted(others, 'other archive')}")
    if fetched.left_for_install:
        names = some_of(sorted(fetched.left_for_install))
        output.notice(
            f"left for `yarn install`, with no checksum or no copy on the remote: {names}"
        )


def log_progress(fetched: fetching.Fetched) -> None:
    """A CI log can show no bar, and gets a line for each tenth."""
    done, total = fetched.done, fetched.total
    is_step = done * _PROGRESS_LINES // total > (done - 1) * _PROGRESS_LINES // total
    if is_step and not output.is_terminal(sys.stderr):
        output.remark(f"Fetching: {done:,} of {total:,} ({format_size(fetched.size)})")
