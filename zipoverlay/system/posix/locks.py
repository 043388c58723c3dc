"""The calls behind a `Lock`."""

import errno
import fcntl
import os

from zipoverlay.errors import os_error
from zipoverlay.system.portable import AnyPath
from zipoverlay.system.posix.files import open_file
from zipoverlay.system.posix.folders import OpenFolder


class Lockable:
    def __init__(self, path: AnyPath, inside: OpenFolder | None, create: bool) -> None:
        opener, flags = inside.open if inside else open_file, os.O_CREAT if create else 0
        try:
            # For writing where possible: NFS needs that for an exclusive lock (flock(2)).
            self._fd = opener(path, flags | os.O_RDWR, 0o644)
        except OSError:  # A folder, or a file that we may only read. Any other error comes again.
            self._fd = opener(path, flags | os.O_RDONLY, 0o644)
        #: Of the locked file or folder, from before the wait for it.
        self.status = os.fstat(self._fd)

    def try_lock(self, *, shared: bool) -> bool:
        try:
            fcntl.flock(self._fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno == errno.EBADF:  # On NFS, a file that is only open for reading.
                raise os_error(errno.EACCES) from error
            raise
        return True

    def pause(self) -> None:
        """Give the lock up, but keep it ready to be taken again."""
        if self._fd >= 0:
            fcntl.flock(self._fd, fcntl.LOCK_UN)

    def leave(self) -> None:
        """Let go of a lock that a forked parent or child shares, and leave it to them."""
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1
