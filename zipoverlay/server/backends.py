"""Making a plan's back end. Only this module and `choice` know which ones there are."""

import os
from collections.abc import Callable

from zipoverlay.copy import projects
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server.guardian import Guardian
from zipoverlay.server.plan import MountPlan
from zipoverlay.view import Backend, View


def create(
    plan: MountPlan, view: View, source: str, guardian: Guardian, on_change: Callable[[], None]
) -> Backend:
    site = plan.site
    left = None if site.in_place else projects.view_store(site.folder)
    if plan.backend.name == "copy":
        from zipoverlay.copy.backend import CopyBackend

        # A mount would hide the files of a folder, where a copy would mix with them.
        if not (site.is_project or left) and os.listdir(site.folder):
            raise ZipOverlayError(
                f"{site.folder} is not empty, as a copy needs it: name another MOUNTPOINT"
            )
        guardian.guard({})
        return CopyBackend(view, site, on_change)

    from zipoverlay.fuse.backend import FuseBackend

    if left is not None:
        from zipoverlay.copy import passes

        passes.sync_to_overlay(left)  # The mount is about to hide it.
    allow_other = plan.options.allow_other
    return FuseBackend(
        view, site, source, allow_other=allow_other, guard=guardian.guard, on_change=on_change
    )
