"""`completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete.

    It completes commands, options and the names of the project's packages.

    \b
    Examples:
      eval "$(zipoverlay completion bash)"
      zipoverlay completion fish > ~/.config/fish/completions/zipoverlay.fish
    """
    completer = get_completion_class(shell)
    assert completer is not None
    root = context.find_root().command
    click.echo(completer(root, {}, "zipoverlay", "_ZIPOVERLAY_COMPLETE").source())
