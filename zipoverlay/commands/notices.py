"""The one-line notices about edits that a user could otherwise overlook."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from zipoverlay import vfs
from zipoverlay.commands.wording import counted, near, overlay_flag, some_of
from zipoverlay.errors import ZipOverlayError, warn
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.yarn.project import Project

# `run` waits for this module, so what compares packages is imported only where it is needed.
if TYPE_CHECKING:
    from zipoverlay.history.store import History, State
    from zipoverlay.packages.workset import Workset
    from zipoverlay.server.plan import MountPlan


def warn_of_unapplied(plan: MountPlan) -> None:
    """One line if the overlay holds changes that have stopped applying."""
    overlay, project = plan.overlay, plan.project
    # Whatever goes wrong here, the mount reports it in its own words, or is not affected.
    with suppress(OSError, ZipOverlayError):
        covers_zips = plan.cache == plan.mountpoint
        if covers_zips or set(os.listdir(overlay)) <= {".gitignore"}:
            return
        if unapplied := _unapplied(overlay, project, plan.cache or ""):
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
            warn(f"warning: changes to {which} no longer apply: {advice}")


def edit_notices(history: History, workset: Workset) -> list[str]:
    """The lines that an install and an export show. `history` must be up to date."""
    current = [state for state in history.states if state.fate == "current"]
    lines = []
    if edited := sorted({state.name for state in current if state.applies}):
        lines.append(f"this checkout has edits to {some_of(edited)}: see `zipoverlay status`")
    unapplied = (s for s in current if not s.applies and workset.versions(s.name))
    lines += _about(unapplied, "no longer apply: `zipoverlay reapply` carries them over")
    return [*lines, *dropped_notices(history, workset)]


def dropped_notices(history: History, workset: Workset) -> list[str]:
    """Reports lost edits once, and once more if their package is installed again later."""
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
            if packages and not would_change(history, state, workset.edits(packages[0])):
                state.fate = "superseded"
                continue
        (upgraded if packages and awaits_reapply(state, packages) else gone).append(state)
    remedy = "`zipoverlay reapply` or `zipoverlay restore` carries them over"
    return [
        *_about(upgraded, f"no longer apply: {remedy}"),
        *_about(gone, "are gone: `zipoverlay restore` brings them back"),
    ]


def _about(states: Iterable[State], text: str) -> list[str]:
    """One line about the edits in `states`, if there are any."""
    labels = some_of(sorted({state.label for state in states}))
    return [f"the edits to {labels} {text}"] if labels else []


def warn_if_edited(overlay: str, reason: str) -> None:
    """For a command that runs on the bare zips. Changes that no longer apply count too."""
    with suppress(OSError):
        if any(layer.holds_changes() for layer in _layers(overlay).values()):
            warn(f"{reason}, so this runs WITHOUT the edits in {near(overlay)}")


def _unapplied(overlay: str, project: Project | None, cache: str) -> list[str]:
    """As `status` finds them, but only a layer whose zip has gone or changed is read."""
    if project is not None:
        catalog: vfs.Catalog = ProjectCatalog(manifest := project.read_manifest())
        zips = manifest.archives
    else:
        catalog = vfs.FolderCatalog(cache)
        zips = {name: f"{cache}/{os.fsdecode(name)}" for name in catalog.names()}
    suspects = [
        name
        for name, layer in _layers(overlay).items()
        if name not in zips or layer.looks_stale(zips[name])
    ]
    if not (suspects or vfs.set_aside_folders(overlay)):
        return []
    from zipoverlay.packages.changes import survey
    from zipoverlay.packages.workset import read_workset

    # In a project, a missing zip comes back with the next install.
    harmless = None, "unreadable", "missing" if project else None
    with read_workset(catalog, overlay) as workset:
        found = survey(workset, workset.layers(suspects)).values()
    return sorted({each.archive for each in found if each.reason not in harmless})


def _layers(overlay: str) -> dict[bytes, vfs.StoredLayer]:
    names = filter(vfs.is_archive_name, os.listdir(os.fsencode(overlay)))
    return {name: vfs.StoredLayer(f"{overlay}/{os.fsdecode(name)}") for name in names}
