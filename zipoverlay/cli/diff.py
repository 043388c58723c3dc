"""`diff`."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import complete_package, overlay_option
from zipoverlay.commands import diff as command
from zipoverlay.commands.wording import Notice, counted
from zipoverlay.errors import printable
from zipoverlay.patching.diffs import FileDiff
from zipoverlay.patching.gitdiff import Piece, Role

_STYLES: dict[Role, str] = {
    "header": click.style("", bold=True, reset=False),
    "range": click.style("", fg="cyan", reset=False),
    "removed": click.style("", fg="red", reset=False),
    "added": click.style("", fg="green", reset=False),
}
_RESET = click.style("")
_NARROWEST_BAR = 10
_PIPED_WIDTH = 80


@click.command()
@click.argument("pkg", required=False, shell_complete=complete_package)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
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
    diffs = _without_notices(command.diff(overlay, pkg, paths))
    if stat:
        _print_stat(diffs, colour)
    else:
        _print_pieces((piece for each in diffs for piece in each.pieces()), colour)


def _without_notices(results: Iterable[FileDiff | Notice]) -> Iterator[FileDiff]:
    for each in results:
        if isinstance(each, Notice):
            output.show(each)
        else:
            yield each


def _print_pieces(pieces: Iterable[Piece], colour: bool) -> None:
    exact = not colour and not output.is_terminal(sys.stdout)
    for role, text in pieces:
        if exact:
            sys.stdout.buffer.write(text)
        else:
            lines = text.decode(errors="surrogateescape").split("\n")[:-1]
            shown = ("\t".join(map(printable, line.split("\t"))) for line in lines)
            click.echo("\n".join(_paint(line, role, colour) for line in shown), color=colour)
    sys.stdout.flush()


def _paint(text: str, role: Role, colour: bool) -> str:
    return f"{_STYLES[role]}{text}{_RESET}" if colour and text and role in _STYLES else text


class _Row(NamedTuple):
    name: str
    added: int
    removed: int
    binary_sizes: str | None


def _row(diff: FileDiff) -> _Row:
    before, after = (blob.size if blob else 0 for blob in (diff.old, diff.new))
    sizes = f"{before} -> {after} bytes" if diff.hunks is None else None
    return _Row(diff.quoted_name, diff.count("added"), diff.count("removed"), sizes)


def _print_stat(diffs: Iterable[FileDiff], colour: bool) -> None:
    rows = list(map(_row, diffs))
    if not rows:
        return
    width = shutil.get_terminal_size().columns if output.is_terminal(sys.stdout) else _PIPED_WIDTH
    most = max(row.added + row.removed for row in rows)
    digits = max(len(str(most)), len("Bin") if any(row.binary_sizes for row in rows) else 0)
    # One very long name must not push every other row off the screen.
    names = min(max(len(row.name) for row in rows), width * 3 // 4)
    room = max(width - names - digits - len("  |   "), _NARROWEST_BAR)

    def bar(count: int, sign: str, role: Role) -> str:
        length = count if most <= room else max(count * room // most, min(count, 1))
        return _paint(sign * length, role, colour)

    for name, added, removed, sizes in rows:
        amount = "Bin" if sizes else added + removed
        picture = sizes or bar(added, "+", "added") + bar(removed, "-", "removed")
        click.echo(f" {name:<{names}} | {amount:>{digits}} {picture}".rstrip(), color=colour)
    totals = [f"{counted(len(rows), 'file')} changed"]
    if added := sum(row.added for row in rows):
        totals.append(f"{counted(added, 'insertion')}(+)")
    if removed := sum(row.removed for row in rows):
        totals.append(f"{counted(removed, 'deletion')}(-)")
    output.result(" " + ", ".join(totals))
