"""Keeps dot folders out of the top of a copied `hoisted` tree, and links to them in their place.

Yarn's install would spare a real one, and so delete the packages around it file by file, with the
edits that the overlay has not yet taken in. A mount simply does not list them.
"""

import os
import shutil
import threading
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer

from zipoverlay import system
from zipoverlay.errors import warn
from zipoverlay.server import parking
from zipoverlay.server.link_set import make_folders


class Top(NamedTuple):
    #: Where the tools' folders of this tree are kept.
    parked: str
    #: The names that the view puts there.
    generated: Set[str]


class DotFolders(events.FileSystemEventHandler):
    """Shows what is parked in some trees, and watches them until `stop`."""

    def __init__(self) -> None:
        self._tops: Mapping[str, Top] = {}
        self._linked: set[str] = set()
        self._lock = threading.Lock()
        self._observer = Observer()
        self._observer.start()

    def watch(self, tops: Mapping[str, Top]) -> None:
        """`tops` are by the path of the tree, which may have been made anew."""
        wanted = [events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent]
        self._observer.unschedule_all()
        for tree in filter(os.path.isdir, tops):
            self._observer.schedule(self, tree, event_filter=wanted)
        with self._lock:
            self._tops = tops
            for tree, top in tops.items():
                for name in set(parking.names_in(top.parked)) - top.generated:
                    self._show(os.path.join(top.parked, name), os.path.join(tree, name))
                for name in parking.names_in(tree):
                    self._put_aside(tree, name)

    def dispatch(self, event: events.FileSystemEvent) -> None:
        tree, name = os.path.split(os.fsdecode(event.dest_path or event.src_path))
        with self._lock:
            if (top := self._tops.get(tree)) is None:
                return
            if event.event_type == "deleted" and name in top.generated:
                # The copy itself is going, so a missing link says nothing of its folder.
                self._linked.clear()
            self._put_aside(tree, name)

    def stop(self) -> None:
        """Park the rest of what tools have made, and delete what they have unlinked."""
        self._observer.stop()
        with self._lock:
            tops, self._tops = self._tops, {}
            for tree, top in tops.items():
                present = set(parking.names_in(tree))
                links = parking.links_into(tree, top.parked)
                if present >= top.generated:
                    for parked in self._linked.difference(links.values()):
                        if os.path.dirname(parked) == top.parked:
                            shutil.rmtree(parked, ignore_errors=True)
                parking.move(tree, present - top.generated - links.keys(), top.parked)

    def _show(self, parked: str, path: str) -> None:
        if parked in self._linked or system.link_destination(path) == parked:
            self._linked.add(parked)
        elif not os.path.lexists(path):
            with suppress(FileNotFoundError):
                if os.path.basename(path).startswith(".") and os.path.isdir(parked):
                    system.place_link(path, parked)
                    self._linked.add(parked)
                else:
                    os.rename(parked, path)

    def _put_aside(self, tree: str, name: str) -> None:
        top, path = self._tops[tree], os.path.join(tree, name)
        if not name.startswith(".") or name in top.generated:
            return
        if os.path.isdir(path) and not system.is_link(path):
            parked = parking.free_name(os.path.join(top.parked, name))
            try:
                make_folders(top.parked)
                system.move_behind_link(path, parked)
                self._linked.add(parked)
            except FileNotFoundError:
                pass  # It was a temporary one.
            except OSError as error:
                warn(f"unmount before `yarn install`: cannot move {path} ({error.strerror})")
