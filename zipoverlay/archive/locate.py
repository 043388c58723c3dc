"""Finding the central directory, from the end of the file."""

from zipoverlay import system
from zipoverlay.archive.faults import Fault, damaged, too_big
from zipoverlay.archive.format import (
    END,
    END64,
    END64_SIGNATURE,
    END_SIGNATURE,
    LOCAL_SIGNATURE,
    LOCATOR,
    LOCATOR_SIGNATURE,
    RECORD_SIGNATURE,
)
from zipoverlay.archive.limits import MAX_DIRECTORY_BYTES

# Nearly every zip ends with its end record, so the longest possible comment is read only second.
_TAIL_SIZES = (LOCATOR.size + END.size, LOCATOR.size + END.size + 0xFFFF)


def locate_directory(fd: int, file_size: int) -> tuple[int, int, int]:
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
    if prefix < 0 or (size and system.read_at(fd, 4, start) != RECORD_SIGNATURE):
        return None
    # A prefix that is itself a zip means that this end record belongs to a zip inside it: one in
    # the comment, or a stored member of a zip whose own end has not been written yet.
    if prefix and (not size or system.read_at(fd, 4, 0) in (LOCAL_SIGNATURE, END_SIGNATURE)):
        return None
    if disk or directory_disk:
        raise Fault("the zip is split over several files", "join the parts into one zip")
    if size > MAX_DIRECTORY_BYTES:
        raise too_big(f"the central directory is over the limit of {MAX_DIRECTORY_BYTES >> 20} MiB")
    return start, size, prefix


def _find_end64(fd: int, locator: bytes, locator_at: int) -> int | None:
    signature, stated = LOCATOR.unpack(locator)
    if signature != LOCATOR_SIGNATURE or locator_at < END64.size:
        return None
    # A prefix makes the stated offset wrong, and extensible data makes the usual place wrong.
    usual = locator_at - END64.size
    for at in (usual, min(stated, usual)):
        if system.read_at(fd, 4, at) == END64_SIGNATURE:
            return at
    return None
