"""The `fuse` back end: a view's mounts, and the threads that serve them."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse import mounting, table
from zipoverlay.fuse.filesystem import Filesystem
from zipoverlay.fuse.source_events import repeat_source_events
from zipoverlay.view import Deletions, Folder, MountTop, Node, Site, Text, View, hide_seal

# Importing watchdog would hold up the rest of a server's start. By then, Yarn is booting.
_WATCH_DELAY_SECONDS = 0.2


class _Served(NamedTuple):
    mount: table.Mount
    device: int
    top: Node
    deletions: Deletions | None


class _Tree(NamedTuple):
    """What one `node_modules` shows."""

    packages: dict[bytes, Folder]
    seal: bytes | None = None
    seal_content: bytes = b""


class FuseBackend(Filesystem):
    """Implements `view.Backend`."""

    def __init__(
        self,
        view: View,
        site: Site,
        source: str,
        *,
        allow_other: bool,
        guard: Callable[[dict[int, str]], None],
        on_change: Callable[[], None],
    ) -> None:
        """`guard` gets each connection's mount point by its descriptor, whenever one is added.

        `on_change` is called, on another thread, when a mount may have gone.
        """
        super().__init__(view, on_change)
        self._site, self._source = site, source
        self._allow_other = allow_other
        self._guard = guard
        self._served: dict[str, _Served] = {}
        self._stopped = threading.Event()
        system.clear_umask()  # The kernel applies each caller's own.

    def start(self) -> None:
        self._mount_all()
        # Only now: `guard` forks, which is not safe beside a thread that is importing.
        self._view.watch(_WATCH_DELAY_SECONDS)
        threading.Thread(target=self._follow_table, name="mount table", daemon=True).start()
        if self._site.in_place:
            arguments = self._site.folder, self._view.root.spec, self._stopped
            threading.Thread(target=repeat_source_events, args=arguments, daemon=True).start()

    def refresh(self) -> None:
        self._view.refresh()
        self._mount_all()
        self.notifier.flush()

    def sync(self) -> None:
        if self._unmounted():
            self._mount_all()

    def is_in_place(self) -> bool:
        return len(self._unmounted()) < len(self._served)

    def stop(self) -> None:
        self._stopped.set()
        while self._served:
            mounting.detach(self._served.popitem()[1].mount)

    def _mount_all(self) -> None:
        """Make the mounts those that the view describes."""
        trees = _trees(self._site.folder, self._view.root.spec) if self._site.in_place else {}
        wanted = trees if self._site.in_place else {self._site.folder: None}
        for path in self._unmounted() | (self._served.keys() - wanted.keys()):
            mounting.detach(self._served.pop(path).mount)
        new = wanted.keys() - self._served.keys()
        for path in sorted(new):
            self._served[path] = self._mount(path, wanted[path])
        for path, tree in trees.items():
            _, _, top, deletions = self._served[path]
            assert isinstance(top, MountTop) and deletions is not None
            self._view.run(top.show, tree.packages)
            deletions.forget()
        if new:
            self._guard({served.device: path for path, served in self._served.items()})

    def _mount(self, path: str, tree: _Tree | None) -> _Served:
        view = self._view
        top: Node = view.root
        os.makedirs(path, 0o777 & ~system.user_umask(), exist_ok=True)
        if tree is not None:
            if tree.seal is not None:
                hide_seal(os.path.join(path, os.fsdecode(tree.seal)), tree.seal_content)
            top = view.cover(path, os.open(path, os.O_RDONLY | os.O_DIRECTORY), tree.seal)
            view.run(top.show, tree.packages)
        read_only = view.tree.read_only
        fd = mounting.mount(path, self._source, read_only=read_only, allow_other=self._allow_other)
        mount = table.at(path)
        if mount is None:
            raise ZipOverlayError(f"{path} was moved or deleted during the mount: try again")
        deletions = None
        if self._site.is_project:
            deletions = Deletions(view, top, self._site.folder, partial(mounting.detach, mount))
        self.serve(fd, path, top, deletions)
        return _Served(mount, fd, top, deletions)

    def _unmounted(self) -> set[str]:
        listed, live = set(table.listed()), self.notifier.connections
        served = self._served.items()
        return {path for path, (mount, fd, _, _) in served if mount not in listed or fd not in live}

    def _follow_table(self) -> None:
        """A mount that is detached while in use keeps its connection, so that tells nothing."""
        for _ in table.changes():
            self._on_change()


def _trees(root: str, spec: Folder) -> dict[str, _Tree]:
    """By mount point: the outermost `node_modules` in each path."""
    by_top: defaultdict[bytes, _Tree] = defaultdict(lambda: _Tree({}))
    for path, item in spec.entries.items():
        above, _, inside = (b"/" + path).partition(b"/node_modules/")
        if isinstance(item, Folder):
            by_top[above].packages[inside] = item
        elif isinstance(item, Text):
            by_top[above] = by_top[above]._replace(seal=inside, seal_content=item.content)
    return {
        _mount_point(root + os.fsdecode(above)): tree
        for above, tree in by_top.items()
        if os.path.isdir(root + os.fsdecode(above))
    }


def _mount_point(workspace: str) -> str:
    """Asks nothing of the mount that may be there."""
    path = os.path.join(os.path.realpath(workspace), "node_modules")
    return path if table.at(path) else os.path.realpath(path)
