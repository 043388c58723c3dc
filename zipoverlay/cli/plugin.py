"""The hidden commands that the Yarn plugin, the redirected manifest and git's filter run."""

import json
import sys
from contextlib import closing
from pathlib import Path

import click

from zipoverlay.cli import output
from zipoverlay.errors import ZipOverlayError


@click.command(hidden=True)
def start() -> None:
    """Bring up the packages of an enabled project. Prints where its server listens, if anywhere."""
    from zipoverlay.cli.mounting import fetch_first
    from zipoverlay.commands import mount

    click.echo(mount.start(fetch_first) or "")


@click.command(hidden=True)
def install() -> None:
    """Take part in an install: answer each line of JSON on stdin, which names a step."""
    from zipoverlay.commands.linking import Install

    with closing(Install()) as steps:
        for line in sys.stdin.buffer:
            details = json.loads(line)
            try:
                answer = getattr(steps, details.pop("step"))(**details)
            except (ZipOverlayError, OSError) as error:
                answer = {"error": str(error)}
            click.echo(json.dumps(answer))


@click.command(hidden=True)
@click.argument("root", type=click.Path(path_type=Path))
def redirect(root: Path) -> None:
    """Git's smudge filter: copy the manifest of the project at ROOT from stdin, redirected."""
    from zipoverlay.project.redirect import filtered

    sys.stdout.buffer.write(filtered(root.resolve(), sys.stdin.buffer.read()))


@click.command(hidden=True)
def serve() -> None:
    """The plugin of 0.2 runs this, and then goes on with stock Yarn."""
    output.notice(
        "this project's plugin is from 0.2, so Yarn runs without any edits: "
        "run `zipoverlay enable` to upgrade it"
    )
    click.echo("")
