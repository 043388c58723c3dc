"""`patch`: a package's changes as a Yarn patch."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from zipoverlay import system
from zipoverlay.archive import Archive
from zipoverlay.commands.project import Progress, exclusively, no_progress, open_workset
from zipoverlay.commands.selection import package_paths
from zipoverlay.commands.wording import Notice, counted, near, overlay_flag, quoted, some_of
from zipoverlay.errors import ZipOverlayError
from zipoverlay.git.repository import is_ignored
from zipoverlay.packages.edits import Edits, digest, is_selected
from zipoverlay.packages.generated import generated
from zipoverlay.packages.lookup import PackageRef, UnknownPackage
from zipoverlay.packages.notes import Notes, read_notes, unresolved, write_notes
from zipoverlay.packages.workset import Workset
from zipoverlay.patching import patchrefs
from zipoverlay.patching.dependents import record_patch
from zipoverlay.patching.patches import Patch, make_patch
from zipoverlay.patching.patchfile import patched_paths
from zipoverlay.patching.saving import replace_files
from zipoverlay.vfs import EntryChange
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.patched import without_builtin

_PATHS_SHOWN = 10


def patch(
    overlay: str | None,
    spec: str,
    paths: Sequence[str],
    *,
    save: bool,
    progress: Progress = no_progress,
) -> Iterator[Path | Notice]:
    """Yields the patch file once it is written, and what to tell the user."""
    with open_workset(overlay, read_only=False) as (project, workset), exclusively(project):
        package, graph, tree = _installed(workset, spec), workset.packages.graph, workset.tree
        if package.locator is None or graph is None:
            raise ZipOverlayError(
                f"the project does not use {package.label}: name a package that is installed"
            )
        base = without_builtin(package.locator)
        target = patchrefs.patch_path(project.root, graph, base)
        edits = workset.require_edits(package)
        selection = package_paths(project, tree, edits.package, paths)
        notes = read_notes(edits.folder)
        if conflicts := unresolved(edits):
            raise ZipOverlayError(
                f"{package.label} has unresolved conflicts in "
                f"{some_of([each.path for each in conflicts])}: see `zipoverlay status`"
            )
        for given, path in zip(paths, selection, strict=True):
            if not any(is_selected(change.path, [path]) for change in edits.changes):
                raise ZipOverlayError(
                    f"{package.label} has no changes in {given}: see `zipoverlay status`"
                )
        chosen = [change for change in edits.changes if is_selected(change.path, selection)]
        published = None if base == package.locator else _published_zip(workset, base)
        made = make_patch(edits, base, published, progress(chosen, "Comparing"), named=selection)

        for reason, names in made.left_out.items():
            yield Notice(f"left out ({reason}):", names)
        if made.sections and made.refused:
            carried_paths = [package.relative(each.path) for each in made.carried]
            raise ZipOverlayError(_partial_patch_error(package, made.refused, carried_paths))
        if not made.sections:
            problem = "no changes that a patch can carry" if chosen else "no changes"
            earlier = f"; {near(target)} stays as it was" if target.exists() else ""
            raise ZipOverlayError(f"{package.label} has {problem}, so nothing was written{earlier}")

        record = partial(record_patch, project.root, graph, package.locator, base, target)
        files = record() if save else []
        recorded = save
        if not save and target.exists():
            with suppress(ZipOverlayError):
                recorded = not record()
        before = target.read_bytes() if target.is_file() else None
        # The patch comes first, so that no package.json ever names a missing one.
        contents = {} if before == made.text else {target: made.text}
        replace_files(project.root, contents | {file.path: file.encode() for file in files})

        carried = set(made.carried)
        others = (each for each in edits.changes if each not in carried)
        rest = [each for each in others if not generated(edits, each, selection)]
        notes.patch_file = system.with_slashes(os.path.relpath(target, project.root))
        try:
            write_notes(tree, edits, _with_patch(notes, edits, made, rest))
        except OSError as error:
            yield Notice(f"cannot note what the patch leaves out, for `reapply`: {error}")

    yield target
    yield from _describe(made, before)
    if files:
        yield Notice(f"recorded it in {', '.join(near(file.path) for file in files)}")
    if recorded:
        yield from _advise(package, target, len(rest), overlay_flag(tree.overlay, project.overlay))
    else:
        yield Notice(
            "to have Yarn apply it, run this again with --save, which records it in package.json"
        )


def _partial_patch_error(package: PackageRef, refused: int, carried: list[str]) -> str:
    problem = (
        f"a patch cannot carry {counted(refused, 'edit')} to {package.label}, so nothing was "
        "written: undo what is named above"
    )
    if not carried:
        return problem
    paths = ("./" * path.startswith("-") + path for path in carried[:_PATHS_SHOWN])
    named = [*map(system.quote, [package.label, *paths])]
    command = " ".join(named + ["..."] * (len(carried) > _PATHS_SHOWN))
    return f"{problem}, or name the paths that it can carry, as in `zipoverlay patch {command}`"


def _installed(workset: Workset, spec: str) -> PackageRef:
    try:
        return workset.find(spec)
    except UnknownPackage:
        if workset.find_unapplied(spec) is None:
            raise
    raise ZipOverlayError(
        f"the project no longer uses {spec}: `zipoverlay reapply` carries its changes over to the "
        "version that it does"
    )


def _published_zip(workset: Workset, base: Locator) -> Archive:
    """Yarn keeps the zip that its built-in patch starts from, beside the result."""
    for path in workset.caches.zips(base.slug):
        return workset.open_zip(path)
    raise ZipOverlayError(
        f"the unpatched zip of {base.name} is not in Yarn's cache: run `yarn install`"
    )


def _with_patch(notes: Notes, edits: Edits, made: Patch, rest: list[EntryChange]) -> Notes:
    """`rest` is the edits that the patch lacks."""
    skipped = set() if edits.package.unplugged else set(edits.changes) - {*made.carried, *rest}
    return replace(
        notes,
        patch_digest=digest([made.text]),
        patched=list(map(edits.id_of, made.carried)),
        unwanted=sorted(map(edits.id_of, skipped)),
    )


def _describe(made: Patch, earlier: bytes | None) -> Iterator[Notice]:
    verb = "wrote" if earlier is None else "kept" if earlier == made.text else "rewrote"
    yield Notice(f"{verb} the patch, which changes {counted(len(made.sections), 'file')}")
    if dropped := patched_paths(earlier or b"") - made.sections.keys():
        yield Notice("no longer in it:", sorted(map(os.fsdecode, dropped)))
    if made.with_lf:
        yield Notice(
            "Yarn drops a patch's carriage returns, so the changed lines will end in LF, not CRLF:",
            made.with_lf,
        )
    if made.ignored_fields:
        yield Notice(
            f"Yarn ignores a patch's changes to {' and '.join(made.ignored_fields)} in the "
            "package's package.json; add dependencies with `packageExtensions` in .yarnrc.yml"
        )


def _advise(package: PackageRef, target: Path, rest: int, flag: str) -> Iterator[Notice]:
    if is_ignored(target):
        yield Notice(
            f"git ignores {near(target)}, and a clone cannot install without it: "
            f"run `git add -f {quoted(target)}`"
        )
    yield Notice("next, run `yarn install`, then commit the patch, package.json and yarn.lock")
    if rest:
        yield Notice(
            f"{package.name} then comes from a new zip, which lacks {counted(rest, 'change')}: "
            f"`zipoverlay reapply {system.quote(package.name)}{flag}` makes up for that"
        )
