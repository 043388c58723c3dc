"""The sync from the overlay: making a source's places show what the source holds now.

A place that programs may be using is changed one rename at a time, and a file that no longer is as
its row says is left for the next pass to save. A new place is written directly.
"""

import errno
import stat
from contextlib import suppress

from zipoverlay import system
from zipoverlay.copy.context import Context
from zipoverlay.copy.disk import GONE, Digest, digest_of, inode_of
from zipoverlay.copy.instances import StaleLinks
from zipoverlay.copy.intents import Announce, Intent
from zipoverlay.copy.notices import BAD_NAME, NO_LINKS, SAME_NAME, Notices
from zipoverlay.copy.places import Place, join, parent_of
from zipoverlay.copy.record import PlaceRecord, Row
from zipoverlay.copy.sources import Member, OpenedSource, Unreadable

Members = dict[bytes, Member]
#: Of the entries that were made.
Digests = dict[bytes, int]


class PlaceUpdater:
    """Updates the places of one source."""

    def __init__(
        self, context: Context, source: OpenedSource, stale: StaleLinks, announce: Announce
    ) -> None:
        self._context = context
        self._disk = context.disk
        self._source = source
        self._stale = stale
        self._announce = announce
        self._listings: dict[Place, Members] = {}
        #: By path in the source, the files that other places link to: their paths and digests.
        self._written: dict[bytes, tuple[bytes, int]] = {}
        #: The recorded inodes of those that were there before.
        self._inodes: dict[bytes, int] = {}
        self._digest = Digest()
        self._in_use = False
        self.omissions = Notices(context.store.copy)
        #: False if a program's own change was in the way.
        self.complete = True

    def write(self, places: dict[bytes, PlaceRecord]) -> None:
        self._in_use = not all(record.unfinished for record in places.values())
        outdated = {path: self._compare(path, record) for path, record in places.items()}
        digests = {path: self._write(path, places[path], each) for path, each in outdated.items()}
        # Last, since each new link changes a file's ctime.
        for path, record in places.items():
            self._record(path, record, digests.pop(path))

    def _members(self, place: Place) -> Members:
        if place not in self._listings:
            self._listings[place] = self._source.members(place.top, place.skip)
        return self._listings[place]

    def _compare(self, place: bytes, record: PlaceRecord) -> Members:
        """Delete what has gone and correct what only has another mode. Returns what to write."""
        members, rows = self._members(record.place), record.rows
        if not rows:
            return members
        gone = [
            path
            for path, row in rows.items()
            if path not in members or members[path].is_folder != row.is_folder
        ]
        for path in sorted(gone, reverse=True):
            self._remove(place, record, path)
        outdated = {}
        for path, member in members.items():
            try:
                if not self._keep(place, record, path, member):
                    outdated[path] = member
            except Unreadable as error:
                self._leave_out(place, path, error)
            except GONE:
                self.complete = False
        return outdated

    def _remove(self, place: bytes, record: PlaceRecord, path: bytes) -> None:
        whole, rows = join(place, path), record.rows
        if not self._may_discard(whole, rows[path]):
            self.complete = False
            rows[path] = rows[path]._replace(racy=True)  # Its signature may not show the change.
            return
        self._announce([Intent(place, path, None, changes_copy=True)])
        try:
            self._disk.allow(parent_of(whole))
            self._disk.remove(whole)
        except OSError as error:
            if error.errno == errno.EBUSY:
                self.omissions.held_open(place, path)
            elif error.errno not in (errno.ENOENT, errno.ENOTEMPTY, errno.EEXIST):
                raise
            self.complete = False
        else:
            del rows[path]

    def _may_discard(self, whole: bytes, old: Row) -> bool:
        if self._disk.still_holds(whole, old):
            return True
        if is_stale := whole in self._stale:
            self._stale.preserve(whole)
        return is_stale

    def _keep(self, place: bytes, record: PlaceRecord, path: bytes, member: Member) -> bool:
        """Whether the copy already has this content. If so, it is given the right attributes."""
        row, whole = record.rows.get(path), join(place, path)
        if row is None or stat.S_IFMT(row.mode) != stat.S_IFMT(member.mode):
            return False
        if whole in self._stale:  # Even with the right content: it may now be another file's link.
            return False
        if not member.is_folder and (not row.version or row.version != member.version):
            if digest_of(member.chunks()) != row.digest:
                return False
            row = row._replace(version=member.version)
        if stat.S_ISREG(row.mode):
            original = join(record.place.top, path)
            self._written.setdefault(original, (whole, row.digest))
            if self._inodes.setdefault(original, row.inode) != row.inode and self._context.moved:
                return False  # Whatever copied the project did not keep hard links.
        if row.wanted_mode != (mode := self._context.mode_for(member.mode)):
            if row.mode != mode and not stat.S_ISLNK(mode):
                self._context.store.before_writing()
                self._disk.set_mode(whole, mode)
                row = row._replace(mode=self._disk.mode(whole, self._disk.status(whole)), racy=True)
            row = row._replace(wanted_mode=mode)
        record.rows[path] = row
        return True

    def _write(self, place: bytes, record: PlaceRecord, outdated: Members) -> Digests:
        rows, top = record.rows, record.place.top
        digests: Digests = {}
        blocked: set[bytes] = set()
        if outdated:
            self._context.store.before_writing()
        for path, member in outdated.items():
            if blocked and parent_of(path) in blocked:
                blocked.add(path)
                continue
            original = join(top, path)
            try:
                if rows:
                    digest = self._replace(place, path, original, member, rows.get(path))
                else:
                    digest = self._create(join(place, path), original, member) if path else 0
            except (OSError, Unreadable) as error:
                blocked.add(path)
                if path in rows:
                    rows[path] = rows[path]._replace(racy=True)
                self._leave_out(place, path, error)
                continue
            if digest is not None:
                self._written[original] = join(place, path), digest
                self._inodes.pop(original, None)
            digests[path] = self._written[original][1]
        return digests

    def _create(self, path: bytes, original: bytes, member: Member) -> int | None:
        """`original` is the member's path in the source."""
        try:
            return self._make(self._disk.prefix + path, original, member)
        except Unreadable:
            with suppress(FileNotFoundError):
                self._disk.remove(path)
            raise

    def _replace(
        self, place: bytes, path: bytes, original: bytes, member: Member, old: Row | None
    ) -> int | None:
        disk, whole = self._disk, join(place, path)
        disk.allow(parent_of(whole))
        if member.is_folder:
            row = Row(member.mode, 0, 0, 0, 0, 0, racy=True)
            self._announce([Intent(place, path, row, changes_copy=True)])
            return self._make(disk.prefix + whole, original, member)
        staged = self._context.store.temporary(place)
        try:
            digest = self._make(staged, original, member)
            if stat.S_ISREG(member.mode) and digest is not None:
                mode = self._context.mode_for(member.mode)
                with suppress(PermissionError):
                    system.set_mode(staged, stat.S_IMODE(mode))
            content = self._written[original][1] if digest is None else digest
            row = disk.row(whole, system.status(staged), content, racy=True)
            self._announce([Intent(place, path, row, changes_copy=True)])
            is_free = not disk.has(whole) if old is None else not old.is_folder
            if not is_free or (old and not self._may_discard(whole, old)):
                raise FileExistsError(errno.EEXIST, "changed since the scan")
            system.move(staged, disk.prefix + whole)
        finally:
            with suppress(OSError):
                system.remove_file(staged)
        disk.forget(whole)
        return digest

    def _make(self, path: bytes, original: bytes, member: Member) -> int | None:
        """`path` is absolute. Returns the digest, or None for a link to another place's file."""
        mode = member.mode
        if stat.S_ISREG(mode):
            if original in self._written and self._link(path, original):
                return None
            chunks = self._digest.of(member.chunks())
            system.create_file(path, chunks, self._context.mode_for(member.mode), member.mtime_ns)
        elif stat.S_ISLNK(mode):
            system.create_link(path, b"".join(self._digest.of(member.chunks())))
        else:
            system.create_folder(path, mode & 0o777 | 0o700)
            return 0
        return self._digest.value

    def _link(self, path: bytes, original: bytes) -> bool:
        """False if a program has changed or replaced the other place's file since its scan."""
        existing, digest = self._written[original]
        if self._in_use and not self._disk.has_content(existing, digest):
            return False
        if not system.create_hard_link(path, self._disk.prefix + existing):
            return False
        inode = self._inodes.get(original)
        if inode is not None and inode != inode_of(system.status(path)):
            system.remove_file(path)
            return False
        return True

    def _leave_out(self, place: bytes, path: bytes, error: Exception) -> None:
        """Raises again what is not about this one entry, such as a full disk."""
        code = error.errno if isinstance(error, OSError) else None
        if isinstance(error, Unreadable) and not error.vanished:
            self.omissions.left_out(place, path, str(error))
        elif code in system.BAD_NAME:
            self.omissions.left_out(place, path, BAD_NAME)
        elif code == errno.EPERM and not system.HAS_SYMLINKS:
            self.omissions.left_out(place, path, NO_LINKS)
        elif code == errno.EBUSY:
            self.omissions.held_open(place, path)
            self.complete = False
        elif code == errno.EEXIST and not self._disk.has_own_name(join(place, path)):
            self.omissions.left_out(place, path, SAME_NAME)
        elif isinstance(error, (Unreadable, FileExistsError, *GONE)):
            self.complete = False
        else:
            raise error

    def _record(self, place: bytes, record: PlaceRecord, digests: Digests) -> None:
        """Give what was made its final attributes, and a row."""
        disk, members, rows = self._disk, self._members(record.place), record.rows
        for path, digest in digests.items():
            member, whole = members[path], join(place, path)
            mode = self._context.mode_for(member.mode)
            try:
                found = disk.finish(whole, mode, member.mtime_ns)
            except GONE:
                self.complete = False
                continue
            rows[path] = disk.row(whole, found, digest, self._in_use, mode, member.version)
            if not self._in_use:
                self._context.newest_ns = max(self._context.newest_ns, found.st_ctime_ns)
