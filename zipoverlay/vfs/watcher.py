"""The thread that follows what other programs do to the overlay and to the zips."""

import threading
import time
import weakref

from zipoverlay.errors import warn
from zipoverlay.overlay.watch import FolderWatch
from zipoverlay.system import around_fork
from zipoverlay.vfs import rescan
from zipoverlay.vfs.catalog import Catalog
from zipoverlay.vfs.tree import Tree

_TICK_SECONDS = 0.25
# With more changes of our own in a tick than this, the overlay is polled instead of watched.
_BUSY = 50
# A poll holds the tree's lock and looks at every file in use, so a busy writer is spared most.
_BUSY_POLL_SECONDS = 2


class Watcher:
    """Sleeps until a watch has news. It ticks only while news keeps coming or a watch is off."""

    def __init__(self, tree: Tree, delay: float = _TICK_SECONDS) -> None:
        """A process that ends within `delay` seconds never pays for importing watchdog."""
        self._delay = delay
        self._tree = tree
        self._stopped = threading.Event()
        self._woken = threading.Event()
        self._overlay = FolderWatch(tree.store.root, self.wake, recursive=True)
        self._caches: dict[str, FolderWatch] = {}
        self._activity = tree.activity
        self._next_busy_poll = 0.0
        tree.on_archive_opened = self.wake
        self._thread = threading.Thread(target=self._follow, name="watcher", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """Look again soon, at the catalog's folders too."""
        if not self._woken.is_set():
            self._woken.set()

    def stop(self, *, wait: bool = True) -> None:
        self._stopped.set()
        self._woken.set()
        if wait and self._thread is not threading.current_thread():
            self._thread.join()

    def _follow(self) -> None:
        self._stopped.wait(self._delay)
        while not self._stopped.is_set():
            self._woken.clear()
            started = time.thread_time()
            try:
                self._follow_zips()
                self._follow_overlay()
            except Exception as error:
                if not self._stopped.is_set():
                    warn(f"cannot follow outside changes: {error}")
            # However large the overlay, polling takes no more than a fifth of a core.
            pause = max(_TICK_SECONDS, 4 * (time.thread_time() - started))
            watches = self._overlay, *self._caches.values()
            if not self._stopped.wait(pause) and all(watch.listening for watch in watches):
                self._woken.wait()
        for watch in (self._overlay, *self._caches.values()):
            watch.stop()

    def _follow_zips(self) -> None:
        tree = self._tree
        with tree.lock:
            folders = set(tree.catalog.folders())
        for folder in self._caches.keys() - folders:
            self._caches.pop(folder).stop()
        for folder in folders:
            if folder not in self._caches:
                self._caches[folder] = FolderWatch(folder, self.wake, recursive=False)
            names = self._caches[folder].poll()
            if names is None or names:
                for layer in list(tree.layers.values()):
                    if names is None or layer.name in names:
                        tree.attempt(rescan.check_archive, tree, layer)
                tree.attempt(tree.observer.archives_changed)

    def _follow_overlay(self) -> None:
        tree = self._tree
        busy, self._activity = tree.activity - self._activity > _BUSY, tree.activity
        paths = self._overlay.poll(busy=busy)
        if busy and time.monotonic() < self._next_busy_poll:
            return
        self._next_busy_poll = time.monotonic() + _BUSY_POLL_SECONDS
        if paths is None or paths:
            tree.attempt(tree.catch_up)
        if paths is None:
            for layer in tree.stored_layers():  # One by one, so that other threads get their turn.
                tree.attempt(tree.sweep, layer)
        elif paths:
            if any(not path.startswith(b".") for path in paths):
                tree.on_outside_change()
            tree.attempt(tree.reread, sorted(paths))


class LiveTree(Tree):
    """A library user's tree, which has its own watcher, also in a forked child."""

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
