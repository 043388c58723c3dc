"""The commands that show, keep, drop and bring back edits."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from zipoverlay import system
from zipoverlay.cli import output
from zipoverlay.cli.options import PATH, complete_package, overlay_option
from zipoverlay.commands.wording import Line, Notice, counted
from zipoverlay.errors import ZipOverlayError, printable

if TYPE_CHECKING:
    from zipoverlay.patching.gitdiff import FileDiff

_COLOURS = {"@": "cyan", "-": "red", "+": "green"}
_NARROWEST_BAR = 10
_PIPED_WIDTH = 80


@click.command()
@click.option("--json", "wants_json", is_flag=True, help="Print JSON, with every file.")
@click.option("--exit-code", is_flag=True, help="Exit with 1 if there are changes.")
@click.option("--verbose", "-v", is_flag=True, help="List every file, and fold no tree.")
@overlay_option
def status(wants_json: bool, exit_code: bool, verbose: bool, overlay: str | None) -> None:
    """Show the mount, the archives present and the changed packages.

    Also shows changes that no longer apply, because a package was upgraded or its zip replaced.

    \b
    Examples:
      zipoverlay status
      zipoverlay status --exit-code
      zipoverlay status --json | jq -r '.packages[].label'
    """
    from zipoverlay.commands.status import as_json, report, status

    state = status(overlay, output.progress)
    if wants_json:
        click.echo(json.dumps(state, default=as_json, indent=2))
    else:
        output.report(report(state, fold=not verbose))
    if exit_code and state["packages"]:
        raise SystemExit(output.FAILED)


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
    from zipoverlay.commands.diff import diff

    colour = color == "always" or (color == "auto" and output.wants_colour())
    diffs = diff(overlay, pkg, paths)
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


@click.command()
@click.argument("spec", metavar="PKG", shell_complete=complete_package)
def path(spec: str) -> None:
    """Print the folder in which to edit a package.

    Under Plug'n'Play it lies in the view, and exists while the project is mounted. A workspace
    or an unplugged package is an ordinary folder, and this prints that.

    \b
    Examples:
      cd "$(zipoverlay path lodash)"
      code "$(zipoverlay path @babel/core)/lib/index.js"
    """
    from zipoverlay.commands.path import path

    if output.is_terminal(sys.stdout):
        output.result(path(spec))
    else:
        click.echo(os.fsencode(path(spec)))  # `cd` needs the exact bytes.


@click.command()
@click.argument("pkg", shell_complete=complete_package)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
@click.option("--save", "-s", is_flag=True, help="Also record the patch in package.json.")
@overlay_option
def patch(pkg: str, paths: tuple[str, ...], save: bool, overlay: str | None) -> None:
    """Write a package's changes as a Yarn patch, which needs no zipoverlay.

    The patch goes to .yarn/patches, and its path to stdout. If Yarn could not reproduce one of
    the edits, it fails and writes nothing: name the PATHs to patch. Caches, build output and
    editors' leftovers are left out, unless given as a PATH.

    \b
    Examples:
      zipoverlay patch lodash --save && yarn install
      zipoverlay patch @babel/core lib/config
      zipoverlay patch prisma . .cache
    """
    from zipoverlay.commands.patch import patch

    output.report(patch(overlay, pkg, paths, output.progress, save=save))


@click.command()
@click.argument("pkg", required=False, shell_complete=complete_package)
@click.option(
    "--from",
    "old",
    metavar="OLD",
    type=PATH,
    help="The version, zip or patch file that has the changes.",
)
@click.option(
    "--resolved",
    metavar="PATH",
    multiple=True,
    type=PATH,
    help="Keep a file as it is, to resolve a conflict that has no markers.",
)
@click.option("--dry-run", "-n", is_flag=True, help="Show the outcome, and change nothing.")
@overlay_option
def reapply(
    pkg: str | None, old: str | None, resolved: tuple[str, ...], dry_run: bool, overlay: str | None
) -> None:
    """Carry changes over to the version that is installed now.

    It merges as git does, from the overlay or from a patch file that the upgrade left unused. A
    conflict gives exit status 1. The old version's changes stay whole until `gc`.

    \b
    Examples:
      yarn up lodash && zipoverlay reapply
      zipoverlay reapply lodash --dry-run
      zipoverlay reapply lodash@4.17.21 --from 4.17.20
      zipoverlay reapply lodash --from patches/lodash.patch
    """
    from zipoverlay.commands.reapply import reapply, resolve

    if pkg is None and (old or resolved):
        raise click.UsageError(f"Name the package that {'--from' if old else '--resolved'} is for.")
    if old and resolved:
        raise click.UsageError("Pass --from or --resolved, not both.")
    if pkg is not None and resolved:
        output.report(resolve(overlay, pkg, resolved, dry_run=dry_run))
    else:
        _report_merges(reapply(overlay, pkg, old, dry_run=dry_run, ask=_ask))


@click.command()
@click.option("--all", "everything", is_flag=True, help="Drop the changes to every package.")
@click.option("--dry-run", "-n", is_flag=True, help="Say what would go, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask, even on a terminal.")
@overlay_option
@click.argument("spec", metavar="[PKG]", required=False, shell_complete=complete_package)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
def reset(
    spec: str | None,
    paths: tuple[str, ...],
    everything: bool,
    dry_run: bool,
    yes: bool,
    overlay: str | None,
) -> None:
    """Drop changes, and go back to the zip's content.

    A PATH is relative to the package, or leads into it through the view or the cache. A live mount
    shows the result at once. On a terminal it asks first. `restore` brings the edits back.

    \b
    Examples:
      zipoverlay reset lodash
      zipoverlay reset lodash@4.17.21 fp/map.js .cache
      zipoverlay reset --all --yes
    """
    from zipoverlay.commands.reset import reset

    if everything == (spec is not None):
        raise click.UsageError(f"Name a package, or pass --all{', not both' if spec else ''}.")
    confirm = _confirm if not yes and output.is_terminal(sys.stdin) else None
    output.report(reset(overlay, spec, paths, output.progress, dry_run=dry_run, confirm=confirm))


@click.command()
@click.argument("pkg", required=False, shell_complete=complete_package)
@click.option("--list", "-l", "listed", is_flag=True, help="List the earlier states.")
@click.option(
    "--from", "number", metavar="N", type=click.IntRange(1), help="Take state N of that list."
)
@overlay_option
def restore(pkg: str | None, listed: bool, number: int | None, overlay: str | None) -> None:
    """Bring back the edits that were dropped last.

    It undoes `reset`, `gc`, `git clean` and the like, for two weeks. The edits are merged with
    the installed version and with newer edits, as by `reapply`. A conflict gives exit status 1.

    \b
    Examples:
      zipoverlay restore
      zipoverlay restore lodash --list
      zipoverlay restore --from 12
    """
    from zipoverlay.commands.restore import list_states, restore

    if listed and number:
        raise click.UsageError("Pass --list or --from, not both.")
    if listed:
        states = list(list_states(overlay, pkg))
        output.report(states or [Notice("the history has no earlier states")])
    else:
        _report_merges(restore(overlay, pkg, number))


def _report_merges(messages: Iterable[Line | Notice]) -> None:
    """Only once it is all done: a reader that closes the pipe must not leave the work half done."""
    output.report(list(messages) or [Notice("there is nothing to carry over")])


def _confirm(lines: Iterable[Line]) -> bool:
    for line in lines:
        output.remark(line.text)
    return click.confirm("Drop these changes?", err=True)


def _ask(question: str, choices: Sequence[Sequence[str]]) -> int:
    commands = [f"zipoverlay {' '.join(map(system.quote, arguments))}" for arguments in choices]
    if not output.is_terminal(sys.stdin):
        raise ZipOverlayError(f"{question} Run {' or '.join(f'`{each}`' for each in commands)}")
    output.notice(question)
    for number, each in enumerate(commands, 1):
        output.remark(f"  {number}. {each}")
    chosen: int = click.prompt("Number", type=click.IntRange(1, len(commands)), err=True)
    return chosen - 1


def _shown(text: bytes) -> list[str]:
    lines = text.decode(errors="surrogateescape").split("\n")[:-1]
    return ["\t".join(map(printable, line.split("\t"))) for line in lines]


def _paint(text: str, **style: Any) -> str:
    """`click.echo` takes the style off again where colour is not wanted."""
    return click.style(text, **style) if text and any(style.values()) else text


def _print_stat(diffs: Iterable["FileDiff"], colour: bool) -> None:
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


def _binary_sizes(diff: "FileDiff") -> str:
    before, after = (blob.size if blob else 0 for blob in (diff.old, diff.new))
    return f"{before} -> {after} bytes" if diff.hunks is None else ""
