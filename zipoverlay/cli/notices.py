"""What `mount`, `run` and `export` say about the overlay. They wait, so it looks at little."""

from __future__ import annotations

import os
from contextlib import suppress

from zipoverlay.cli import output
from zipoverlay.errors import ZipOverlayError
from zipoverlay.overlay.trash import SET_ASIDE
from zipoverlay.server.plan import Plan
from zipoverlay.vfs.catalog import is_archive_name


def warn_of_unapplied(plan: Plan) -> None:
    """One line on stderr if the overlay holds changes that have stopped applying."""
    # Whatever goes wrong here, the mount reports it in its own words, or is not affected.
    with suppress(OSError, ZipOverlayError):
        names = os.listdir(os.fsencode(plan.overlay))
        archives = sorted(filter(is_archive_name, names))
        if not archives and os.fsencode(SET_ASIDE) not in names:
            return
        if unapplied := _unapplied(plan, archives):
            first, others = unapplied[0], len(unapplied) - 1
            which = f"{first} and {output.counted(others, 'other zip')}" if others else first
            if plan.project is None:
                advice = f"they are kept in {output.near(plan.overlay)}"
            else:
                flag = output.overlay_flag(plan.overlay, plan.project.overlay)
                advice = f"see `zipoverlay status{flag}`"
            output.notice(f"warning: changes to {which} no longer apply: {advice}")


def _unapplied(plan: Plan, archives: list[bytes]) -> list[str]:
    from zipoverlay.packages import stored

    if plan.project is None:
        # The mount may cover the zips, and then they cannot be looked at.
        if plan.cache == plan.mountpoint:
            return []
        zips = {name: f"{plan.cache}/{os.fsdecode(name)}" for name in archives}
        unused = [name for name in archives if not os.path.exists(zips[name])]
    else:
        manifest = plan.project.read_manifest()
        zips = manifest.archives
        unlisted = [name for name in archives if name not in zips]
        unused = []
        if unlisted:
            from zipoverlay.packages.orphans import orphans

            unused = orphans(manifest, unlisted)

    folders = stored.set_aside(plan.overlay)
    for name in archives:
        folder = f"{plan.overlay}/{os.fsdecode(name)}"
        with suppress(OSError):
            if name in unused or (name in zips and stored.is_stale(folder, zips[name])):
                folders.append(folder)
    changed = (each for each in folders if os.path.isdir(each) and stored.holds_changes(each))
    return sorted(set(map(os.path.basename, changed)))
