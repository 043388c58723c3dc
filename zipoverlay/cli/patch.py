"""`patch`."""

import os
import shlex
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from zipoverlay.cli import output
from zipoverlay.cli.options import complete_package, overlay_option
from zipoverlay.commands.project import open_project
from zipoverlay.commands.selection import is_selected, package_paths
from zipoverlay.commands.wording import counted, near, overlay_flag, quoted
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.lookup import PackageRef, Packages
from zipoverlay.patching import patchrefs
from zipoverlay.patching.dependents import record_patch
from zipoverlay.patching.patches import Patch, make_patch, replace_file
from zipoverlay.patching.patchfile import patched_paths
from zipoverlay.vfs.changes import layer_changes

_NAMES_SHOWN = 20


@click.command()
@click.argument("pkg", shell_complete=complete_package)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option("--save", "-s", is_flag=True, help="Also record the patch in package.json.")
@overlay_option
def patch(pkg: str, paths: tuple[str, ...], save: bool, overlay: str | None) -> None:
    """Write a package's changes as a Yarn patch, which needs no zipoverlay.

    The patch goes to .yarn/patches, and its path to stdout. Whatever Yarn could not reproduce
    byte for byte is left out and named, and so is a .cache folder unless it is given as a PATH.

    \b
    Examples:
      zipoverlay patch lodash --save && yarn install
      zipoverlay patch @babel/core lib/config
      zipoverlay patch prisma . .cache
    """
    with open_project(overlay) as (project, tree):
        packages = Packages(tree)
        package, graph = packages.find(pkg), packages.graph
        if package.locator is None or graph is None:
            raise ZipOverlayError(
                f"the project does not use {package.label}: name a package that is installed"
            )
        base = patchrefs.without_builtin(package.locator)
        target = patchrefs.patch_path(project.root, graph, base)
        selection = package_paths(project, tree, package, paths)
        changes = layer_changes(tree, package.archive)
        if tree.layers[package.archive].stale:
            raise ZipOverlayError(
                f"the changes to {package.label} no longer apply: see `zipoverlay status`"
            )
        for given, path in zip(paths, selection, strict=True):
            if not any(is_selected(change.path, [path]) for change in changes):
                raise ZipOverlayError(
                    f"{package.label} has no changes in {given}: see `zipoverlay status`"
                )
        chosen = [change for change in changes if is_selected(change.path, selection)]
        made = make_patch(
            tree, package, base, output.progress(chosen, "Comparing"), caches=selection
        )

    _report_left_out(made)
    if not made.sections:
        problem = "no changes that a patch can carry" if chosen else "no changes"
        earlier = f"; {near(target)} stays as it was" if target.exists() else ""
        raise ZipOverlayError(f"{package.label} has {problem}, so nothing was written{earlier}")

    record = partial(record_patch, project.root, graph, package.locator, base, target)
    # Every refusal comes before the first write, and no package.json names a missing patch.
    files = record() if save else []
    recorded = save
    if not save and target.exists():
        with suppress(ZipOverlayError):
            recorded = not record()
    _write_patch(target, made)
    for file in files:
        replace_file(file.path, file.encode())
    if files:
        output.notice(f"recorded it in {', '.join(near(file.path) for file in files)}")
    if recorded:
        _advise(package, target, made, overlay_flag(tree.store.root, project.overlay))
    else:
        output.notice(
            "to have Yarn apply it, run this again with --save, which records it in package.json"
        )


def _write_patch(target: Path, made: Patch) -> None:
    earlier = target.read_bytes() if target.is_file() else None
    if earlier != made.text:
        replace_file(target, made.text)
    output.result(near(target))
    verb = "wrote" if earlier is None else "kept" if earlier == made.text else "rewrote"
    output.notice(f"{verb} the patch, which changes {counted(len(made.sections), 'file')}")
    if dropped := patched_paths(earlier or b"") - made.sections.keys():
        _list("no longer in it:", sorted(map(os.fsdecode, dropped)))
    if made.ignored_fields:
        output.notice(
            f"Yarn ignores a patch's changes to {' and '.join(made.ignored_fields)} in the "
            "package's package.json; add dependencies with `packageExtensions` in .yarnrc.yml"
        )


def _report_left_out(made: Patch) -> None:
    for reason, names in made.left_out.items():
        _list(f"left out ({reason}):", names)


def _list(heading: str, names: list[str]) -> None:
    output.notice(heading)
    for name in names[:_NAMES_SHOWN]:
        output.remark(f"  {name}")
    if len(names) > _NAMES_SHOWN:
        output.remark(f"  and {len(names) - _NAMES_SHOWN:,} more")


def _advise(package: PackageRef, target: Path, made: Patch, flag: str) -> None:
    if _is_ignored(target):
        output.notice(
            f"git ignores {near(target)}, and a clone cannot install without it: "
            f"run `git add -f {quoted(target)}`"
        )
    output.notice("next, run `yarn install`, then commit the patch, package.json and yarn.lock")
    output.notice(
        f"{package.name} then comes from a new zip with the patch in it, and the overlay's changes "
        f"stop applying{', also those left out' if made.left_out else ''}"
    )
    archive = shlex.quote(os.fsdecode(package.archive))
    output.notice(
        f"they stay on disk until `gc` trashes them, or you run `zipoverlay reset {archive}{flag}`"
    )


def _is_ignored(path: Path) -> bool:
    command = ["git", "check-ignore", "--quiet", "--", path.name]
    try:
        done = subprocess.run(command, cwd=path.parent, input=b"", capture_output=True)
    except OSError:
        return False
    return done.returncode == 0
