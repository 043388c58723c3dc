"""`enable` and `disable`."""

import click

from zipoverlay.cli import output
from zipoverlay.commands import enable as command
from zipoverlay.commands.mount import BACKENDS, LAYOUTS
from zipoverlay.commands.wording import near, quoted


@click.command()
@click.option(
    "--node-modules",
    type=click.Choice(LAYOUTS),
    is_flag=False,
    flag_value=LAYOUTS[0],
    help="Also set nodeLinker: node-modules for npm and hoisted, pnpm for isolated and pnpm. "
    "With no value: isolated.",
)
@click.option("--backend", type=click.Choice(BACKENDS), help="How to show the packages.")
def enable(node_modules: str | None, backend: str | None) -> None:
    """Have `yarn install` install writable packages, on any linker.

    Installs a Yarn plugin in the project, or updates it, and has git ignore the overlay. Commit
    the files that this names. Whoever has no zipoverlay gets stock Yarn.

    \b
    Examples:
      zipoverlay enable
      zipoverlay enable --node-modules=npm
    """
    changed, ignored = command.enable(node_modules, backend)
    if changed:
        output.result(f"Enabled. Commit {', '.join(map(near, changed))}")
    else:
        output.notice("already enabled")
    if ignored:
        output.notice(
            "warning: git ignores the plugin, and Yarn fails in a clone without it: "
            f"run `git add -f {quoted(ignored)}`"
        )


@click.command()
def disable() -> None:
    """Undo `enable`.

    Your edits stay in the overlay, where `run` and `mount` still show them.

    \b
    Examples:
      zipoverlay disable
    """
    if changed := command.disable():
        output.result(f"Disabled. Commit {', '.join(map(near, changed))}")
    else:
        output.notice("not enabled")
