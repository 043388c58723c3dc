"""Replacing each symlink in an export by its target."""

import errno
import os
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.export.exclusions import Exclusions
from zipoverlay.export.selection import Scope
from zipoverlay.view import Entry, Node, View
from zipoverlay.yarn.manifest import tree_path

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
        self,
        scope: Scope,
        view: View,
        exclusions: Exclusions,
        node_modules: Node,
        left_out: list[tuple[str, str]],
    ) -> None:
        """Each link that cannot be followed is added to `left_out`, with the reason."""
        self._left_out = left_out
        self._view = view
        self._exclusions = exclusions
        self._view_folder = system.with_slashes(scope.project.view)
        self._node_modules = Entry(node_modules, view.run(node_modules.attributes))
        self._own = Path(scope.part.top_level.location)
        #: The folders that a link may lead into, and whether each is the user's own.
        self._roots = {scope.project.root: True} | {
            Path(os.path.realpath(package.location)): package.link_type != "HARD"
            for package in scope.part.packages.values()
            if package.archive is None
        }
        self._depth = 0

    def follow(self, path: bytes, link: Node, around: tuple[Node, ...]) -> Entry | None:
        reason = None
        try:
            target = self._target(link)
            if not (target.is_folder and any(_holds(target.node, each) for each in around)):
                return target
        except _Unfollowed as refusal:
            reason = refusal.args[0]
        except OSError as error:
            if isinstance(error, ZipOverlayError):
                raise
            reason = _REASONS.get(error.errno or 0, _DANGLING)
        what = (
            f"{os.fsdecode(link.link_text())}, which {reason}"
            if reason
            else "a folder that holds it"
        )
        self._left_out.append((os.fsdecode(path), f"a link to {what}"))
        return None

    def _target(self, link: Node) -> Entry:
        text = link.link_text()
        if link.tree_path is not None and not text.startswith(b"/"):
            return self._in_tree(link.tree_path)
        path = os.path.join(os.path.dirname(link.real_path or b""), text)
        if inside := self._inward(path):
            return self._in_tree(inside)
        spelt = Path(os.fsdecode(os.path.normpath(path)))
        for folder in (self._own, *self._own.parents):
            if folder in self._roots and spelt.is_relative_to(folder / "node_modules"):
                return self._exported(spelt.relative_to(folder / "node_modules").parts)
        return self._on_disk(Path(os.fsdecode(os.path.realpath(path, strict=True))))

    def _inward(self, path: bytes) -> bytes | None:
        return tree_path(
            system.with_slashes(os.fsdecode(os.path.normpath(path))), self._view_folder
        )

    def _in_tree(self, path: bytes) -> Entry:
        found = self._view.resolve(path, self._inward)
        if found is None:
            raise _Unfollowed(_DANGLING)
        return found

    def _exported(self, steps: tuple[str, ...]) -> Entry:
        """The export's own `node_modules` answers, whatever the project has in that place."""
        if not steps:
            raise _Unfollowed(_EXCLUDED)
        if self._depth >= _MAX_LINKS:
            raise _Unfollowed(_REASONS[errno.ELOOP])
        self._depth += 1
        try:
            entry: Entry | None = self._node_modules
            for step in steps:
                listing = self._view.children(entry.node) if entry and entry.is_folder else {}
                if (entry := listing.get(os.fsencode(step))) and entry.is_link:
                    entry = self._target(entry.node)
        finally:
            self._depth -= 1
        if entry is None:
            raise _Unfollowed(_DANGLING)
        return entry

    def _on_disk(self, real: Path) -> Entry:
        way = [real, *real.parents]
        root = next((folder for folder in way if folder in self._roots), None)
        if root is None:
            raise _Unfollowed(_OUTSIDE)
        is_user_source = self._roots[root]
        if is_user_source and any(
            map(self._exclusions.is_excluded, map(system.encode_path, way[: way.index(root)]))
        ):
            raise _Unfollowed(_EXCLUDED)
        return self._view.real(system.encode_path(real), is_user_source=is_user_source)


def _holds(outer: Node, inner: Node) -> bool:
    for above, below in ((outer.tree_path, inner.tree_path), (outer.real_path, inner.real_path)):
        if above is not None:
            return ((below or b"") + b"/").startswith(above + b"/")
    return outer is inner or (outer.spec is not None and outer.spec is inner.spec)
