"""What `mount`, `run` and `export` say about the overlay. It runs before every mount, so it
reads no package."""

from __future__ import annotations

import os
from contextlib import suppress

from zipoverlay.commands.wording import counted, near, overlay_flag
from zipoverlay.errors import ZipOverlayError
from zipoverlay.overlay.trash import SET_ASIDE
from zipoverlay.vfs.catalog import is_archive_name
from zipoverlay.yarn.project import Project


def unapplied_warning(
    overlay: str, project: Project | None, cache: str | None = None
) -> str | None:
    """One line for stderr if the overlay holds changes that have stopped applying.

    Without a project, `cache` is the folder of zips, or None if a mount covers it.
    """
    # Whatever goes wrong here, the mount reports it in its own words, or is not affected.
    with suppress(OSError, ZipOverlayError):
        names = os.listdir(os.fsencode(overlay))
        archives = sorted(filter(is_archive_name, names))
        if not archives and os.fsencode(SET_ASIDE) not in names:
            return None
        if unapplied := _unapplied(overlay, project, cache, archives):
            first, others = unapplied[0], len(unapplied) - 1
            which = f"{first} and {counted(others, 'other zip')}" if others else first
            if project is None:
                advice = f"they are kept in {near(overlay)}"
            else:
                flag = overlay_flag(overlay, project.overlay)
                advice = f"see `zipoverlay status{flag}`"
            return f"warning: changes to {which} no longer apply: {advice}"
    return None


def _unapplied(
    overlay: str, project: Project | None, cache: str | None, archives: list[bytes]
) -> list[str]:
    from zipoverlay.packages import stored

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

    folders = stored.set_aside(overlay)
    for name in archives:
        folder = f"{overlay}/{os.fsdecode(name)}"
        with suppress(OSError):
            if name in unused or (name in zips and stored.is_stale(folder, zips[name])):
                folders.append(folder)
    changed = (each for each in folders if os.path.isdir(each) and stored.holds_changes(each))
    return sorted(set(map(os.path.basename, changed)))
