"""One zip's file, whose central directory is found from its end.

A read gives the bytes as they were when the zip was opened, or a fault, and never others.
"""

import os
import stat
import time

from zipoverlay import system
from zipoverlay.archive import format
from zipoverlay.archive.directory import Listing
from zipoverlay.archive.faults import Fault, damaged, stale, too_big, unreadable
from zipoverlay.archive.format import END, END64, END_SIGNATURE, LOCAL, LOCATOR, Record
from zipoverlay.archive.limits import MAX_DIRECTORY_BYTES
from zipoverlay.archive.pool import Pool

# Nearly every zip ends with its end record, so the longest possible comment is read only second.
_TAIL_SIZES = (LOCATOR.size + END.size, LOCATOR.size + END.size + 0xFFFF)
_ZIP_STARTS = format.LOCAL_SIGNATURE, END_SIGNATURE


class ArchiveFile:
    """One zip's file, its central directory as `records`, and the `listing` of those."""

    def __init__(self, path: str, pool: Pool) -> None:
        self.path = path
        #: Its key in the pool. With `self` as the key, the pool would keep `records` alive.
        self.key = object()
        self._pool = pool

        descriptor = pool.open(path)
        try:
            now = time.time_ns()
            status = system.file_status(descriptor.fd)
            if not stat.S_ISREG(status.st_mode):
                raise Fault("this is not a regular file", "move it out of the cache")
            self._records_at, size, self.prefix = _find_directory(descriptor.fd, status.st_size)
            self.records = system.read_at(descriptor.fd, size, self._records_at)
            if len(self.records) < size:
                raise stale()
            self._identity = _identify(status)
            self._trusted_ctime = _settled_ctime(status, now)
            self.listing = Listing(self.records, self._records_at - self.prefix)
            pool.keep(self.key, descriptor)
        except OSError as error:
            raise unreadable(error) from error
        finally:
            # A traceback that someone keeps must not keep the file open.
            del descriptor

    def find_payload(self, record: Record) -> int:
        """The position of a member's payload, which only its local header can tell."""
        header_at = self.prefix + record.offset
        if header_at + LOCAL.size > self._records_at:
            raise damaged("the entry lies outside the zip")
        header = self.read(header_at, LOCAL.size)
        if not header.startswith(format.LOCAL_SIGNATURE):
            raise damaged("the entry's header is damaged")
        position: int = header_at + LOCAL.size + sum(format.LOCAL_LENGTHS.unpack(header))
        if position + record.packed_size > self._records_at:
            raise damaged("the entry lies outside the zip")
        return position

    def read(self, position: int, size: int) -> bytes:
        """Exactly `size` bytes, from a file that was still the same after they were read."""
        descriptor = None
        try:
            if (descriptor := self._pool.descriptors.get(self.key)) is None:
                descriptor = self._pool.open(self.path)
                if not self._is_same(descriptor.fd):
                    raise stale()
                self._pool.keep(self.key, descriptor)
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
        """Whether the path no longer holds the file that was parsed."""
        try:
            status = system.file_status(self.path)
            if _identify(status) != self._identity:
                return True
            if status.st_ctime_ns == self._trusted_ctime:
                return False
            descriptor = self._pool.descriptors.get(self.key) or self._pool.open(self.path)
            return not self._is_same(descriptor.fd)
        except OSError:
            return True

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


def _find_directory(fd: int, file_size: int) -> tuple[int, int, int]:
    """The directory's position and size, and the length of any prefix that offsets leave out."""
    for tail_size in _TAIL_SIZES:
        # The tail starts with room for a zip64 locator, even if that lies before the file.
        tail_at = max(file_size - tail_size, -LOCATOR.size)
        padding = bytes(max(-tail_at, 0))
        tail = padding + system.read_at(fd, tail_size - len(padding), tail_at + len(padding))
        at = len(tail) - END.size + 1
        while (at := tail.rfind(END_SIGNATURE, LOCATOR.size, at + len(END_SIGNATURE) - 1)) >= 0:
            locator, end = tail[at - LOCATOR.size : at], tail[at : at + END.size]
            if (found := _follow(fd, locator, end, tail_at + at, file_size)) is not None:
                return found
    raise damaged("no central directory: this is not a zip, or only part of one")


def _follow(
    fd: int, locator: bytes, end: bytes, end_at: int, file_size: int
) -> tuple[int, int, int] | None:
    """Where an end record leads, or None if these bytes only look like the zip's end record."""
    disk, directory_disk, size, offset, comment_length = END.unpack(end)
    if end_at + END.size + comment_length > file_size:
        return None
    end64_at = _find_end64(fd, locator, end_at - LOCATOR.size)
    if end64_at is not None:
        end_at = end64_at
        end64 = system.read_at(fd, END64.size, end_at).ljust(END64.size, b"\0")
        _, disk, directory_disk, size, offset = END64.unpack(end64)

    start = end_at - size
    prefix = start - offset
    if prefix < 0 or (size and system.read_at(fd, 4, start) != format.RECORD_SIGNATURE):
        return None
    # A prefix that is itself a zip means that this end record belongs to a zip inside it: one in
    # the comment, or a stored member of a zip whose own end has not been written yet.
    if prefix and (not size or system.read_at(fd, 4, 0) in _ZIP_STARTS):
        return None
    if disk or directory_disk:
        raise Fault("the zip is split over several files", "join the parts into one zip")
    if size > MAX_DIRECTORY_BYTES:
        raise too_big(f"the central directory is over the limit of {MAX_DIRECTORY_BYTES >> 20} MiB")
    return start, size, prefix


def _find_end64(fd: int, locator: bytes, locator_at: int) -> int | None:
    signature, stated = LOCATOR.unpack(locator)
    if signature != format.LOCATOR_SIGNATURE or locator_at < END64.size:
        return None
    # A prefix makes the stated offset wrong, and extensible data makes the usual place wrong.
    usual = locator_at - END64.size
    for at in (usual, min(stated, usual)):
        if system.read_at(fd, 4, at) == format.END64_SIGNATURE:
            return at
    return None
