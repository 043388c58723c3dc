"""Which changes to a version that is no longer in use have yet to be carried over."""

from collections.abc import Iterator
from contextlib import suppress

from zipoverlay import vfs
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.edits import Edits
from zipoverlay.packages.lookup import PackageRef
from zipoverlay.packages.notes import Notes, read_notes, unresolved
from zipoverlay.packages.workset import Workset


class CarryLog:
    """What the notes on all versions of one package say, taken together."""

    def __init__(self, workset: Workset, name: str) -> None:
        self._workset = workset
        self._in_use = workset.versions(name)
        unplugged = [package for package in self._in_use if package.unplugged]
        self._notes = {each: read_notes(each) for each in (*workset.stored(name), *unplugged)}

    @property
    def is_blank(self) -> bool:
        return all(notes == Notes() for notes in self._notes.values())

    def pending(self, edits: Edits) -> list[vfs.EntryChange]:
        """The changes that are in no other version and in no installed patch."""
        if self.is_blank:
            return edits.changes
        own = read_notes(edits.package)
        done = {*self.carried(own.carried_at), *self._workset.patched(own, self._in_use)}
        if own.origins:  # Back on the branch that they came from, the originals apply.
            live = set(self._live_ids())
            done.update(copy for copy, origin in own.origins.items() if origin in live)
        return [change for change in edits.changes if edits.id_of(change) not in done]

    def carried(self, since: int = 0) -> Iterator[str]:
        """What `reapply` took from a version whose own `carried_at` is `since`, or from a patch.

        Changes can go back and forth between versions. Of two that are both out of use, the most
        recent reapply target wins.
        """
        for package, notes in self._notes.items():
            if notes.carried and self._workset.applies(package):
                yield from notes.carried
            elif notes.carried_at > since:
                yield from set(notes.carried) - self._never_merged(package, notes)

    def _never_merged(self, package: PackageRef, notes: Notes) -> set[str]:
        conflicts = notes.conflicts
        if conflicts:
            with suppress(ZipOverlayError, OSError):
                conflicts = unresolved(self._workset.unapplied_edits(package))
        return {conflict.change for conflict in conflicts}

    def _live_ids(self) -> Iterator[str]:
        for package in self._in_use:
            with suppress(ZipOverlayError, OSError):
                edits = self._workset.edits(package)
                yield from map(edits.id_of, edits.changes)
