"""`diff`."""

import shutil
import sys
from collections.abc import Iterable
from typing import Any

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import PATH, complete_package, overlay_option
from zipoverlay.commands import diff as command
from zipoverlay.commands.wording import counted
from zipoverlay.errors import printable
from zipoverlay.patching.gitdiff import FileDiff

_COLOURS = {"@": "cyan", "-": "red", "+": "green"}
_NARROWEST_BAR = 10
_PIPED_WIDTH = 80


@click.command()
@click.argument("pkg", required=False, shell_complete=complete_package)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@click.option("--stat", is_flag=True, help="Show only how many lines changed in each file.")
@click.option(
    "--color",
    type=click.Choice(["auto", "always", "never"]),
    default="auto",
    help="`always` is for a pager.  [default: auto]",
)
@overlay_option
def diff(
    pkg: str | None, paths: tuple[str, ...], stat: bool, color: str, overlay: str | None
) -> None:
    """Show how packages differ from their zips, as git would.

    File names start at the package's folder or, without PKG, with the package's name. A pipe gets
    the exact bytes, which `git apply` accepts.

    \b
    Examples:
      zipoverlay diff --stat
      zipoverlay diff lodash
      zipoverlay diff lodash@4.17.20      (also after an upgrade)
      zipoverlay diff @babel/core lib/config
      zipoverlay diff --color=always | less -R
    """
    colour = color == "always" or (color == "auto" and output.wants_colour())
    diffs = command.diff(overlay, pkg, paths)
    if stat:
        _print_stat(diffs, colour)
    elif colour or output.is_terminal(sys.stdout):
        for each in diffs:
            lines = [_paint(line, bold=True) for line in _shown(each.header())]
            lines += (_paint(line, fg=_COLOURS.get(line[0])) for line in _shown(each.body()))
            click.echo("\n".join(lines), color=colour)
    else:
        for each in diffs:
            click.echo(each.header() + each.body(), nl=False)


def _shown(text: bytes) -> list[str]:
    lines = text.decode(errors="surrogateescape").split("\n")[:-1]
    return ["\t".join(map(printable, line.split("\t"))) for line in lines]


def _paint(text: str, **style: Any) -> str:
    """`click.echo` takes the style off again where colour is not wanted."""
    return click.style(text, **style) if text and any(style.values()) else text


def _print_stat(diffs: Iterable[FileDiff], colour: bool) -> None:
    rows = [(each.name, each.count(b"+"), each.count(b"-"), _binary_sizes(each)) for each in diffs]
    if not rows:
        return
    names, additions, removals, binaries = zip(*rows, strict=True)
    width = shutil.get_terminal_size().columns if output.is_terminal(sys.stdout) else _PIPED_WIDTH
    most = max(added + removed for _, added, removed, _ in rows)
    digits = max(len(str(most)), len("Bin") if any(binaries) else 0)
    # One very long name must not push every other row off the screen.
    column = min(max(map(len, names)), width * 3 // 4)
    room = max(width - column - digits - len("  |   "), _NARROWEST_BAR)

    def bar(count: int, sign: str) -> str:
        length = count if most <= room else max(count * room // most, min(count, 1))
        return _paint(sign * length, fg=_COLOURS[sign])

    for name, added, removed, sizes in rows:
        amount = "Bin" if sizes else added + removed
        picture = sizes or bar(added, "+") + bar(removed, "-")
        click.echo(f" {name:<{column}} | {amount:>{digits}} {picture}".rstrip(), color=colour)
    totals = [f"{counted(len(rows), 'file')} changed"]
    if any(additions):
        totals.append(f"{counted(sum(additions), 'insertion')}(+)")
    if any(removals):
        totals.append(f"{counted(sum(removals), 'deletion')}(-)")
    output.result(" " + ", ".join(totals))


def _binary_sizes(diff: FileDiff) -> str:
    before, after = (blob.size if blob else 0 for blob in (diff.old, diff.new))
    return f"{before} -> {after} bytes" if diff.hunks is None else ""
