"""The bytes of one zip as they were when it was opened: those, or a fault, and never others."""

import os
import stat
import time

from zipoverlay import system
from zipoverlay.archive.faults import Fault, damaged, stale, unreadable
from zipoverlay.archive.format import LOCAL, LOCAL_LENGTHS, LOCAL_SIGNATURE, Record
from zipoverlay.archive.locate import locate_directory
from zipoverlay.archive.pool import Descriptor, Pool, Slot


class ArchiveFile:
    """One zip's file and its central directory, `records`."""

    def __init__(self, path: str, pool: Pool) -> None:
        self.path = path
        self.slot = Slot()
        self._pool = pool

        descriptor = pool.open(path)
        try:
            now = time.time_ns()
            status = system.file_status(descriptor.fd)
            if not stat.S_ISREG(status.st_mode):
                raise Fault("this is not a regular file", "move it out of the cache")
            self._records_at, size, self.prefix = locate_directory(descriptor.fd, status.st_size)
            self.records = system.read_at(descriptor.fd, size, self._records_at)
            if len(self.records) < size:
                raise stale()
            self._identity = _identify(status)
            self._trusted_ctime = _settled_ctime(status, now)
            pool.keep(self.slot, descriptor)
        except OSError as error:
            raise unreadable(error) from error
        finally:
            # A traceback that someone keeps must not keep the file open.
            del descriptor

    @property
    def payload_room(self) -> int:
        return self._records_at - self.prefix

    def find_payload(self, record: Record) -> int:
        """The position of a member's payload, which only its local header can tell."""
        header_at = self.prefix + record.offset
        if header_at + LOCAL.size > self._records_at:
            raise damaged("the entry lies outside the zip")
        header = self.read(header_at, LOCAL.size)
        if not header.startswith(LOCAL_SIGNATURE):
            raise damaged("the entry's header is damaged")
        position: int = header_at + LOCAL.size + sum(LOCAL_LENGTHS.unpack(header))
        if position + record.packed_size > self._records_at:
            raise damaged("the entry lies outside the zip")
        return position

    def read(self, position: int, size: int) -> bytes:
        """Exactly `size` bytes, from a file that was still the same after they were read."""
        descriptor = None
        try:
            descriptor = self.slot.descriptor or self._reopen()
            data = system.read_at(descriptor.fd, size, position)
            # One call gives at most 2 GiB.
            while len(data) < size and (
                more := system.read_at(descriptor.fd, size - len(data), position + len(data))
            ):
                data += more
            if len(data) < size or not self._is_same(descriptor.fd):
                raise stale()
        except (FileNotFoundError, NotADirectoryError):
            raise stale() from None
        except OSError as error:
            raise unreadable(error) from error
        finally:
            del descriptor
        return data

    def changed(self) -> bool:
        try:
            status = system.file_status(self.path)
            if _identify(status) != self._identity:
                return True
            if status.st_ctime_ns == self._trusted_ctime:
                return False
            descriptor = self.slot.descriptor or self._pool.open(self.path)
            return not self._is_same(descriptor.fd)
        except OSError:
            return True

    def _reopen(self) -> Descriptor:
        descriptor = self._pool.open(self.path)
        if not self._is_same(descriptor.fd):
            del descriptor
            raise stale()
        self._pool.keep(self.slot, descriptor)
        return descriptor

    def _is_same(self, fd: int) -> bool:
        now = time.time_ns()
        status = system.file_status(fd)
        if _identify(status) != self._identity:
            return False
        if status.st_ctime_ns == self._trusted_ctime:
            return True
        # A new ctime is as likely a chmod, a link or an unlink as a rewrite that put the mtime
        # back. The records hold every member's CRC, so they tell the two apart.
        if system.read_at(fd, len(self.records), self._records_at) != self.records:
            return False
        self._trusted_ctime = _settled_ctime(status, now)
        return True


def _identify(status: os.stat_result) -> tuple[int, int, int, int]:
    return *system.identity(status), status.st_size, status.st_mtime_ns


def _settled_ctime(status: os.stat_result, now: int) -> int | None:
    """The file's ctime, if any write after `now` is sure to change it."""
    return None if system.until_settled(status.st_ctime_ns, now) else status.st_ctime_ns
