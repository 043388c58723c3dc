"""Hearing of what other programs do to a folder, through watchdog."""

from __future__ import annotations

import errno
import os
import sys
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from zipoverlay import system
from zipoverlay.errors import warn

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent
    from watchdog.observers.api import BaseObserver

    _Hear = Callable[[FileSystemEvent, list[str]], None]

# Past this many events between two polls, looking at everything is cheaper than listening.
_FLOOD = 500

# watchdog keeps one inotify instance for the process, and its threads do not survive a fork.
_watchdog_pid: int | None = None


class FolderWatch:
    """Watches a folder that may be missing, or be replaced, at any time."""

    def __init__(self, folder: str, wake: Callable[[], None], *, recursive: bool) -> None:
        """`wake` is called when `poll` has news."""
        self._folder = os.path.normpath(folder)
        self._wake = wake
        self._recursive = recursive
        self._observer: BaseObserver | None = None
        self._identity: tuple[int, int] | None = None
        self._events: deque[str] = deque()
        self._lost = False
        self._unwatchable = False

    @property
    def listening(self) -> bool:
        """If not, `wake` will not be called, and the owner must go on polling."""
        return self._observer is not None

    def poll(self, *, busy: bool = False) -> set[bytes] | None:
        """The relative paths that changed since the last call; None if anything may have.

        While the caller is `busy` writing there itself, the watch is lifted: hearing every one of
        its own writes would cost it half its speed.
        """
        flooded = busy or len(self._events) > _FLOOD
        if flooded or self._lost or self._identify() != self._identity:
            self.stop()
        if self._observer is None:
            if not flooded:
                self._start()
            return None
        paths = {self._events.popleft() for _ in range(len(self._events))}
        return set(map(os.fsencode, paths))

    def stop(self) -> None:
        if self._observer is not None:
            self._observer.stop()
            self._observer = None
        self._events.clear()
        self._lost = False

    def _identify(self) -> tuple[int, int] | None:
        try:
            return system.identity(os.stat(self._folder))
        except OSError:
            return None

    def _start(self) -> None:
        global _watchdog_pid
        if self._unwatchable or _watchdog_pid not in (None, os.getpid()):
            return
        _watchdog_pid = os.getpid()

        from watchdog import events
        from watchdog.observers import Observer

        # It says this, needlessly, of each watched folder that is moved into a new one.
        warnings.filterwarnings("ignore", "Callback with id", RuntimeWarning, r"watchdog\.")
        names = [
            *(events.FileCreatedEvent, events.DirCreatedEvent),
            *(events.FileDeletedEvent, events.DirDeletedEvent),
            *(events.FileMovedEvent, events.DirMovedEvent),
            events.EventsLostEvent,
        ]
        # Opens and closes are left out: every read would make two events.
        changes = [*names, events.FileAttribEvent, events.DirAttribEvent, events.FileModifiedEvent]

        def watch(folder: str, hear: _Hear, kinds: list[Any], *, recursive: bool) -> None:
            # FSEvents reports real paths. Elsewhere a final slash reaches through a symlink, also
            # one in /proc to a folder whose real path now leads to a mount.
            is_mac = sys.platform == "darwin"
            real = os.path.realpath(folder) if is_mac else os.path.join(folder, "")

            class Handler(events.FileSystemEventHandler):
                def dispatch(self, event: FileSystemEvent) -> None:
                    if isinstance(event, events.EventsLostEvent) or len(heard) > _FLOOD:
                        observer.stop()  # Or it would slow a writer down until the next poll.
                        lose()
                    elif paths := [p for p in _paths(event, real) if recursive or "/" not in p]:
                        hear(event, paths)

            # Every FSEvents stream is recursive, and watchdog 7.1's filter for one that should not
            # be also drops the making and the deletion of a subfolder.
            observer.schedule(Handler(), real, recursive=recursive or is_mac, event_filter=kinds)

        observer, lose, heard = Observer(), self._lose, self._events
        # The nearest folder above tells when this one is made, moved or replaced.
        step = self._folder
        while not os.path.isdir(above := os.path.dirname(step)) and above != step:
            step = above
        self._identity = self._identify()
        try:
            watch(above, partial(self._hear_above, os.path.basename(step)), names, recursive=False)
            if self._identity is not None:
                watch(self._folder, self._hear, changes, recursive=self._recursive)
            observer.start()
        except OSError as error:
            observer.stop()
            if error.errno in (errno.ENOSPC, errno.EMFILE):
                self._unwatchable = True
                warn(
                    f"the inotify watch limit is reached, so {self._folder} is polled instead: "
                    "raise fs.inotify.max_user_watches and max_user_instances with sysctl"
                )
            return
        self._observer = observer
        # It changed before the watch began, or is a symlink whose target has yet to appear.
        if self._identify() != self._identity or (not self._identity and os.path.lexists(step)):
            self._lose()

    def _hear_above(self, name: str, event: FileSystemEvent, paths: list[str]) -> None:
        if name in paths or "" in paths:
            self._lose()

    def _hear(self, event: FileSystemEvent, paths: list[str]) -> None:
        self._events.extend(paths)
        # watchdog only logs it when it has no watch left for a new directory. Starting over
        # makes it raise instead.
        new_directory = self._recursive and event.is_directory and event.event_type == "created"
        if new_directory or (paths == [""] and event.event_type == "deleted"):
            self._lost = True
        self._wake()

    def _lose(self) -> None:
        self._lost = True
        self._wake()


def _paths(event: FileSystemEvent, folder: str) -> list[str]:
    """Relative to `folder`, which FSEvents may spell in another case or Unicode form."""
    depth = len(PurePath(folder).parts)
    given = filter(None, (event.src_path, event.dest_path))
    return ["/".join(PurePath(os.fsdecode(path)).parts[depth:]) for path in given]
