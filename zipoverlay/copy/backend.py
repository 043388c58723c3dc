"""The `copy` back end in a server, which keeps a copy and its overlay in sync as either changes."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable

from zipoverlay.copy import passes
from zipoverlay.copy.copier import Copy
from zipoverlay.copy.store import Store
from zipoverlay.view import FolderWatch, Site, View

# A short `run` is quicker without the watches, and its end scans the whole copy anyway.
_WATCH_AFTER_SECONDS = 1
# Lets a burst of writes end.
_SETTLE_SECONDS = 0.25
# Where changes keep coming, or nothing can be watched, following them takes this share of a core.
_CORE_SHARE = 0.1


class CopyBackend:
    """Implements `view.Backend`."""

    def __init__(self, view: View, site: Site, on_change: Callable[[], None]) -> None:
        """`on_change` is called, on another thread, when the copy may have been deleted."""
        self._view, self._site, self._on_change = view, site, on_change
        self._store = Store(site.folder, in_place=site.in_place)
        self._copy = Copy(view, self._store)
        self._watches: dict[str, FolderWatch] = {}
        self._following = threading.Lock()
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name="copy", daemon=True)
        self._counts = Counter[str]()
        self._written_at = 0.0
        self._is_behind = False

    def start(self) -> None:
        self._sync_from_overlay()
        self._view.watch(_WATCH_AFTER_SECONDS)
        self._thread.start()

    def refresh(self) -> None:
        self._view.refresh()
        self._sync_from_overlay()
        self._woken.set()

    def sync(self) -> None:
        if self._watches:
            self._follow_changes()
        elif time.monotonic() - self._written_at > _SETTLE_SECONDS:
            self._sync_from_overlay()  # A write in place shows in every instance as it is.
        # Last, because only a look may find that a package has gone. This one raises what fails.
        if self._is_behind or not self.is_in_place():
            self._sync_from_overlay()
        if self._site.in_place:  # However soon the next call comes, a build may have run.
            self._written_at = 0.0

    def catch_up(self) -> None:
        self._is_behind = not self._copy.catch_up(()) or self._is_behind  # Read it after the pass.

    def is_in_place(self) -> bool:
        return self._copy.is_intact()

    def counts(self) -> dict[str, int]:
        return dict(self._counts)

    def stop(self) -> None:
        """A project's view stays. Any other copy goes, as a mount would."""
        self._stopped.set()
        self._woken.set()
        self._copy.stop_following()
        if self._site.is_project and not self._site.in_place:
            if self._copy.is_intact():
                passes.sync_to_overlay(self._store)
        else:
            passes.drop(self._store, keep_folder=True)

    def finish(self, timeout: float) -> bool:
        if self._thread.is_alive():
            self._thread.join(timeout)
        return not self._thread.is_alive()

    def _sync_from_overlay(self) -> None:
        self._counts["full passes"] += 1
        self._copy.sync_from_overlay()
        self._written_at = time.monotonic()

    def _follow(self) -> None:
        # A Yarn without the plugin deletes a lent tree, with whatever edits still wait in it.
        self._stopped.wait(0 if self._site.in_place else _WATCH_AFTER_SECONDS)
        while not self._stopped.is_set():
            self._woken.clear()
            started = time.thread_time()
            if self._copy.is_intact():
                self._follow_changes()
            else:
                self._copy.unseal()
                self._on_change()
            self._stopped.wait((time.thread_time() - started) / _CORE_SHARE)
            is_heard = self._watches and all(watch.listening for watch in self._watches.values())
            if is_heard and not self._is_behind:
                self._woken.wait()
            self._stopped.wait(_SETTLE_SECONDS)
        for watch in self._watches.values():
            watch.stop()

    def _follow_changes(self) -> None:
        """Sync the sources in which the watches have seen a change or, after a failure, all."""
        with self._following:
            folders = {*self._copy.folders_to_watch(), self._view.tree.overlay}
            for folder in self._watches.keys() - folders:
                self._watches.pop(folder).stop()
            changed: set[str] | None = None if self._is_behind else set()
            for folder in folders:
                if folder not in self._watches:
                    self._watches[folder] = FolderWatch(folder, self._woken.set, recursive=True)
                paths = self._watches[folder].poll()
                if folder == self._view.tree.overlay:
                    paths = {b""} if paths is None else paths  # Its stamps tell what has changed.
                if paths is None or changed is None:
                    changed = None
                else:
                    changed |= {os.path.join(folder, os.fsdecode(path)) for path in paths}
            if changed is not None:
                changed = {path for path in changed if not path.startswith(self._store.folder)}
            if changed is None or changed:
                self._counts["passes"] += 1
                self._is_behind = not self._copy.catch_up(changed)
