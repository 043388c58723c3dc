"""`gitignore`."""

import click

from zipoverlay.cli import output
from zipoverlay.commands import gitignore as command
from zipoverlay.commands.wording import near


@click.command()
@click.option("--print", "show", is_flag=True, help="Print the rules, and change nothing.")
@click.option("--check", is_flag=True, help="Exit with 1 if a rule is missing, and change nothing.")
def gitignore(show: bool, check: bool) -> None:
    """Keep the overlay and the view out of git.

    Adds the rules that the project's .gitignore lacks.

    \b
    Examples:
      zipoverlay gitignore
      zipoverlay gitignore --check
    """
    if show:
        for rule in command.RULES:
            output.result(rule)
        if not check:
            return
    path, changed = command.gitignore(add=not check)
    file = near(path)
    if not changed:
        output.notice("git already ignores the overlay and the view")
    elif check:
        output.notice(f"{file} lacks {' and '.join(changed)}: run `zipoverlay gitignore`")
        raise SystemExit(output.FAILED)
    else:
        output.result(f"Added {' and '.join(changed)} to {file}")
