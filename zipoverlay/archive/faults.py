"""What can be wrong with a zip, and how the user is told."""

import errno
import os

from zipoverlay.errors import StorageError, printable

_LONGEST_NAME_SHOWN = 300


class ArchiveError(StorageError):
    """A zip or a member that cannot be read: ESTALE if it changed, EFBIG past a limit, else EIO."""


class Fault(Exception):
    """A cause and its remedy, raised by code that does not know which zip it is reading."""

    def __init__(self, cause: str, remedy: str, code: int = errno.EIO) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.code = code

    def located(self, path: str, member: bytes | None = None) -> ArchiveError:
        names = [os.path.basename(path)]
        if member is not None:
            names.append(member.decode(errors="backslashreplace"))
        return ArchiveError(self.code, printable(": ".join([*map(_shortened, names), str(self)])))


def damaged(cause: str) -> Fault:
    return Fault(cause, "delete the zip and fetch it again (yarn install)")


def too_big(cause: str) -> Fault:
    remedy = "check where the zip came from, and unpack it with another tool if you trust it"
    return Fault(cause, remedy, errno.EFBIG)


def stale() -> Fault:
    return Fault("the zip changed while it was in use", "open the file again", errno.ESTALE)


def unreadable(error: OSError) -> Fault:
    return Fault(f"the zip cannot be read ({error.strerror})", "check the file and its disk")


def _shortened(name: str) -> str:
    return name[:_LONGEST_NAME_SHOWN] + "..." if len(name) > _LONGEST_NAME_SHOWN else name
