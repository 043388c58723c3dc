"""What a server puts in the project beside its view: `node_modules` folders, or virtual paths.

All of it is symlinks, which stock Yarn ignores or deletes without following them. So a crash leaves
nothing that breaks an install, and an install deletes no file of a package.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from zipoverlay import system
from zipoverlay.errors import warn
from zipoverlay.server import inner_view
from zipoverlay.server.link_set import LinkSet
from zipoverlay.server.virtual_links import virtual_links
from zipoverlay.yarn.manifest import Manifest
from zipoverlay.yarn.project import Project

if TYPE_CHECKING:
    from zipoverlay.layouts.entries import Folder
    from zipoverlay.server.node_modules import NodeModules
    from zipoverlay.yarn.locator import Locator


class ProjectLinks:
    """One server's links. With no `layout` the project stays on Plug'n'Play.

    `copied` says that the view is real files. Make this before the view is mounted.
    """

    def __init__(
        self, project: Project, layout: str | None, *, copied: bool, overlay: str | None = None
    ) -> None:
        self._virtual = _virtual_set(project)
        self._virtual_links: dict[str, dict[str, str]] = {}
        self._trees: NodeModules | None = None
        if layout is not None:
            from zipoverlay.server.node_modules import NodeModules

            self._trees = NodeModules(project, layout, overlay or str(project.overlay), copied)

    @property
    def locations(self) -> Mapping[Locator, str] | None:
        """The real folder of each instance in the trees. None under Plug'n'Play."""
        return self._trees.locations if self._trees else None

    def update(self, manifest: Manifest) -> None:
        """Raises, with nothing changed, if there is no such tree or its place is taken."""
        if self._trees is not None:
            self._trees.update(manifest)
        else:
            self._virtual_links = virtual_links(manifest)

    def add_to(self, view: Folder) -> Folder:
        return self._trees.add_to(view) if self._trees else view

    def place(self, *, installing: bool = False) -> None:
        """Make the links that are missing, once the view shows what `add_to` gives.

        `installing` says that the manifest has just been written, so Yarn may still be linking.
        """
        if self._trees is not None:
            self._trees.place(installing=installing)
        elif self._virtual_links or self._virtual.recorded:
            try:
                self._virtual.place("virtual", self._virtual_links)
            except OSError as error:
                self._virtual_links = {}
                warn(
                    f"warning: cannot create {error.filename} ({error.strerror}), "
                    "so native programs will not find the workspaces that have peers"
                )

    def remove(self) -> None:
        """After the unmount. Links that a server in another container still uses stay."""
        if self._trees is not None:
            self._trees.remove()
        else:
            self._virtual.clear()


def clear_leftovers(project: Project) -> None:
    """Remove the links of dead servers, those of version 0.1 too. No server may be running."""
    _virtual_set(project).clear()
    inner_view.move_back(project)
    if os.path.isdir(project.view.parent / ".node_modules-links") or system.is_link(
        project.root / "node_modules"
    ):
        from zipoverlay.server import node_modules

        node_modules.clear(project)


def _virtual_set(project: Project) -> LinkSet:
    return LinkSet(project, "virtual")
