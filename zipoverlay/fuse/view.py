"""The view's filesystem, put together."""

from collections.abc import Callable, Collection

from zipoverlay.fuse import protocol
from zipoverlay.fuse.changing import Changing
from zipoverlay.fuse.mirror import Mirrors
from zipoverlay.fuse.mirror_changing import MirrorChanging
from zipoverlay.fuse.nodes import Nodes
from zipoverlay.fuse.notifier import Notifier
from zipoverlay.fuse.reading import Reading
from zipoverlay.fuse.session import Session
from zipoverlay.layouts.entries import Folder
from zipoverlay.vfs import rescan
from zipoverlay.vfs.tree import Tree

# Never ATOMIC_O_TRUNC, which travels in the OPEN that is not sent, nor the writeback cache, under
# which the kernel ignores the sizes and times that other processes' changes bring.
_FLAGS = (
    protocol.ASYNC_READ
    | protocol.DO_READDIRPLUS
    | protocol.PARALLEL_DIROPS
    | protocol.CACHE_SYMLINKS
)
_FLUSH_SECONDS = 5
_LOCK_TIMEOUT_SECONDS = 0.25


class View:
    def __init__(
        self, fd: int, tree: Tree, describe: Callable[[], Folder], own_mounts: Collection[str] = ()
    ) -> None:
        self._tree = tree
        # A lock's holder may be stopped, or be waiting for a page of this very mount.
        tree.limit_waits(_LOCK_TIMEOUT_SECONDS)
        self._notifier = Notifier(fd)
        self._nodes = tree.observer = Nodes(tree, self._notifier, describe, Mirrors(own_mounts))
        handlers = Reading(tree, self._nodes).handlers()
        changing = Changing(tree, self._nodes, self._notifier).handlers()
        handlers |= MirrorChanging(self._nodes).in_front_of(changing)
        self.session = Session(fd, handlers, tree.attempt, _FLAGS)

    def catch_up(self) -> None:
        """Returns once the kernel shows what other processes have committed."""
        self._tree.attempt(self._tree.catch_up)
        self._notifier.flush(_FLUSH_SECONDS)

    def refresh(self) -> None:
        """Returns once the kernel shows the present made-up folders and zips."""

        def refresh() -> None:
            for layer in list(self._tree.layers.values()):
                rescan.check_archive(self._tree, layer)
            self._nodes.refresh()

        self._tree.attempt(refresh)
        self._notifier.flush(_FLUSH_SECONDS)
