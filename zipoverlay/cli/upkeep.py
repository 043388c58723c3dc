"""The commands that look after a project as a whole, or export it."""

from typing import Any

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import PATH, complete_package, overlay_option, remote_options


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
    from zipoverlay.commands.fetch import fetch

    output.report(fetch(specs, remote, allow_unverified, output.logged_progress))


@click.command()
@click.argument("dest", type=PATH)
@click.option(
    "--workspace", "-w", metavar="NAME", help="Its name or folder.  [default: the current one]"
)
@click.option("--production", is_flag=True, help="Leave out devDependencies.")
@click.option(
    "--package-map", is_flag=True, help="Lay packages out flat, with a map that Node 26 reads."
)
@click.option(
    "--include",
    metavar="GLOB",
    multiple=True,
    help="Include files that would be left out as secrets. May be repeated.",
)
@click.option("--force", is_flag=True, help="Replace DEST if it exists.")
@overlay_option
def export(dest: str, overlay: str | None, **options: Any) -> None:
    """Write a workspace and its dependencies for plain Node.

    DEST is a folder, a .zip, a .tar.gz, or an .erofs image that Linux mounts. It gets the
    workspace's own files and a node_modules with your changes applied, and no symlinks. The same
    input gives the same archive or image. What looks like a secret stays behind, unless git
    tracks it.

    \b
    Examples:
      zipoverlay export ../app
      zipoverlay export --workspace api --production lambda.zip
      zipoverlay export --package-map app.tar.gz
      zipoverlay export --include .env.production app.erofs
    """
    from zipoverlay.commands.export import export

    output.report(export(dest, overlay, output.progress, **options))


@click.command()
@click.option("--dry-run", "-n", is_flag=True, help="Say what would go, and change nothing.")
@click.option("--force", is_flag=True, help="Also empty the history, for good.")
@overlay_option
def gc(dry_run: bool, force: bool, overlay: str | None) -> None:
    """Free the space of changes that no longer matter.

    Changes to packages that the project no longer uses go; `restore` can bring them back for two
    weeks. The files of the copy back end go too, unless they are in use.
    Safe while mounted.

    \b
    Examples:
      zipoverlay gc --dry-run
      zipoverlay gc --force
    """
    from zipoverlay.commands.gc import gc

    output.report(gc(overlay, dry_run=dry_run, force=force))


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
    from zipoverlay.commands.gitignore import gitignore

    output.report(gitignore(show=show, check=check))


@click.command()
@click.option("--fix", is_flag=True, help="Make the repairs that lose nothing.")
@overlay_option
def doctor(fix: bool, overlay: str | None) -> None:
    """Check the machine, the project and the overlay.

    Each problem comes with the command that cures it. Exits with 1 if a problem remains; a warning
    does not count. --fix clears dead mounts, updates the plugin, adds the ignore rules and
    deletes temporary files.

    \b
    Examples:
      zipoverlay doctor
      zipoverlay doctor --fix
    """
    from zipoverlay.commands.doctor import doctor

    output.report(doctor(overlay, output.progress, fix=fix))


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
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer is not None
    root = context.find_root().command
    click.echo(completer(root, {}, "zipoverlay", "_ZIPOVERLAY_COMPLETE").source())
