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

# Most commands have ended by then, and never pay for the watches.
_START_SECONDS = 0.5


def repeat_source_events(root: str, spec: Folder, stopped: threading.Event) -> None:
    """Watch the sources that `spec` shows below the folder `root`. Returns once `stopped`."""
    if stopped.wait(_START_SECONDS) or not (sources := _shown_sources(root, spec)):
        return
    from watchdog import events
    from watchdog.observers import Observer

    # Changes of attributes are left out: they include those that `_repeat` makes.
    wanted = [
        *(events.FileCreatedEvent, events.DirCreatedEvent, events.FileModifiedEvent),
        *(events.FileDeletedEvent, events.DirDeletedEvent),
        *(events.FileMovedEvent, events.DirMovedEvent),
    ]
    observer = Observer()
    observer.start()
    for source, places in sources.items():
        handler = events.FileSystemEventHandler()
        handler.dispatch = partial(_repeat, source, places)  # type: ignore[method-assign]
        try:
            observer.schedule(handler, source, recursive=True, event_filter=wanted)
        except OSError as error:
            warn(f"watchers will miss edits to {source} ({error.strerror})")
    stopped.wait()
    observer.stop()


def _shown_sources(root: str, spec: Folder) -> dict[str, list[str]]:
    """The paths at which each source shows. One that holds the view itself cannot be watched."""
    found = defaultdict(list)
    stack = [(root, spec)]
    while stack:
        path, folder = stack.pop()
        if folder.disk and folder.is_user_source and not Path(path).is_relative_to(folder.disk):
            found[folder.disk].append(path)
        for name, item in folder.entries.items():
            if not isinstance(item, Folder) or name == b".bin" or name in folder.unlisted:
                continue
            if not (folder.is_user_source and item.is_user_source):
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
