"""`diff`: how packages differ from their zips."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from zipoverlay import vfs
from zipoverlay.commands.project import open_workset
from zipoverlay.commands.selection import package_paths
from zipoverlay.commands.wording import Notice, counted
from zipoverlay.packages.edits import Edits, is_selected
from zipoverlay.packages.generated import generated
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.workset import NoBase, Workset
from zipoverlay.patching.diffs import FileDiff, file_diffs


def diff(
    overlay: str | None, spec: str | None, paths: Sequence[str]
) -> Iterator[FileDiff | Notice]:
    """Each changed file of one package or, without `spec`, of all. Read each before the next."""
    with open_workset(overlay) as (project, workset):
        unshown, built, matched = 0, 0, False
        selection: list[bytes] = []
        for edits in _everything(workset) if spec is None else [_named(workset, spec)]:
            if isinstance(edits, Notice):
                yield edits
                continue
            package = edits.package
            selection = package_paths(project, workset.tree, package, paths)
            prefix = f"{package.label}/" if spec is None else ""
            for change in edits.changes:
                if not is_selected(change.path, selection):
                    continue
                matched = True
                if change.path in edits.build_output and generated(edits, change, selection):
                    built += spec is not None
                    continue
                name = os.fsencode(prefix + package.relative(change.path))
                with suppress(FileNotFoundError):  # It has vanished since it was listed.
                    diffs = file_diffs(edits, change, name)
                    unshown += not diffs
                    yield from diffs
    if built:
        yield Notice(
            f"not shown: {counted(built, 'file')} that the package's build may have made; "
            "give one as a PATH to see it"
        )
    if unshown:
        yield Notice(
            f"not shown: {counted(unshown, 'change')} to empty folders, permissions or "
            "special files; see `zipoverlay status`"
        )
    if selection and not matched:
        names = ", ".join(map(package.relative, selection))
        yield Notice(f"{package.label} has no changes in {names}")


def _named(workset: Workset, spec: str) -> Edits | Notice:
    found = workset.find_any(spec)
    return found if isinstance(found, Edits) else _in_effect(workset, found)


def _everything(workset: Workset) -> Iterator[Edits | Notice]:
    stored = set(vfs.stored_archives(workset.tree))
    for package in sorted(workset.in_use, key=lambda each: each.label):
        if package.unplugged or package.archive in stored:
            with suppress(NoBase, FileNotFoundError):  # The cache lacks its zip.
                yield _in_effect(workset, package)


def _in_effect(workset: Workset, package: PackageRef) -> Edits | Notice:
    return workset.edits(package) or Notice(
        f"the changes to {package.label} no longer apply: see `zipoverlay status`"
    )
