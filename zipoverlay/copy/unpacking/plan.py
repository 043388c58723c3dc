"""Bringing one `node_modules` up to date: first finding out what that takes, then doing it."""

import os
import stat
from collections.abc import Container, Iterator
from contextlib import suppress

from zipoverlay.copy.files import write_entry
from zipoverlay.copy.unpacking.pieces import NOTHING, Digest, cut, digest, stamp
from zipoverlay.copy.unpacking.record import MARK, Record, Written
from zipoverlay.errors import warn
from zipoverlay.vfs.paths import ancestors
from zipoverlay.view import Folder, Member, View, walk


class Plan:
    """Making one changes nothing on disk."""

    def __init__(self, view: View, folder: bytes, layout: Folder) -> None:
        self.folder = folder
        self.wanted = cut(view, layout)
        self.record = Record(folder)
        #: The pieces to write, each before those inside it.
        self.to_write: list[bytes] = []
        #: The recorded pieces that the layout no longer has.
        self.to_remove: list[bytes] = []
        #: Where something that we did not write would be lost.
        self.conflicts: list[bytes] = []
        self._view = view
        self._stamps: dict[bytes, str] = {}
        self._same_content: list[bytes] = []
        self._obstacles: set[bytes] = set()
        self._compare()

    def begin(self) -> None:
        """Delete all that is outdated, which leaves `write` free places."""
        if os.path.islink(self.folder):
            os.unlink(self.folder)
        os.makedirs(self._place(MARK), exist_ok=True)
        for path in self._obstacles:
            os.unlink(self._place(path))
        for path in self._same_content:
            self.record.note(path, self.record.pieces[path]._replace(stamp=self._stamps[path]))
        # All clearing comes first, and inner pieces before outer: one may take another's place.
        outdated = {*self.to_remove, *self.to_write}
        alone = [path for path in outdated if not self._goes_with_another(path, outdated)]
        for path in sorted(alone, reverse=True):
            self._clear(path)

    def write(self, path: bytes) -> None:
        kind, total = self.wanted[path].kind, Digest()
        self.record.note(path, Written(kind))
        os.makedirs(os.path.dirname(self._place(path)), exist_ok=True)
        for inner, entry in self._source(path):
            if not (entry.is_file or entry.is_folder or entry.is_link):
                warn(f"left out {os.fsdecode(self._place(inner))}: it is {entry.kind}")
            write_entry(self._place(inner), entry, total.add(inner, entry))
        self.record.note(path, Written(kind, self._stamps[path], str(total)))

    def _clear(self, path: bytes) -> None:
        """Delete a piece, but not the recorded ones inside it."""
        known = self.record.pieces.get(path) or self.wanted[path]
        if members := list(self._found(path, self.record.pieces)):
            self.record.note(path, Written(known.kind))
            for inner, entry in members:
                if entry.is_folder and not os.access(self._place(inner), os.W_OK):
                    os.chmod(self._place(inner), 0o755)
            for inner, entry in reversed(members):
                (_remove_if_empty if entry.is_folder else os.unlink)(self._place(inner))
            for above in reversed(ancestors(path)):
                _remove_if_empty(self._place(above))
        if path in self.record.pieces:
            self.record.note(path, None)

    def _compare(self) -> None:
        recorded = self.record.pieces
        self._stamps = {path: stamp(self._source(path)) for path in self.wanted}
        outdated = {path for path in self.wanted if not self._is_current(path)}
        outdated |= recorded.keys() - self.wanted.keys()

        # Such as the link that `npm link` puts in a package's place. Nothing is written through it.
        in_the_way = {self._obstacle(path) for path in outdated & self.wanted.keys()}
        for path in sorted(filter(None, in_the_way)):
            if path in recorded or path in self.wanted:
                outdated.add(path)
            else:
                self._obstacles.add(path)
                self.conflicts.append(path)

        for path in sorted(outdated):
            if self._would_lose_writes(path, outdated):
                if (self.wanted.get(path) or recorded[path]).kind == "generated":
                    continue  # The tool has taken it over.
                self.conflicts.append(path)
            (self.to_write if path in self.wanted else self.to_remove).append(path)

    def _is_current(self, path: bytes) -> bool:
        written = self.record.pieces.get(path)
        if written is None or not written.digest or not self._exists(path):
            return False
        if written.stamp == self._stamps[path]:
            return True
        if written.digest != digest(self._source(path)):
            return False
        self._same_content.append(path)
        return True

    def _would_lose_writes(self, path: bytes, outdated: set[bytes]) -> bool:
        recorded = self.record.pieces
        if written := recorded.get(path):
            if not written.digest:
                return False
            found = digest(self._found(path, recorded))
        else:
            if self._goes_with_another(path, outdated) or not self._exists(path):
                return False
            found = digest(self._found(path, recorded.keys() | self.wanted.keys()))
        if found == NOTHING or (written and found == written.digest):
            return False
        return path not in self.wanted or found != digest(self._source(path))

    def _goes_with_another(self, path: bytes, outdated: set[bytes]) -> bool:
        """Whether what is at a new piece's place belongs to an outdated piece around it."""
        recorded = self.record.pieces
        around = next((each for each in reversed(ancestors(path)) if each in recorded), None)
        return path not in recorded and around in outdated

    def _source(self, path: bytes) -> Iterator[Member]:
        return walk(self._view, self.wanted[path].entry, path, skip=self.wanted)

    def _found(self, path: bytes, skip: Container[bytes]) -> Iterator[Member]:
        if self._exists(path):
            yield from walk(self._view, self._view.real(self._place(path)), path, skip=skip)

    def _exists(self, path: bytes) -> bool:
        return os.path.lexists(self._place(path)) and self._obstacle(path) is None

    def _obstacle(self, path: bytes) -> bytes | None:
        """The first thing on the way to `path` that is no real folder."""
        for above in ancestors(path):
            try:
                if not stat.S_ISDIR(os.lstat(self._place(above)).st_mode):
                    return above
            except FileNotFoundError:
                break
        return None

    def _place(self, path: bytes) -> bytes:
        return self.folder + b"/" + path


def _remove_if_empty(folder: bytes) -> None:
    with suppress(OSError):
        os.rmdir(folder)
