"""The `zipoverlay` command: arguments and output.

Each command's code is imported only when it is called, because start-up time is most of what
`run` costs. Results go to stdout and messages to stderr, both through `output`.
"""

import gc
import importlib
import os
import sys
from typing import Any

import click

from zipoverlay import __version__, errors, system
from zipoverlay.cli import output

_MODULES = {
    **dict.fromkeys(("enable", "disable", "run", "mount", "unmount"), "mounting"),
    **dict.fromkeys(("status", "diff", "patch", "reapply", "reset", "restore", "path"), "edits"),
    **dict.fromkeys(("fetch", "export", "gc", "gitignore", "doctor", "completion"), "upkeep"),
    **dict.fromkeys(("start", "install", "redirect", "serve"), "plugin"),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name, module in _MODULES.items() if module != "plugin"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        gc.disable()  # Importing makes no garbage, and looking for some takes 7% longer.
        try:
            module = importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}")
        finally:
            gc.freeze()
            gc.enable()
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            import difflib

            # click suggests only among commands that are loaded.
            if nearest := difflib.get_close_matches(args[0], self.list_commands(ctx), 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {nearest[0]!r}?")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """click would exit with 1 for a closed pipe and for Ctrl-C, as if the work had failed."""
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            # It may quote an argument, which a shell's `*` makes of any file's name.
            if (message := error.format_message()).replace("\n", "").isprintable():
                raise
            raise click.UsageError(errors.printable(message), error.ctx) from None
        except BrokenPipeError:
            # Or Python would complain as it flushes stdout for the last time.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            raise SystemExit(output.PIPE_CLOSED) from None
        except KeyboardInterrupt:
            raise SystemExit(output.INTERRUPTED) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="zipoverlay %(version)s")
def zipoverlay() -> None:
    """Make a Yarn project's zipped packages ordinary writable folders.

    Changes go to .yarn/overlay. No zip ever changes.

    \b
    Examples:
      zipoverlay run -- yarn build
      zipoverlay mount
      zipoverlay status
      zipoverlay reset lodash

    \b
    Exit codes:
      0 success, 1 failure, 2 a wrong command line; `run` exits as its command does
    """


def main() -> None:
    system.prepare_output()
    errors.report_to(lambda message, details: output.notice(message))
    try:
        # On Windows click would expand `*`, `~` and variables, also in the command of `run`.
        zipoverlay(prog_name="zipoverlay", windows_expand_args=False)
    except (errors.ZipOverlayError, OSError) as error:
        output.notice(str(error))
        sys.exit(output.FAILED)
