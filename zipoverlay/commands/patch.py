"""`patch`: a package's changes as a Yarn patch."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from zipoverlay import system
from zipoverlay.commands.checkout import Checkout, Progress, open_checkout
from zipoverlay.commands.wording import Line, Notice, Report, counted, near, quoted, some_of
from zipoverlay.errors import ZipOverlayError
from zipoverlay.git.repository import is_ignored
from zipoverlay.packages.edits import Edits, blob_at, digest, is_selected
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.notes import read_notes, unresolved, write_notes
from zipoverlay.patching.dependents import patch_path, record_patch
from zipoverlay.patching.patchfile import Files, Patch, patched_paths
from zipoverlay.patching.saving import replace_files
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.patched import without_builtin

_PATHS_LISTED = 20
_PATHS_IN_COMMAND = 10


def patch(
    overlay: str | None, spec: str, paths: Sequence[str], progress: Progress, *, save: bool
) -> Report:
    with open_checkout(overlay, read_only=False, exclusive=True) as checkout:
        package, graph, tree = checkout.find_any(spec), checkout.graph, checkout.tree
        if package.locator is None:
            raise ZipOverlayError(
                f"the project no longer uses {spec}: `zipoverlay reapply` carries its changes "
                "over to the version that it does"
            )
        base, edits = without_builtin(package.locator), checkout.edits(package)
        target = patch_path(checkout.root, graph, base)
        selection = [checkout.path_in(edits, each) for each in paths]
        _require_ready(edits, dict(zip(paths, selection, strict=True)))
        chosen = [change for change in edits.changes if is_selected(change.path, selection)]
        published = None if base == package.locator else _published(checkout, base)
        made = Patch(edits, published, selection)
        for change in progress(chosen, "Comparing"):
            made.add(change)
        text = made.finish()

        for reason, names in made.left_out.items():
            yield _listed(f"left out ({reason}):", names)
        if not text:
            problem = "no changes that a patch can carry" if chosen else "no changes"
            earlier = f"; {near(target)} stays as it was" if target.exists() else ""
            raise ZipOverlayError(f"{package.label} has {problem}, so nothing was written{earlier}")
        if made.refused:
            raise ZipOverlayError(_why_not_partial(package, made))

        record = partial(record_patch, checkout.root, graph, package.locator, base, target)
        files, is_recorded = record() if save else [], save
        if not save and target.exists():
            with suppress(ZipOverlayError):
                is_recorded = not record()
        before = target.read_bytes() if target.is_file() else None
        # The patch comes first, so that no package.json ever names a missing one.
        contents = {} if before == text else {target: text}
        replace_files(checkout.root, contents | {file.path: file.encode() for file in files})

        others = set(edits.changes) - set(made.carried)
        unwanted = [each for each in others if edits.generated(each, selection)]
        notes = read_notes(package)
        notes.patch_file = system.with_slashes(os.path.relpath(target, checkout.root))
        notes.patch_digest = digest([text])
        try:
            notes.patched = list(map(edits.id_of, made.carried))
            notes.unwanted = [] if package.unplugged else sorted(map(edits.id_of, unwanted))
            write_notes(tree, package, notes)
        except OSError as error:
            yield Notice(f"cannot note what the patch leaves out, for `reapply`: {error}")

    yield Line(near(target))
    verb = "wrote" if before is None else "kept" if before == text else "rewrote"
    yield Notice(f"{verb} the patch, which changes {counted(len(made.sections), 'file')}")
    if dropped := patched_paths(before or b"") - made.sections.keys():
        yield _listed("no longer in it:", map(os.fsdecode, dropped))
    yield from (_listed(*each) for each in made.caveats.items())
    if files:
        yield Notice(f"recorded it in {', '.join(near(file.path) for file in files)}")
    if not is_recorded:
        yield Notice(
            "to have Yarn apply it, run this again with --save, which records it in package.json"
        )
        return
    if is_ignored(target):
        yield Notice(
            f"git ignores {near(target)}, and a clone cannot install without it: "
            f"run `git add -f {quoted(target)}`"
        )
    yield Notice("next, run `yarn install`, then commit the patch, package.json and yarn.lock")
    if rest := len(others) - len(unwanted):
        yield Notice(
            f"{package.name} then comes from a new zip, which lacks {counted(rest, 'change')}: "
            f"`zipoverlay reapply {system.quote(package.name)}{checkout.flag}` makes up for that"
        )


def _require_ready(edits: Edits, paths: dict[str, bytes]) -> None:
    """`paths` has each PATH as it was typed, and as the archive has it."""
    label = edits.package.label
    if conflicts := some_of([each.path for each in unresolved(edits)]):
        raise ZipOverlayError(
            f"{label} has unresolved conflicts in {conflicts}: see `zipoverlay status`"
        )
    for given, path in paths.items():
        if not any(is_selected(change.path, [path]) for change in edits.changes):
            raise ZipOverlayError(f"{label} has no changes in {given}: see `zipoverlay status`")


def _published(checkout: Checkout, base: Locator) -> Files:
    """Yarn keeps the zip that its built-in patch starts from, beside the result."""
    if (path := next(checkout.cached_zips(base.slug), None)) is None:
        raise ZipOverlayError(
            f"the unpatched zip of {base.name} is not in Yarn's cache: run `yarn install`"
        )
    archive, folder = checkout.open_zip(path), os.fsencode(f"node_modules/{base.name}/")
    return lambda inner: blob_at(archive, folder + inner)


def _why_not_partial(package: PackageRef, made: Patch) -> str:
    problem = (
        f"a patch cannot carry {counted(made.refused, 'edit')} to {package.label}, so nothing was "
        "written: undo what is named above"
    )
    if not (carried := [package.relative(each.path) for each in made.carried]):
        return problem
    paths = ("./" * path.startswith("-") + path for path in carried[:_PATHS_IN_COMMAND])
    named = [*map(system.quote, [package.label, *paths])]
    command = " ".join(named + ["..."] * (len(carried) > _PATHS_IN_COMMAND))
    return f"{problem}, or name the paths that it can carry, as in `zipoverlay patch {command}`"


def _listed(text: str, paths: Iterable[str]) -> Notice:
    names = sorted(paths)
    if len(names) > _PATHS_LISTED:
        names[_PATHS_LISTED:] = [f"and {len(names) - _PATHS_LISTED:,} more"]
    return Notice(text, names)
