"""The sync to the overlay: applying what differs in a place to its source.

Each path has three versions: the record's, the copy's and the source's. What changed only in the
copy is applied. What changed on both sides is kept twice. Afterwards the record has the copy's
version whatever became of it, which lets `from_overlay` make the copy agree with the source.
"""

import errno
import os
import stat
from collections.abc import Iterator

from zipoverlay import system
from zipoverlay.copy.context import Context
from zipoverlay.copy.disk import EMPTY, GONE, Digest, digest_of
from zipoverlay.copy.intents import Announce, Intent
from zipoverlay.copy.places import CopySource, join, parent_of
from zipoverlay.copy.record import PlaceRecord, Row, Rows
from zipoverlay.copy.scan import Differences
from zipoverlay.copy.sources import Member, OpenedSource, Unreadable
from zipoverlay.view import NAME_MAX

#: The errors with which a source refuses a name for good.
_REFUSALS = {errno.EPERM, errno.EEXIST, errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL}


def ignore_damage(
    context: Context, source: CopySource, place: bytes, rows: Rows, found: Differences
) -> bool:
    """Move what a crash, an archiver or `rm -r` did from `found` into `rows`. True if any.

    The next update then repairs it.
    """
    damaged = [path for path, new in found.changed.items() if _is_damage(context, rows, path, new)]
    not_deleted = _not_deleted(context, source, place, rows, found) if found.missing else set()
    for path in damaged:
        rows[path] = found.changed.pop(path)
    for path in not_deleted:
        del rows[path]
    found.missing.difference_update(not_deleted)
    return bool(damaged or not_deleted)


def _is_damage(context: Context, rows: Rows, path: bytes, new: Row) -> bool:
    old = rows.get(path)
    if old is None:
        return False
    # A program's change has a later ctime than the record; one that never reached the disk has not.
    lost = context.restarted and new.ctime_ns <= old.ctime_ns
    return lost or (context.has_other_modes and new.content == old.content)


def _not_deleted(
    context: Context, source: CopySource, place: bytes, rows: Rows, found: Differences
) -> set[bytes]:
    """The missing paths that must not be deleted from the source."""
    missing, reason = found.missing, ""
    # Only now, after the scan: a deletion of the copy may have begun during it.
    if context.is_damaged(join(place, path) for path in missing):
        reason = "part of the copy itself was deleted"
    elif source.is_zip and _is_whole_package(rows, found):
        reason = "the whole package was deleted from the copy"
    elif source.is_user_source:
        missing = {path for path in missing if not rows[path].added}
        reason = f"it shows your own files in {source.path}"
    else:
        return {path for path in missing if _was_left_out(context, rows, found, path)}
    for path in missing:
        context.notices.restored(join(place, path), reason)
    return set(missing)


def _is_whole_package(rows: Rows, found: Differences) -> bool:
    files = {path for path, row in rows.items() if not row.is_folder}
    return (
        files <= found.missing
        and all(row.is_folder for row in found.changed.values())
        and any(path.endswith(b"package.json") for path in files)
    )


def _was_left_out(context: Context, rows: Rows, found: Differences, path: bytes) -> bool:
    """Whether a power cut or an archiver dropped it. A deletion would move its folder's times."""
    if not system.can_hold(path):  # The copy was made on another system.
        return True
    while path and path in found.missing:
        path = parent_of(path)
    old = rows[path]
    new = found.changed.get(path) or found.touched.get(path) or old
    return new.is_folder and (
        (context.restarted and new.ctime_ns <= old.ctime_ns)
        or (context.moved and new.mtime == old.mtime)
    )


def set_aside(context: Context, place: bytes, rows: Rows, found: Differences, reason: str) -> None:
    """For a source that takes no changes: keep their content outside the copy."""
    for path in found.missing:
        context.notices.restored(join(place, path), reason)
        del rows[path]
    for path, new in found.changed.items():
        if new.is_folder or (path in rows and rows[path].content == new.content):
            rows[path] = new
        else:
            move_out(context, place, rows, path, reason)


def mode_if_saved(source: OpenedSource, top: bytes, intent: Intent) -> int | None:
    """The mode in the source, or 0 for a deletion. None if the intent was not carried out."""
    member = source.member(top, intent.path)
    if _content(member, None) != (intent.row and intent.row.content):
        return None
    return member.mode if member else 0


def rebuild_rows(
    context: Context, source: OpenedSource, place: bytes, record: PlaceRecord, found: Rows
) -> None:
    """Record a place whose record was lost. A file that differs from the source is set aside."""
    members = source.members(record.place.top, record.place.skip)
    for path, new in found.items():
        if new.is_folder or new.digest == EMPTY or _content(members.get(path), None) == new.content:
            record.rows[path] = new
        else:
            move_out(context, place, record.rows, path, "the copy's record was deleted")


class ChangeSaver:
    """Saves the changes of one source's places, one place after the other."""

    def __init__(self, context: Context, source: OpenedSource, announce: Announce) -> None:
        self._announce = announce
        self._context = context
        self._source = source
        self._suffix = b".conflict-" + os.urandom(4).hex().encode()
        #: The files that have been saved, by path in the source. Places share them.
        self.saved: dict[bytes, list[Row]] = {}

    def save(self, place: bytes, record: PlaceRecord, found: Differences) -> None:
        self._place, self._top, self._rows = place, record.place.top, record.rows
        #: The copy's folders that go to another path in the source, or with None to none.
        self._diverted: dict[bytes, bytes | None] = {}
        replaced = {
            path
            for path, new in found.changed.items()
            if path in self._rows and self._rows[path].is_folder != new.is_folder
        }
        deleted = sorted(found.missing | replaced, reverse=True)
        steps = (*((path, None) for path in deleted), *found.changed.items())
        self._announce(Intent(place, path, row) for path, row in steps)
        for path in deleted:
            self._delete(path, self._rows.pop(path))
        for path, new in found.changed.items():
            self._change(path, new)

    def _delete(self, path: bytes, old: Row) -> None:
        member = self._source.member(self._top, path)
        if member is None:
            return
        if _content(member, old) != old.content:
            self._context.notices.deletion_overruled(join(self._place, path))
            return
        try:
            self._source.remove(self._top, path)
        except OSError as error:  # A folder stays for what the other side has put in it.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise

    def _change(self, path: bytes, new: Row) -> None:
        old, folder = self._rows.get(path), parent_of(path)
        try:
            target = self._target(path)
            if target is None:
                raise OSError(errno.EPERM, "the source cannot have its folder")
            if new.is_folder:
                self._change_folder(path, target, old, new)
            else:
                new = self._change_file(path, target, old, new)
        except _Vanished:
            self._rows[folder] = self._rows[folder]._replace(racy=True)
            return
        except OSError as error:
            if error.errno not in _REFUSALS:
                raise
            if not new.is_folder:
                move_out(self._context, self._place, self._rows, path, str(error.strerror))
                return
            self._diverted[path] = None
        wanted_mode = old.wanted_mode if old and old.mode == new.mode else new.mode
        self._rows[path] = new._replace(wanted_mode=wanted_mode, added=old is None or old.added)
        if not new.is_folder:
            self.saved.setdefault(join(self._top, path), []).append(self._rows[path])

    def _target(self, path: bytes) -> bytes | None:
        """Where `path` goes in the source. Makes sure that a folder is there to hold it."""
        unvisited, folder = [], path
        while folder and (folder := parent_of(folder)) not in self._diverted:
            unvisited.append(folder)
        for folder in reversed(unvisited):
            if (target := self._in_its_folder(folder)) is None:
                self._diverted[folder] = None
            else:
                self._change_folder(folder, target, self._rows[folder], self._rows[folder])
        return self._in_its_folder(path)

    def _in_its_folder(self, path: bytes) -> bytes | None:
        folder, _, name = path.rpartition(b"/")
        above = self._diverted[folder] if path else b""
        return None if above is None else join(above, name)

    def _change_folder(self, path: bytes, target: bytes, old: Row | None, new: Row) -> None:
        member = self._source.member(self._top, target)
        if member is not None and not member.is_folder:
            target, member = self._beside(target), None
            self._context.notices.conflict(join(self._place, path), self._suffix)
        if member is None:
            self._source.make_folder(self._top, target, new.mode)
        elif old is not None and old.mode != new.mode != member.mode:
            self._source.set_mode(self._top, target, new.mode)
        self._diverted[path] = target

    def _change_file(self, path: bytes, target: bytes, old: Row | None, new: Row) -> Row:
        """Returns the row of what was read, which may be later than `new`."""
        source, whole = self._source, join(self._place, path)
        saved = self.saved.get(join(self._top, path), [])
        for earlier in saved:
            if earlier.inode == new.inode:
                return earlier
        member = source.member(self._top, target)
        theirs, base = _content(member, old), old and old.content
        keeps_mode = old is not None and old.mode == new.mode
        same_kind = member is not None and stat.S_IFMT(member.mode) == stat.S_IFMT(new.mode)
        mode = member.mode if member and keeps_mode and same_kind else new.mode
        if new.content in (theirs, base):
            if member is not None and same_kind and member.mode != mode:
                source.set_mode(self._top, target, mode)
            return new
        if member is None:
            if old is not None:
                self._context.notices.deletion_overruled(whole)
        elif theirs != base:
            if self._context.restarted and new.digest == EMPTY:
                return new  # We were writing the source's version there.
            self._context.notices.conflict(whole, self._suffix)
            their_time = max((each.ctime_ns for each in saved), default=member.ctime_ns)
            if member.is_folder or their_time > new.ctime_ns:
                target = self._beside(target)
            else:
                beside = self._beside(target)
                source.store(self._top, beside, member.chunks(), member.mode, member.mtime_ns)
        digest = Digest()
        try:
            found, chunks = self._context.disk.open(whole, new)
        except (*GONE, IsADirectoryError):
            raise _Vanished from None

        def read() -> Iterator[bytes]:
            yield from digest.of(chunks)
            if digest.value != new.digest:
                self._announce([Intent(self._place, path, new._replace(digest=digest.value))])

        source.store(self._top, target, read(), mode, found.st_mtime_ns)
        return new._replace(digest=digest.value, racy=new.racy or digest.value != new.digest)

    def _beside(self, path: bytes) -> bytes:
        folder, _, name = path.rpartition(b"/")
        # Cut between characters: APFS takes only whole UTF-8.
        short = name[: NAME_MAX - 2 * len(self._suffix)].decode(errors="ignore").encode()
        stem = name if len(name + self._suffix) <= NAME_MAX else short
        beside = join(folder, stem + self._suffix)
        while self._source.member(self._top, beside) is not None:
            beside += b"~"
        return beside


class _Vanished(Exception):
    """A program has removed the file since the scan. The next scan sees what became of it."""


def _content(member: Member | None, known: Row | None) -> tuple[int, int] | None:
    """As `Row.content`. A file is read only if `known` is not of its present version."""
    if member is None:
        return None
    if member.is_folder:
        return stat.S_IFDIR, 0
    if known is not None and known.version and known.version == member.version:
        return known.content
    try:
        return stat.S_IFMT(member.mode), digest_of(member.chunks())
    except Unreadable:  # A damaged entry, which may still be replaced.
        return known and known.content


def move_out(context: Context, place: bytes, rows: Rows, path: bytes, reason: str) -> None:
    whole = join(place, path)
    rows.pop(path, None)
    if context.disk.has(whole):
        context.disk.allow(parent_of(whole))
        context.notices.set_aside(whole, reason, context.store.set_aside(whole))
