"""What every step of one pass over the copy shares."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from zipoverlay import system
from zipoverlay.copy import skeleton
from zipoverlay.copy.disk import GONE, Disk, mode_for
from zipoverlay.copy.notices import Notices
from zipoverlay.copy.places import parent_of
from zipoverlay.copy.store import State, Store


class Context:
    """Made with the copy's lock held."""

    def __init__(self, store: Store, state: State) -> None:
        self.store = store
        self.state = state
        self.disk = Disk(store.copy, store.path("modes"), store.tripwire)
        self.notices = Notices(store.copy)
        #: Whether a power cut may have damaged files. `restarted` is cleared once every recorded
        #: file has been read, and `began_restarted` stays for the whole pass.
        self.restarted = self.began_restarted = store.may_have_lost_power()
        self.moved = skeleton.was_moved(self.disk, state)
        self.has_other_modes = self.moved and skeleton.has_other_modes(self.disk)
        #: Their servers are told once the lock is free, since a copy's server needs it to answer.
        self.changed_overlays: set[str] = set()
        #: Whether some change had to be left in the copy.
        self.postponed = False
        #: The latest ctime of the files that were recorded without being read back.
        self.newest_ns = 0
        self._checked_ns = 0

    @cached_property
    def missing_folders(self) -> set[bytes]:
        """The skeleton's, when first asked for."""
        self._checked_ns = time.time_ns()
        return skeleton.missing_folders(self.disk, self.state.skeleton)

    def mode_for(self, mode: int) -> int:
        return mode_for(mode, self.state.read_only)

    def wait_for_clock(self) -> None:
        """Until it has moved on, a change to a new file could leave its signature as it is."""
        time.sleep(system.until_settled(self.newest_ns))

    def is_damaged(self, deleted: Iterable[bytes] = ()) -> bool:
        """Whether the copy itself is being deleted, or was. If so, that is marked on disk.

        The skeleton is checked again only if one of the `deleted` paths may have gone since the
        last check. One check for each package would take minutes in a large project.
        """
        if any(map(self._may_be_newly_deleted, deleted)):
            vars(self).pop("missing_folders", None)
        if skeleton.has_tripwires(self.disk, self.state) and not self.missing_folders:
            return False
        skeleton.trip(self.disk)
        return True

    def _may_be_newly_deleted(self, path: bytes) -> bool:
        """A deletion moves the ctime of the nearest folder above it that is left."""
        while path and path not in self.missing_folders:
            with suppress(*GONE):
                changed_ns = self.disk.status(path := parent_of(path)).st_ctime_ns
                is_recent = system.until_settled(changed_ns, self._checked_ns)
                return changed_ns > self._checked_ns or bool(is_recent)
        return False
