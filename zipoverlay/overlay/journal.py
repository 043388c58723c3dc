"""The recent changes to an overlay, from which its other processes update their indexes.

The journal is a file in the overlay, so it reaches every process that can write there, whatever its
user or container. The first writer makes it, and the last process to leave deletes it. A change is
one append, which takes no lock.

Records may always be lost: to `rm -rf`, a full disk, or a journal that came and went unseen. So
whoever finds another file at its path than the one it was reading looks at the whole overlay, and
a writer that cannot append deletes the journal, which needs no room.
"""

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from zipoverlay import system
from zipoverlay.errors import StorageError
from zipoverlay.overlay import records
from zipoverlay.overlay.doorbell import CHANGES, new_token
from zipoverlay.system import OpenFolder

#: The entry at a path appeared, or has new attributes.
CHANGED = 1
#: The file or directory at a path lost that name.
REMOVED = 2
#: It was renamed to the second path.
MOVED = 3
#: A file has new bytes.
WRITTEN = 4
#: A file is about to lose its name: open it now if someone may be using it.
UNLINKING = 5
#: Anything at or below a path may have changed.
REWORKED = 6
#: Records are missing here. It has no path.
LOST = 7

Change = tuple[int, bytes, bytes]

_NAME = b".journal"
_APPEND = os.O_RDWR | os.O_APPEND
_LARGEST = 4 << 20
_LOCK_SECONDS = 0.1
_TOKEN_DIGITS = 16
_GAP: Change = (LOST, b"", b"")
# Without a journal, changes are slower but as safe. After any other error they would not be.
_HARMLESS = (errno.ENOSPC, errno.EDQUOT, errno.ENOENT)


class Journal:
    def __init__(self, overlay: str, bells: memoryview) -> None:
        self.path = f"{overlay}/{os.fsdecode(_NAME)}"
        self._overlay = overlay
        self._bells = bells
        #: The doorbell's token when the journal was last read.
        self.read_token = self._bells[CHANGES]
        #: The tokens of our own records among those that we have yet to read.
        self._own: set[bytes] = set()
        #: The open file, its inode and device numbers, and how far it has been read.
        self._fd: int | None = None
        self._identity = 0, 0
        self._position = 0
        self._is_writable = False
        #: A shared lock on it, which says that it is in use.
        self._in_use: system.Lock | None = None
        self._open(to_write=False)
        self._position = self._size() or 0

    def read(self, *, to_write: bool = False) -> list[Change]:
        """Other processes' changes since the last call. `to_write` gets ready for `publish`."""
        read_token, self.read_token = self.read_token, self._bells[CHANGES]
        size = self._size()
        if size is not None and (self._is_writable or not to_write):
            return [] if size == self._position else self._decode()
        may_have_lost = self._fd is not None or to_write or read_token != self.read_token
        changes = self._decode()
        self.close(delete=False)
        self._open(to_write=to_write)
        return [*changes, _GAP, *self._decode()] if may_have_lost or self._fd is not None else []

    def publish(self, changes: Iterable[Change]) -> None:
        """Append and ring. `read_token` follows, unless others' records are waiting to be read."""
        token = new_token()
        data = _encode(token, changes)
        try:
            is_appended = self._fd is not None and system.append(self._fd, data) == len(data)
        except OSError:
            is_appended = False
        self._bells[CHANGES] = token
        size = self._size() if is_appended else None
        if size == self._position + len(data) <= _LARGEST:
            self._position, self.read_token = size, token
            return
        self._own.add(b"%016x" % token)
        if size is None:
            self._report_gap()
        elif size > _LARGEST:
            self._delete()
        self._bells[CHANGES] = new_token()

    def lock(self) -> None:
        """Call this after a fork too, since an inherited lock is the parent's as well."""
        inherited, self._in_use = self._in_use, None
        if self._fd is not None:
            with suppress(OSError):
                self._in_use = system.lock(self.path, shared=True, timeout=_LOCK_SECONDS)
        if inherited is not None:
            inherited.leave()

    def close(self, *, delete: bool) -> None:
        """With `delete`, the journal goes if no other process has it open."""
        if self._fd is not None:
            os.close(self._fd)
        in_use, self._in_use, self._fd = self._in_use, None, None
        if in_use is not None:
            with in_use, suppress(OSError):
                if delete and in_use.is_last() and in_use.is_at(self.path):
                    self._delete()

    def _size(self) -> int | None:
        """None unless the file that we have open is still the journal."""
        if self._fd is None:
            return None
        try:
            found = os.lstat(self.path)
        except OSError:
            return None
        is_same = (found.st_ino, found.st_dev) == self._identity
        return found.st_size if is_same and found.st_size >= self._position else None

    def _open(self, *, to_write: bool) -> None:
        for flags in [_APPEND | os.O_CREAT] if to_write else [_APPEND, os.O_RDONLY]:
            with suppress(OSError):
                self._open_with(flags)
                return
        if to_write:
            self._delete()  # It may be another user's.
            try:
                self._open_with(_APPEND | os.O_CREAT)
            except OSError as error:
                if error.errno not in _HARMLESS:
                    raise StorageError(
                        error.errno,
                        f"cannot use {self.path} ({error.strerror}): make the overlay a folder "
                        "that you can write to, or choose another overlay",
                    ) from None

    def _open_with(self, flags: int) -> None:
        folder = OpenFolder(f"{self._overlay}/.")
        found = os.fstat(fd := folder.open(_NAME, flags))
        if not stat.S_ISREG(found.st_mode):
            os.close(fd)
            raise OSError(errno.EIO, "Not a regular file")
        self._fd, self._identity, self._position = fd, (found.st_ino, found.st_dev), 0
        self._is_writable = flags != os.O_RDONLY
        if flags & os.O_CREAT and not found.st_size:
            # Let those use it who may use the overlay, whatever our umask and whoever we are.
            with suppress(OSError):
                shared = folder.status()
                system.set_mode(fd, shared.st_mode & 0o666)
                system.set_owner(fd, (-1 if found.st_uid else shared.st_uid, shared.st_gid))
        self.lock()

    def _decode(self) -> list[Change]:
        if self._fd is None:
            return []
        unread = os.fstat(self._fd).st_size - self._position
        if not 0 <= unread <= 2 * _LARGEST:
            self._position += unread
            return [_GAP]
        payloads, length, damaged = records.decode(system.read_at(self._fd, unread, self._position))
        self._position += length
        own, self._own = self._own, set()
        changes = [_parse(each) for each in payloads if each[:_TOKEN_DIGITS] not in own]
        return [*changes, _GAP] if damaged else changes

    def _report_gap(self) -> None:
        """Our records are in no file, or in one that others have stopped reading."""
        try:
            with open(OpenFolder(f"{self._overlay}/.").open(_NAME, _APPEND), "wb") as file:
                file.write(_encode(0, [_GAP]))
        except OSError:
            self._delete()

    def _delete(self) -> None:
        with suppress(OSError):
            system.remove_file(self.path)


def _encode(token: int, changes: Iterable[Change]) -> bytes:
    # The first NUL ends whatever a killed writer left unfinished. No path holds two slashes.
    return b"\0" + b"".join([records.encode(b"%016x%d%b//%b" % (token, *each)) for each in changes])


def _parse(payload: bytes) -> Change:
    kind = payload[_TOKEN_DIGITS : _TOKEN_DIGITS + 1]
    path, _, other = payload[_TOKEN_DIGITS + 1 :].partition(b"//")
    if not (kind.isdigit() and records.is_path(path) and records.is_path(other or path)):
        return _GAP
    return int(kind), path, other
