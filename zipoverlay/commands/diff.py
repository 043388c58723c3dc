"""`diff`: how packages differ from their zips."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from zipoverlay import vfs
from zipoverlay.commands.project import open_project
from zipoverlay.commands.selection import is_selected, package_paths
from zipoverlay.commands.wording import Notice, counted
from zipoverlay.packages.edits import overlay_edits
from zipoverlay.packages.lookup import Packages
from zipoverlay.patching.diffs import FileDiff, file_diffs
from zipoverlay.patching.gitdiff import Piece, Role

__all__ = ["FileDiff", "Piece", "Role", "diff"]


def diff(
    overlay: str | None, spec: str | None, paths: Sequence[str]
) -> Iterator[FileDiff | Notice]:
    """Each changed file of one package or, without `spec`, of all. Read each before the next."""
    with open_project(overlay) as (project, tree):
        packages = Packages(tree)
        if spec is None:
            changed = packages.installed.keys() & vfs.stored_archives(tree)
            chosen = sorted(map(packages.installed.__getitem__, changed), key=lambda p: p.label)
            selection = []
        else:
            chosen = [packages.find(spec)]
            selection = package_paths(project, tree, chosen[0], paths)

        unshown, matched = 0, False
        for package in chosen:
            edits = overlay_edits(tree, package)
            if edits is None:
                yield Notice(
                    f"the changes to {package.label} no longer apply: see `zipoverlay status`"
                )
                continue
            prefix = f"{package.label}/" if spec is None else ""
            for change in edits.changes:
                if is_selected(change.path, selection):
                    name = os.fsencode(prefix + package.relative(change.path))
                    diffs = file_diffs(edits, change, name)
                    unshown, matched = unshown + (not diffs), True
                    yield from diffs
    if unshown:
        yield Notice(
            f"not shown: {counted(unshown, 'change')} to empty folders, permissions or "
            "special files; see `zipoverlay status`"
        )
    if selection and not matched:
        names = ", ".join(chosen[0].relative(path) for path in selection)
        yield Notice(f"{chosen[0].label} has no changes in {names}")
