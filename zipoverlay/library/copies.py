"""What every reader of a project's overlay does first: take in the changes that a copy holds."""

import os
from collections.abc import Iterator

from zipoverlay.yarn.project import Project

# Spelt out, because importing `copy` is slow.
_STATE = os.path.join(".zipoverlay", "state.json")
_UNPACKED = os.path.join("node_modules", ".zipoverlay-unpacked")


def take_in(project: Project, overlay: str, *, promptly: bool = False) -> None:
    """A copy's changes go to the overlay that it shows. Those of version 0.1 go to `overlay`.

    With `promptly`, a copy that another process keeps locked is left out, with a warning.
    """
    take_in_unpacked(project, overlay, clear=False)
    take_in_copy(str(project.view), promptly=promptly)


def take_in_copy(view: str, *, promptly: bool = False) -> None:
    if is_copy(view):
        from zipoverlay import copy

        (copy.take_in_promptly if promptly else copy.take_in)(view)


def is_copy(view: str) -> bool:
    """Never looks into a mount, whose server may not answer."""
    from zipoverlay.fuse import table

    return table.at(view) is None and os.path.isfile(os.path.join(view, _STATE))


def take_in_unpacked(project: Project, overlay: str, *, clear: bool) -> None:
    """Take in what was written to the `node_modules` that version 0.1 unpacked.

    With `clear`, its packages are then deleted.
    """
    # A link there is a mount's.
    if os.path.islink(project.root / "node_modules") or not os.path.isdir(project.root / _UNPACKED):
        return
    from zipoverlay.copy import SET_ASIDE_SUFFIX, unpacked
    from zipoverlay.layouts.places import workspace_paths
    from zipoverlay.view.sources import Source
    from zipoverlay.yarn.graph import read_graph

    manifest, aside = project.read_manifest(), f"{project.view}{SET_ASIDE_SUFFIX}"

    def candidates(name: str) -> Iterator[tuple[Source, bytes]]:
        for archive, steps in manifest.homes.items():
            if (home := b"/".join(steps)) == b"node_modules/" + os.fsencode(name):
                yield Source(os.fsdecode(archive), manifest.archives[archive]), home

    # The root's last, since it tells that there is still something to do.
    for workspace in reversed(workspace_paths(read_graph(manifest))):
        folder = os.path.normpath(project.root / workspace / "node_modules")
        unpacked.take_in_unpacked(folder, aside, os.path.abspath(overlay), candidates, clear=clear)
