"""The recent changes to an overlay, from which its other processes update their indexes.

The journal is a file in the overlay, so it reaches every process that can write there, whatever its
user or container. The first writer makes it, and the last process to leave deletes it. A change is
one append, which takes no lock.

Records may always be lost: to `rm -rf`, a full disk, or a journal that came and went unseen. So
whoever finds another file at its path than the one it was reading looks at the whole overlay, and
a writer that cannot append deletes the journal, which needs no room.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from zipoverlay import system
from zipoverlay.errors import StorageError
from zipoverlay.overlay import records
from zipoverlay.overlay.doorbell import CHANGES, Doorbell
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
_LARGEST = 4 << 20
_LOCK_SECONDS = 0.1
_TOKEN_DIGITS = 16
_GAP: Change = (LOST, b"", b"")
# Without a journal, changes are slower but as safe. After any other error they would not be.
_HARMLESS = (errno.ENOSPC, errno.EDQUOT, errno.ENOENT)


class Journal:
    def __init__(self, overlay: str, doorbell: Doorbell) -> None:
        self.path = f"{overlay}/{os.fsdecode(_NAME)}"
        self._overlay = overlay
        self._doorbell = doorbell
        #: The doorbell's token when the journal was last read.
        self.read_token = doorbell.tokens[CHANGES]
        self._file: _File | None = None
        #: The tokens of our own records among those that we have yet to read.
        self._own: set[bytes] = set()
        with suppress(OSError):
            self._file = _File(overlay, write=False)
            self._file.position = self._file.status.st_size

    def read(self, *, to_write: bool = False) -> list[Change]:
        """Other processes' changes since the last call. `to_write` gets ready for `publish`."""
        read_token, self.read_token = self.read_token, self._doorbell.tokens[CHANGES]
        old, size = self._file, self._size()
        if old is not None and size is not None and (old.writable or not to_write):
            return [] if size == old.position else self._decode(old)
        new = self._file = self._open(write=to_write)
        if old is None and new is None:
            return [_GAP] if to_write or read_token != self.read_token else []
        changes = self._decode(old) if old else []
        if old and new and os.path.samestat(old.status, new.status):
            new.position = old.position
        else:
            changes.append(_GAP)
        if old:
            old.close(delete=False)
        return changes + (self._decode(new) if new else [])

    def publish(self, changes: Iterable[Change]) -> None:
        """Append and ring. `read_token` follows, unless others' records are waiting to be read."""
        token, file = self._doorbell.next_token(), self._file
        data = _encode(token, changes)
        appended = file is not None and file.append(data)
        self._doorbell.tokens[CHANGES] = token
        size = self._size() if appended else None
        if file is not None and size == file.position + len(data) <= _LARGEST:
            file.position, self.read_token = size, token
            return
        self._own.add(b"%016x" % token)
        if size is None:
            self._report_gap()
        elif size > _LARGEST:
            self._delete()
        self._doorbell.tokens[CHANGES] = self._doorbell.next_token()

    def after_fork(self) -> None:
        if self._file is not None:
            self._file.lock()

    def close(self, *, delete: bool) -> None:
        """With `delete`, the journal goes if no other process has it open."""
        if self._file is not None:
            self._file.close(delete=delete)

    def _size(self) -> int | None:
        """None unless the file that we have open is still the journal."""
        if self._file is None:
            return None
        try:
            found = os.lstat(self.path)
        except OSError:
            return None
        is_same = os.path.samestat(found, self._file.status)
        return found.st_size if is_same and found.st_size >= self._file.position else None

    def _open(self, *, write: bool) -> _File | None:
        with suppress(OSError):
            return _File(self._overlay, write=write)
        if not write:
            return None
        self._delete()  # It may be another user's.
        try:
            return _File(self._overlay, write=True)
        except OSError as error:
            if error.errno in _HARMLESS:
                return None
            raise StorageError(
                error.errno,
                f"cannot use {self.path} ({error.strerror}): "
                "make the overlay a folder that you can write to, or choose another overlay",
            ) from None

    def _decode(self, file: _File) -> list[Change]:
        size = os.fstat(file.fd).st_size
        if not 0 <= size - file.position <= 2 * _LARGEST:
            file.position = size
            return [_GAP]
        data = system.read_at(file.fd, size - file.position, file.position)
        payloads, length, damaged = records.decode(data)
        file.position += length
        own, self._own = self._own, set()
        changes = [_parse(each) for each in payloads if each[:_TOKEN_DIGITS] not in own]
        return [*changes, _GAP] if damaged else changes

    def _report_gap(self) -> None:
        """Our records are in no file, or in one that others have stopped reading."""
        with suppress(OSError):
            fd = _folder(self._overlay).open(_NAME, os.O_WRONLY | os.O_APPEND)
            with open(fd, "wb") as file:
                file.write(_encode(0, [_GAP]))
            return
        self._delete()

    def _delete(self) -> None:
        with suppress(OSError):
            system.remove_file(self.path)


class _File:
    """An open journal. A shared lock on it says that it is in use."""

    def __init__(self, overlay: str, *, write: bool) -> None:
        self.writable = write
        self.position = 0
        self._path = f"{overlay}/{os.fsdecode(_NAME)}"
        self._in_use: system.Lock | None = None
        folder = _folder(overlay)
        self.fd = folder.open(_NAME, os.O_RDWR | os.O_APPEND | os.O_CREAT if write else os.O_RDONLY)
        self.status = os.fstat(self.fd)
        if not stat.S_ISREG(self.status.st_mode):
            os.close(self.fd)
            raise OSError(errno.EIO, "Not a regular file")
        if write and not self.status.st_size:
            self._share(folder.status())
        self.lock()

    def lock(self) -> None:
        """Also after a fork, since an inherited lock is the parent's too."""
        inherited, self._in_use = self._in_use, None
        with suppress(OSError):
            self._in_use = system.lock(self._path, shared=True, timeout=_LOCK_SECONDS)
        if inherited is not None:
            inherited.leave()

    def append(self, data: bytes) -> bool:
        try:
            return self.writable and system.append(self.fd, data) == len(data)
        except OSError:
            return False

    def close(self, *, delete: bool) -> None:
        os.close(self.fd)
        if self._in_use is not None:
            with self._in_use, suppress(OSError):
                if delete and self._in_use.is_last() and self._in_use.is_at(self._path):
                    system.remove_file(self._path)

    def _share(self, folder: os.stat_result) -> None:
        """Let those use it who may use the overlay, whatever our umask and whoever we are."""
        with suppress(OSError):
            system.set_mode(self.fd, folder.st_mode & 0o666)
            is_root = self.status.st_uid == 0
            system.set_owner(self.fd, (folder.st_uid if is_root else -1, folder.st_gid))


def _folder(overlay: str) -> OpenFolder:
    return OpenFolder(f"{overlay}/.")


def _encode(token: int, changes: Iterable[Change]) -> bytes:
    # The first NUL ends whatever a killed writer left unfinished. No path holds two slashes.
    return b"\0" + b"".join(records.encode(b"%016x%d%b//%b" % (token, *each)) for each in changes)


def _parse(payload: bytes) -> Change:
    kind = payload[_TOKEN_DIGITS : _TOKEN_DIGITS + 1]
    path, _, other = payload[_TOKEN_DIGITS + 1 :].partition(b"//")
    if not (kind.isdigit() and records.is_path(path) and records.is_path(other or path)):
        return _GAP
    return int(kind), path, other
