"""The options and arguments that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

#: Has the shell complete a path, which need not exist.
PATH = click.Path(readable=False)

overlay_option = click.option(
    "--overlay",
    metavar="DIR",
    type=click.Path(readable=False, resolve_path=True),
    help="Where the changes are kept.  [default: .yarn/overlay]",
)


def remote_options(function: F) -> F:
    function = click.option(
        "--allow-unverified",
        is_flag=True,
        help="Also fetch zips that have no checksum in yarn.lock.",
    )(function)
    return click.option(
        "--remote",
        metavar="URL",
        help="A copy of Yarn's cache to fetch missing zips from.  [default: $ZIPOVERLAY_REMOTE]",
    )(function)


def complete_package(context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    """The `shell_complete` of a PKG argument."""
    from zipoverlay.commands.project import package_labels

    return [each for each in package_labels() if each.startswith(typed) and each.isprintable()]
