"""What a recursive delete means. It arrives one entry at a time, and is never an edit.

There are four cases:

- It empties a package's folder. Its removals went to the overlay, and are now undone.
- It announces itself, by removing the first entry that a mount lists: the seal of a `node_modules`,
  or a generated file at the top of a project's view. The rest of that process's removals then
  succeed without reaching the overlay.
- It removes a generated entry inside a package in `node_modules`, which also announces it.
- It is the work of the Yarn that is laying the tree out, which is announced in every mount.

So a delete that stops halfway has deleted no package's files for anyone else, or only some edits.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from zipoverlay import vfs
from zipoverlay.view.generated import GeneratedFolder
from zipoverlay.view.mounted import CoveredFolder, MountTop, PackageTop, package_around
from zipoverlay.view.node import Node
from zipoverlay.view.packages import PackageFolder
from zipoverlay.view.view import View
from zipoverlay.yarn.project import linking_process

# A recursive delete has ended when it pauses for this long.
_PAUSE_SECONDS = 5

#: Something to do without the tree's lock, before the remover gets its answer.
Step = Callable[[], object]


class _Deletion:
    """One process's removals."""

    def __init__(self, tree: vfs.Tree, *, is_announced: bool) -> None:
        self.last_time = 0.0
        self.log = vfs.UndoLog(tree)
        self.is_announced = is_announced
        #: What it has removed only to its own knowledge, by folder.
        self.skipped: defaultdict[int, set[bytes]] = defaultdict(set)


class Deletions:
    """The recursive deletes in one mount of a project.

    `detach` is called once one has emptied the mount, which must then make way for its `rmdir`. No
    sooner will do, since git deletes by path and `rm` climbs out through `..`.
    """

    def __init__(self, view: View, top: Node, root: str, detach: Step) -> None:
        self._detach = detach
        self._root = root
        self._view = view
        self._top = top
        self._by_process: dict[int, _Deletion] = {}

    def forget(self) -> None:
        """An install has ended, and its process's next removal is an edit again."""
        self._by_process = {}

    def remove_all(self) -> None:
        """Do the work of a recursive delete of a mounted `node_modules`, as a `Step`."""
        assert isinstance(self._top, MountTop)
        self._top.remove_covered()
        self._detach()

    def remove(self, folder: Node, name: bytes, process: int, perform: Step) -> list[Step]:
        """An operation. `perform` really removes the entry."""
        deletion = self._deletion_of(process)
        if not isinstance(self._top, MountTop):
            return self._remove_from_view(deletion, folder, name, perform)
        if (package := package_around(folder, name)) is not None:
            return self._remove_from_package(deletion, package, folder, name, perform)
        shown = folder.shown.get(name) if isinstance(folder, CoveredFolder) else None
        # `git clean` deletes the zips first, and then finds no files to remove.
        if shown is not None and (deletion.is_announced or shown.is_empty()):
            shown.become_placeholder()
        perform()
        if folder is not self._top:
            return []
        is_seal = name == self._top.seal
        deletion.is_announced |= is_seal
        return [] if is_seal or folder.names() else [self._detach]

    def _remove_from_view(
        self, deletion: _Deletion, folder: Node, name: bytes, perform: Step
    ) -> list[Step]:
        if folder is self._top:
            deletion.is_announced = True
            deletion.skipped[folder.id].add(name)
            is_emptied = deletion.skipped[folder.id].issuperset(folder.listed_names())
            return [self._detach] if is_emptied else []
        if deletion.is_announced:
            return []
        path = b"%b/%b" % (folder.tree_path or b"", name)
        _note(deletion, folder, name)
        perform()
        if not self._view.is_package_folder(path):
            return []
        return [partial(deletion.log.undo, path.partition(b"/")[0])]

    def _remove_from_package(
        self, deletion: _Deletion, package: PackageTop, folder: Node, name: bytes, perform: Step
    ) -> list[Step]:
        layers: list[bytes] = []
        if isinstance(folder, GeneratedFolder) and name in folder.spec.entries:
            deletion.is_announced, layers = True, deletion.log.layers
        if not deletion.is_announced:
            _note(deletion, folder, name)
            perform()
        if folder is package:
            skipped = deletion.skipped[package.id]
            if deletion.is_announced:
                skipped.add(name)
            if package.is_empty() or skipped.issuperset(package.own_names()):
                layers.append((package.tree_path or b"").partition(b"/")[0])
                del deletion.skipped[package.id]
                package.become_placeholder()
        return [partial(deletion.log.undo, each) for each in deletion.log.layers if each in layers]

    def _deletion_of(self, process: int) -> _Deletion:
        now, deletion = time.monotonic(), self._by_process.get(process)
        if deletion is None or now - deletion.last_time > _PAUSE_SECONDS:
            recent = self._by_process.items()
            self._by_process = {p: d for p, d in recent if now - d.last_time <= _PAUSE_SECONDS}
            # Under Plug'n'Play `_root` is the mount itself, and a look into it would never return.
            is_yarn = isinstance(self._top, MountTop) and process == linking_process(self._root)
            deletion = self._by_process[process] = _Deletion(self._view.tree, is_announced=is_yarn)
        deletion.last_time = now
        return deletion


def _note(deletion: _Deletion, folder: Node, name: bytes) -> None:
    if isinstance(folder, PackageFolder) and (directory := folder.to_read()) is not None:
        deletion.log.note(directory, name)
