"""Hearing of what other programs do to a folder, through watchdog."""

from __future__ import annotations

import errno
import os
import warnings
from collections import deque
from typing import TYPE_CHECKING

from zipoverlay.errors import warn

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent
    from watchdog.observers.api import BaseObserver

# Past this many events between two polls, looking at everything is cheaper than listening.
_FLOOD = 500

# watchdog keeps one inotify instance for the process, and its threads do not survive a fork.
_watchdog_pid: int | None = None


class FolderWatch:
    """Watches a folder that may be missing, or be replaced, at any time."""

    def __init__(self, folder: str, *, recursive: bool) -> None:
        self._folder = folder
        self._recursive = recursive
        self._observer: BaseObserver | None = None
        self._identity: tuple[int, int] | None = None
        self._events: deque[str] = deque()
        self._lost = False
        self._unwatchable = False

    def poll(self, *, busy: bool = False) -> set[bytes] | None:
        """The relative paths that changed since the last call; None if anything may have.

        While the caller is `busy` writing there itself, the watch is lifted: hearing every one of
        its own writes would cost it half its speed.
        """
        identity = self._identify()
        flooded = busy or len(self._events) > _FLOOD
        if flooded or self._lost or identity != self._identity:
            self.stop()
            self._identity = identity
        # A folder that is missing now may have been there since the last call.
        if identity is None or flooded:
            return None
        if self._observer is None:
            self._start()
            return None
        paths = {self._events.popleft() for _ in range(len(self._events))}
        return {os.fsencode(path[len(self._folder) :].strip("/")) for path in paths}

    def stop(self) -> None:
        if self._observer is not None:
            self._observer.stop()
            self._observer = None
        self._events.clear()
        self._lost = False

    def _identify(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self._folder)
        except OSError:
            return None
        return found.st_dev, found.st_ino

    def _start(self) -> None:
        global _watchdog_pid
        if self._unwatchable or _watchdog_pid not in (None, os.getpid()):
            return
        _watchdog_pid = os.getpid()

        from watchdog import events
        from watchdog.observers import Observer

        # It says this, needlessly, of each watched folder that is moved into a new one.
        warnings.filterwarnings("ignore", "Callback with id", RuntimeWarning, r"watchdog\.")
        watch = self

        class Handler(events.FileSystemEventHandler):
            def dispatch(self, event: FileSystemEvent) -> None:
                watch._hear(event, lost=isinstance(event, events.EventsLostEvent))

        # Opens and closes are left out: every read would make two events.
        wanted = [
            *(events.FileCreatedEvent, events.DirCreatedEvent),
            *(events.FileDeletedEvent, events.DirDeletedEvent),
            *(events.FileMovedEvent, events.DirMovedEvent),
            *(events.FileAttribEvent, events.DirAttribEvent),
            *(events.FileModifiedEvent, events.EventsLostEvent),
        ]
        try:
            observer = Observer()
            # The trailing slash reaches through a symlink to the folder.
            observer.schedule(
                Handler(), f"{self._folder}/", recursive=self._recursive, event_filter=wanted
            )
            observer.start()
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EMFILE):
                self._unwatchable = True
                warn(
                    f"the inotify watch limit is reached, so {self._folder} is polled instead: "
                    "raise fs.inotify.max_user_watches and max_user_instances with sysctl"
                )
        else:
            self._observer = observer

    def _hear(self, event: FileSystemEvent, *, lost: bool) -> None:
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        # watchdog only logs it when it has no watch left for a new directory. Starting over
        # makes it raise instead.
        new_directory = self._recursive and event.is_directory and event.event_type == "created"
        root_gone = paths[0].rstrip("/") == self._folder and event.event_type == "deleted"
        if lost or new_directory or root_gone:
            self._lost = True
        self._events.extend(paths)
