"""What each platform can do, and the helpers that need no native call."""

import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

AnyPath = str | bytes | os.PathLike[str]

#: Whether a name that is not UTF-8 can be spelt at all.
HAS_BYTE_NAMES = sys.platform != "win32"
#: Whether every user can make a symlink. If not, a link leads only to a folder, by its full path.
HAS_SYMLINKS = sys.platform != "win32"
#: Whether a script needs a `.cmd` file to be a command.
RUNS_BATCH_FILES = sys.platform == "win32"
#: Whether there is `sync_disk`.
CAN_SYNC_DISK = sys.platform == "linux"

_FIRST_PAUSE_SECONDS = 0.0001
_LONGEST_PAUSE_SECONDS = 0.005

_LONGEST_LINE = 1 << 20


class LineReader(ABC):
    """The half of a `Connection` that splits what it receives into lines."""

    _unread = b""

    def receive(self, timeout: float | None = None) -> bytes | None:
        """None once the peer has gone. Raises `TimeoutError` after `timeout` seconds of silence."""
        while b"\n" not in self._unread:
            received = self._read(timeout)
            if not received or len(self._unread) > _LONGEST_LINE:
                return None
            self._unread += received
        line, _, self._unread = self._unread.partition(b"\n")
        return line

    @abstractmethod
    def _read(self, timeout: float | None) -> bytes:
        """Empty once either end is closed. Raises `TimeoutError`."""


def fold_name(name: bytes) -> str:
    """Equal for names that are one on a disk that ignores case and Unicode form."""
    from unicodedata import normalize

    # Unicode's canonical caseless match.
    return normalize("NFD", normalize("NFD", name.decode(errors="surrogateescape")).casefold())


def names_in(folder: str | os.PathLike[str]) -> list[str]:
    """A folder's entries; none if it is missing or cannot be read."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


def mtime_ns(path: AnyPath, *, follow: bool = True) -> int:
    """0 if it is missing or cannot be reached."""
    with suppress(OSError):
        return os.stat(path, follow_symlinks=follow).st_mtime_ns
    return 0


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def write_all(fd: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def wait_until(succeeds: Callable[[], bool], deadline: float) -> bool:
    """Polls, for a lock whose blocking form has no timeout."""
    pause = _FIRST_PAUSE_SECONDS
    while not succeeds():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.2, _LONGEST_PAUSE_SECONDS)
    return True
