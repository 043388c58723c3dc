"""`patch`: a package's changes as a Yarn patch."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from zipoverlay.archive import Archive, Pool
from zipoverlay.commands.project import Progress, no_progress, open_project
from zipoverlay.commands.selection import is_selected, package_paths
from zipoverlay.commands.wording import Notice, counted, near, overlay_flag, quoted
from zipoverlay.errors import ZipOverlayError
from zipoverlay.git.repository import is_ignored
from zipoverlay.packages.edits import overlay_edits
from zipoverlay.packages.lookup import PackageRef, Packages
from zipoverlay.patching import patchrefs
from zipoverlay.patching.dependents import record_patch
from zipoverlay.patching.patches import Patch, make_patch, replace_file
from zipoverlay.patching.patchfile import patched_paths
from zipoverlay.yarn.locator import Locator
from zipoverlay.yarn.lockfile import zip_prefix


def patch(
    overlay: str | None,
    spec: str,
    paths: Sequence[str],
    *,
    save: bool,
    progress: Progress = no_progress,
) -> Iterator[Path | Notice]:
    """Yields the patch file once it is written, and what to tell the user."""
    with open_project(overlay) as (project, tree), closing(Pool()) as descriptors:
        packages = Packages(tree)
        package, graph = packages.find(spec), packages.graph
        if package.locator is None or graph is None:
            raise ZipOverlayError(
                f"the project does not use {package.label}: name a package that is installed"
            )
        base = patchrefs.without_builtin(package.locator)
        target = patchrefs.patch_path(project.root, graph, base)
        selection = package_paths(project, tree, package, paths)
        edits = overlay_edits(tree, package)
        if edits is None:
            raise ZipOverlayError(
                f"the changes to {package.label} no longer apply: see `zipoverlay status`"
            )
        for given, path in zip(paths, selection, strict=True):
            if not any(is_selected(change.path, [path]) for change in edits.changes):
                raise ZipOverlayError(
                    f"{package.label} has no changes in {given}: see `zipoverlay status`"
                )
        chosen = [change for change in edits.changes if is_selected(change.path, selection)]
        published = None
        if base != package.locator:
            cache = os.path.dirname(tree.catalog.locate(package.archive) or "")
            published = Archive(_published_zip(cache, base), descriptors)
        made = make_patch(edits, base, published, progress(chosen, "Comparing"), caches=selection)

    for reason, names in made.left_out.items():
        yield Notice(f"left out ({reason}):", names)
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
    before = target.read_bytes() if target.is_file() else None
    if before != made.text:
        replace_file(target, made.text)
    for file in files:
        replace_file(file.path, file.encode())

    yield target
    yield from _describe(made, before)
    if files:
        yield Notice(f"recorded it in {', '.join(near(file.path) for file in files)}")
    if recorded:
        yield from _advise(package, target, made, overlay_flag(tree.overlay, project.overlay))
    else:
        yield Notice(
            "to have Yarn apply it, run this again with --save, which records it in package.json"
        )


def _published_zip(cache: str, base: Locator) -> str:
    """Yarn keeps the zip that its built-in patch starts from, beside the result."""
    for name in sorted(os.listdir(cache)):
        if name.endswith(".zip") and zip_prefix(os.fsencode(name)) == os.fsencode(base.slug):
            return os.path.join(cache, name)
    raise ZipOverlayError(
        f"the unpatched zip of {base.name} is not in Yarn's cache: run `yarn install`"
    )


def _describe(made: Patch, earlier: bytes | None) -> Iterator[Notice]:
    verb = "wrote" if earlier is None else "kept" if earlier == made.text else "rewrote"
    yield Notice(f"{verb} the patch, which changes {counted(len(made.sections), 'file')}")
    if dropped := patched_paths(earlier or b"") - made.sections.keys():
        yield Notice("no longer in it:", sorted(map(os.fsdecode, dropped)))
    if made.ignored_fields:
        yield Notice(
            f"Yarn ignores a patch's changes to {' and '.join(made.ignored_fields)} in the "
            "package's package.json; add dependencies with `packageExtensions` in .yarnrc.yml"
        )


def _advise(package: PackageRef, target: Path, made: Patch, flag: str) -> Iterator[Notice]:
    if is_ignored(target):
        yield Notice(
            f"git ignores {near(target)}, and a clone cannot install without it: "
            f"run `git add -f {quoted(target)}`"
        )
    yield Notice("next, run `yarn install`, then commit the patch, package.json and yarn.lock")
    yield Notice(
        f"{package.name} then comes from a new zip with the patch in it, and the overlay's changes "
        f"stop applying{', also those left out' if made.left_out else ''}"
    )
    archive = shlex.quote(os.fsdecode(package.archive))
    yield Notice(
        f"they stay on disk until `gc` trashes them, or you run `zipoverlay reset {archive}{flag}`"
    )
