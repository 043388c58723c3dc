"""The one-line notices about edits that a user could otherwise overlook."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from zipoverlay.commands.wording import counted, near, overlay_flag, some_of
from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project

# `run` waits for this module, so what compares packages is imported only where it is needed.
if TYPE_CHECKING:
    from zipoverlay.history.store import History, State
    from zipoverlay.packages.workset import Workset


def unapplied_warning(
    overlay: str, project: Project | None, cache: str | None = None
) -> str | None:
    """One line for stderr if the overlay holds changes that have stopped applying.

    Without a project, `cache` is the folder of zips, or None if a mount covers it.
    """
    # Whatever goes wrong here, the mount reports it in its own words, or is not affected.
    with suppress(OSError, ZipOverlayError):
        if set(os.listdir(overlay)) <= {".gitignore"}:
            return None
        if unapplied := _unapplied(overlay, project, cache):
            first, others = unapplied[0], len(unapplied) - 1
            which = f"{first} and {counted(others, 'other zip')}" if others else first
            if project is None:
                advice = f"they are kept in {near(overlay)}"
            else:
                flag = overlay_flag(overlay, project.overlay)
                advice = (
                    f"see `zipoverlay status{flag}`, and carry them over with "
                    f"`zipoverlay reapply{flag}`"
                )
            return f"warning: changes to {which} no longer apply: {advice}"
    return None


def edit_notices(history: History, workset: Workset) -> list[str]:
    """The lines that an install and an export show. `history` must be up to date."""
    current = [state for state in history.states if state.fate == "current"]
    lines = []
    if edited := sorted({state.name for state in current if state.applies}):
        lines.append(f"this checkout has edits to {some_of(edited)}: see `zipoverlay status`")
    if unapplied := _labels(s for s in current if not s.applies and _is_installed(workset, s)):
        lines.append(
            f"the edits to {unapplied} no longer apply: `zipoverlay reapply` carries them over"
        )
    return [*lines, *dropped_notices(history, workset)]


def dropped_notices(history: History, workset: Workset) -> list[str]:
    """Says once that edits have gone, and once more if their package comes back later."""
    from zipoverlay.history.restoring import awaits_reapply, candidates, is_own, would_change

    gone: list[State] = []
    upgraded: list[State] = []
    for state in (each for each in history.states if each.fate in ("lost", "gc")):
        packages = candidates(history, workset, state)
        situation = "installed" if any(is_own(state, each) for each in packages) else "absent"
        if state.announced in (situation, "installed"):
            continue
        state.announced = situation
        with suppress(ZipOverlayError, OSError):
            if packages and not would_change(history, state, workset.require_edits(packages[0])):
                state.fate = "superseded"
                continue
        (upgraded if packages and awaits_reapply(state, packages) else gone).append(state)
    lines = []
    if upgraded:
        lines.append(
            f"the edits to {_labels(upgraded)} no longer apply: `zipoverlay reapply` or "
            "`zipoverlay restore` carries them over"
        )
    if gone:
        lines.append(
            f"the edits to {_labels(gone)} are gone: `zipoverlay restore` brings them back"
        )
    return lines


def _labels(states: Iterable[State]) -> str:
    return some_of(sorted({state.label for state in states}))


def _is_installed(workset: Workset, state: State) -> bool:
    return any(each.name == state.name for each in workset.in_use)


def has_edits(overlay: str) -> bool:
    """Whether any package has changes, whether or not they apply."""
    from zipoverlay import vfs

    with suppress(OSError):
        archives = filter(vfs.is_archive_name, os.listdir(os.fsencode(overlay)))
        return any(vfs.holds_changes(f"{overlay}/{os.fsdecode(name)}") for name in archives)
    return False


def _unapplied(overlay: str, project: Project | None, cache: str | None) -> list[str]:
    from zipoverlay import vfs

    archives = sorted(filter(vfs.is_archive_name, os.listdir(os.fsencode(overlay))))
    if project is None:
        if cache is None:
            return []
        zips = {name: f"{cache}/{os.fsdecode(name)}" for name in archives}
        unused = [name for name in archives if not os.path.exists(zips[name])]
    else:
        manifest = project.read_manifest()
        zips = manifest.archives
        unlisted = [name for name in archives if name not in zips]
        unused = []
        if unlisted:
            from zipoverlay.packages.orphans import orphans

            unused = orphans(manifest, unlisted)

    folders = vfs.set_aside_folders(overlay)
    for name in archives:
        folder = f"{overlay}/{os.fsdecode(name)}"
        with suppress(OSError):
            if name in unused or (name in zips and vfs.looks_stale(folder, zips[name])):
                folders.append(folder)
    changed = [each for each in folders if os.path.isdir(each) and vfs.holds_changes(each)]
    if changed and project is not None:
        changed = _not_carried(manifest, overlay, changed)
    return sorted(set(map(os.path.basename, changed)))


def _not_carried(manifest: Manifest, overlay: str, folders: list[str]) -> list[str]:
    """Only a package that `reapply` or `patch` has left notes on is read."""
    from zipoverlay.commands.project import open_tree
    from zipoverlay.packages.unapplied import Ledger
    from zipoverlay.packages.workset import Stored, Workset

    with open_tree(manifest, overlay, read_only=True) as tree, Workset(tree) as workset:

        def is_pending(folder: str) -> bool:
            package = workset.packages.of_archive(os.fsencode(os.path.basename(folder)), folder)
            ledger = Ledger(workset, package.name)
            with suppress(ZipOverlayError, OSError):
                if not ledger.is_blank:
                    return bool(ledger.pending(workset.unapplied_edits(Stored(package, folder))))
            return True

        return list(filter(is_pending, folders))
