"""Lets file watchers hear of edits to a workspace that a mounted view shows as a folder.

The kernel reports only what is done through the mount, and an editor writes to the source. So each
edit is followed by a change through the mount that alters nothing: the file gets its own owner.
"""

import os
import threading
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from zipoverlay import system
from zipoverlay.errors import warn
from zipoverlay.view import Folder

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent
    from watchdog.observers.api import BaseObserver

# Most commands have ended by then, and never pay for the watches.
_START_SECONDS = 0.5


class SourceEvents:
    """Watches the sources that `spec` shows below the folder `root`, until `stop`."""

    def __init__(self, root: str, spec: Folder) -> None:
        self._root, self._spec = root, spec
        self._observer: BaseObserver | None = None
        self._lock = threading.Lock()
        self._timer = threading.Timer(_START_SECONDS, self._start)
        self._timer.daemon = True
        self._timer.start()

    def stop(self) -> None:
        with self._lock:
            self._timer.cancel()
            if self._observer is not None:
                self._observer.stop()

    def _start(self) -> None:
        if not (sources := _shown_sources(self._root, self._spec)):
            return
        from watchdog import events
        from watchdog.observers import Observer

        class Handler(events.FileSystemEventHandler):
            def __init__(self, source: str, places: list[str]) -> None:
                self.dispatch = partial(_repeat, source, places)  # type: ignore[method-assign]

        # Changes of attributes are left out: they include those that `_repeat` makes.
        wanted = [
            *(events.FileCreatedEvent, events.DirCreatedEvent, events.FileModifiedEvent),
            *(events.FileDeletedEvent, events.DirDeletedEvent),
            *(events.FileMovedEvent, events.DirMovedEvent),
        ]
        with self._lock:
            if self._timer.finished.is_set():
                return
            self._observer = observer = Observer()
            observer.start()
            for source, places in sources.items():
                try:
                    handler = Handler(source, places)
                    observer.schedule(handler, source, recursive=True, event_filter=wanted)
                except OSError as error:
                    warn(f"watchers will miss edits to {source} ({error.strerror})")


def _shown_sources(root: str, spec: Folder) -> dict[str, list[str]]:
    """The paths at which each source shows. One that holds the view itself cannot be watched."""
    found = defaultdict(list)
    stack = [(root, spec)]
    while stack:
        path, folder = stack.pop()
        if folder.disk and folder.is_user_source and not Path(path).is_relative_to(folder.disk):
            found[folder.disk].append(path)
        for name, item in folder.entries.items():
            is_shown = name != b".bin" and name not in folder.unlisted
            if (
                isinstance(item, Folder)
                and is_shown
                and not (folder.is_user_source and item.is_user_source)
            ):
                stack.append((os.path.join(path, os.fsdecode(name)), item))
    return {source: places for source, places in found.items() if os.path.isdir(source)}


def _repeat(source: str, places: list[str], event: "FileSystemEvent") -> None:
    for changed in filter(None, (event.src_path, event.dest_path)):
        inside = os.path.relpath(os.fsdecode(changed), source)
        if "node_modules" in inside.split(os.sep):
            continue
        if not os.path.lexists(changed):
            inside = os.path.dirname(inside)
        for path in (os.path.join(place, inside) for place in places):
            with suppress(OSError):
                system.set_owner(path, (os.lstat(path).st_uid, -1))
