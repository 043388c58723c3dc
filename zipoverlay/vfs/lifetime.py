"""A library user's tree and its watcher, kept right across `fork`."""

import threading
import weakref

from zipoverlay.system import around_fork
from zipoverlay.vfs.catalog import Catalog
from zipoverlay.vfs.tree import Tree
from zipoverlay.vfs.watcher import Watcher


class LiveTree(Tree):
    """A tree that follows outside changes by itself, also in a forked child."""

    def __init__(self, catalog: Catalog, overlay: str, *, read_only: bool) -> None:
        super().__init__(catalog, overlay, read_only=read_only)
        # Only servers are told before a file is deleted, so a library's files stay open.
        self.inodes.pin_all = True
        self._watcher = Watcher(self)
        with _registry_lock:
            _live.add(self)

    def close(self, *, wait: bool = True) -> None:
        self._watcher.stop(wait=wait)
        super().close()

    def after_fork(self) -> None:
        """Stop sharing locks and connections with the parent. The fork was made under `lock`."""
        self.lock = threading.RLock()
        if not self.closed:
            self.store.forget()
            self.journal.lock()
            self.servers.disconnect()
            self.zips.after_fork()
            self._watcher = Watcher(self)


_live: weakref.WeakSet[LiveTree] = weakref.WeakSet()
_registry_lock = threading.RLock()
_paused: list[LiveTree] = []


def _pause() -> None:
    """A child must not inherit an operation that another thread has half done."""
    _registry_lock.acquire()
    _paused.extend(_live)
    for each in _paused:
        each.lock.acquire()


def _resume_parent() -> None:
    while _paused:
        _paused.pop().lock.release()
    _registry_lock.release()


def _resume_child() -> None:
    global _registry_lock
    _registry_lock = threading.RLock()
    while _paused:
        _paused.pop().after_fork()


around_fork(before=_pause, after_in_parent=_resume_parent, after_in_child=_resume_child)
