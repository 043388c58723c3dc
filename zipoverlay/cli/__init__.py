"""The `zipoverlay` command: arguments and output.

Each command lives in a module that is imported only when it is called, because start-up time is
most of what `run` costs. Results go to stdout and messages to stderr, both through `output`.
"""

from __future__ import annotations

import importlib
import sys

import click

from zipoverlay import __version__, errors
from zipoverlay.cli import output

_MODULES = {
    "run": "mounting",
    "mount": "mounting",
    "unmount": "mounting",
    "gc": "gc",
    "gitignore": "gitignore",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="zipoverlay %(version)s")
def zipoverlay() -> None:
    """Make a Yarn project's zipped packages ordinary writable folders.

    Changes go to .yarn/overlay. No zip ever changes.

    \b
    Examples:
      zipoverlay run -- yarn build
      zipoverlay mount
    """


def main() -> None:
    errors.report_to(lambda message, details: output.notice(message))
    try:
        zipoverlay(prog_name="zipoverlay")
    except (errors.ZipOverlayError, OSError) as error:
        output.notice(str(error))
        sys.exit(output.FAILED)
