"""What stands in an export where its sources have a symlink."""

import errno
import os
from pathlib import Path

from zipoverlay.commands.exporting.private import Private
from zipoverlay.errors import ZipOverlayError
from zipoverlay.layouts.entries import Folder
from zipoverlay.vfs import paths
from zipoverlay.view.reader import Node, Reader, Special, Symlink, on_disk
from zipoverlay.yarn.graph import Graph
from zipoverlay.yarn.manifest import tree_path
from zipoverlay.yarn.project import Project

_DANGLING = "leads nowhere"
_OUTSIDE = "leads out of the project and its packages"
_EXCLUDED = "is never exported"
_REASONS = {errno.ELOOP: "leads round in a circle", errno.EACCES: _OUTSIDE}
_MAX_LINKS = 40


class _Unfollowed(Exception):
    """Its argument says why."""


class Links:
    """Follows links without passing through the view, so a mount makes no difference."""

    def __init__(
        self, project: Project, reader: Reader, private: Private, graph: Graph, node_modules: Folder
    ) -> None:
        self._reader = reader
        self._private = private
        self._view = str(project.view)
        self._node_modules = node_modules
        self._own = Path(graph.top_level.location)
        #: The folders that a link may lead into, and whether each is the user's own.
        self._roots = {project.root: True} | {
            Path(os.path.realpath(package.location)): package.link_type != "HARD"
            for package in graph.packages.values()
            if package.archive is None
        }
        self._depth = 0

    def follow(self, link: Symlink) -> Node:
        try:
            return self._target(link)
        except _Unfollowed as refusal:
            reason = refusal.args[0]
        except OSError as error:
            if isinstance(error, ZipOverlayError):
                raise
            reason = _REASONS.get(error.errno or 0, _DANGLING)
        return Special(f"a link to {os.fsdecode(link.target)}, which {reason}")

    def _target(self, link: Symlink) -> Node:
        if link.backing is not None and not link.target.startswith(b"/"):
            return self._in_tree(link.backing)
        path = os.path.join(os.path.dirname(link.disk or b""), link.target)
        if inside := self._inward(path):
            return self._in_tree(inside)
        spelt = Path(os.fsdecode(os.path.normpath(path)))
        for folder in (self._own, *self._own.parents):
            if folder in self._roots and spelt.is_relative_to(folder / "node_modules"):
                return self._exported(spelt.relative_to(folder / "node_modules").parts)
        return self._on_disk(Path(os.fsdecode(os.path.realpath(path, strict=True))))

    def _inward(self, path: bytes) -> bytes | None:
        return tree_path(os.fsdecode(os.path.normpath(path)), self._view)

    def _in_tree(self, path: bytes) -> Node:
        def operation() -> Node:
            directory, name = paths.resolve(tree, path, follow=True, inward=self._inward)
            if directory is tree.top:
                raise _Unfollowed(_OUTSIDE)
            if name and not directory.has(name):
                raise _Unfollowed(_DANGLING)
            return self._reader.at(directory, name)

        tree = self._reader.tree
        return tree.run(operation)

    def _exported(self, steps: tuple[str, ...]) -> Node:
        """The export's own `node_modules` answers, whatever the project has in that place."""
        if not steps:
            raise _Unfollowed(_EXCLUDED)
        if self._depth >= _MAX_LINKS:
            raise _Unfollowed(_REASONS[errno.ELOOP])
        self._depth += 1
        try:
            node: Node | None = self._node_modules
            for step in steps:
                listing = self._reader.children(node) if isinstance(node, Folder) else {}
                if isinstance(node := listing.get(os.fsencode(step)), Symlink):
                    node = self._target(node)
        finally:
            self._depth -= 1
        if node is None:
            raise _Unfollowed(_DANGLING)
        return node

    def _on_disk(self, real: Path) -> Node:
        way = [real, *real.parents]
        root = next((folder for folder in way if folder in self._roots), None)
        if root is None:
            raise _Unfollowed(_OUTSIDE)
        precious = self._roots[root]
        if precious and any(map(self._private.is_barred, map(bytes, way[: way.index(root)]))):
            raise _Unfollowed(_EXCLUDED)
        return on_disk(bytes(real), precious=precious)
