"""Replacing each symlink in an export by its target."""

import errno
import os
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError, os_error
from zipoverlay.export.exclusions import Exclusions
from zipoverlay.export.selection import Scope
from zipoverlay.view import Entry, Node, View
from zipoverlay.yarn.manifest import tree_path

# Why a link is not followed, by errno. Any other error means that it dangles.
_REASONS = {
    errno.ELOOP: "leads round in a circle",
    errno.EACCES: "leads out of the project and its packages",
    errno.EPERM: "is never exported",
}
_MAX_LINKS = 40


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

    def follow(self, path: bytes, link: Node, around: tuple[Node, ...]) -> Entry | None:
        try:
            target = self._target(link)
            if not (target.is_folder and any(_holds(target.node, each) for each in around)):
                return target
            what = "a folder that holds it"
        except ZipOverlayError:
            raise
        except OSError as error:
            reason = _REASONS.get(error.errno or 0, "leads nowhere")
            what = f"{os.fsdecode(link.link_text())}, which {reason}"
        self._left_out.append((os.fsdecode(path), f"a link to {what}"))
        return None

    def _target(self, link: Node, depth: int = 0) -> Entry:
        """`depth` is the number of links on the way to this one."""
        text = link.link_text()
        if link.tree_path is not None and not text.startswith(b"/"):
            return self._in_tree(link.tree_path)
        path = os.path.join(os.path.dirname(link.real_path or b""), text)
        if inside := self._tree_path(path):
            return self._in_tree(inside)
        spelt = Path(os.fsdecode(os.path.normpath(path)))
        for folder in (self._own, *self._own.parents):
            if folder in self._roots and spelt.is_relative_to(folder / "node_modules"):
                return self._exported(spelt.relative_to(folder / "node_modules").parts, depth)
        return self._on_disk(Path(os.fsdecode(os.path.realpath(path, strict=True))))

    def _tree_path(self, path: bytes) -> bytes | None:
        return tree_path(
            system.with_slashes(os.fsdecode(os.path.normpath(path))), self._view_folder
        )

    def _in_tree(self, path: bytes) -> Entry:
        found = self._view.resolve(path, self._tree_path)
        if found is None:
            raise os_error(errno.ENOENT)
        return found

    def _exported(self, steps: tuple[str, ...], depth: int) -> Entry:
        """The export's own `node_modules` answers, whatever the project has in that place."""
        if not steps or depth >= _MAX_LINKS:
            raise os_error(errno.ELOOP if steps else errno.EPERM)
        entry = self._node_modules
        for step in map(os.fsencode, steps):
            if not (entry.is_folder and (child := self._view.children(entry.node).get(step))):
                raise os_error(errno.ENOENT)
            entry = self._target(child.node, depth + 1) if child.is_link else child
        return entry

    def _on_disk(self, real: Path) -> Entry:
        way = [real, *real.parents]
        root = next((folder for folder in way if folder in self._roots), None)
        if root is None:
            raise os_error(errno.EACCES)
        is_user_source, below = self._roots[root], map(system.encode_path, way[: way.index(root)])
        if is_user_source and any(map(self._exclusions.is_excluded, below)):
            raise os_error(errno.EPERM)
        return self._view.real(system.encode_path(real), is_user_source=is_user_source)


def _holds(outer: Node, inner: Node) -> bool:
    for above, below in ((outer.tree_path, inner.tree_path), (outer.real_path, inner.real_path)):
        if above is not None:
            return ((below or b"") + b"/").startswith(above + b"/")
    return outer is inner or (outer.spec is not None and outer.spec is inner.spec)
