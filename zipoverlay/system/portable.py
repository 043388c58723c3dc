"""What is the same on every platform, and what their halves share."""

import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import attrgetter

signed_fields = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns", "st_mode")

_SECOND = 10**9
# Several ticks of the kernel's clock; on a disk that keeps whole seconds, one tick of FAT's.
_TICK_NS = _SECOND // 20
_COARSE_TICK_NS = 2 * _SECOND + _TICK_NS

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


def identity(status: os.stat_result) -> tuple[int, int]:
    """What tells a file from every other that exists at the same time."""
    return status.st_dev, status.st_ino


def file_version(status: os.stat_result) -> tuple[int, ...]:
    """Differs once a file has been written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def signature(found: os.stat_result) -> int:
    """64 bits that differ once the file has changed, unless that was within `until_settled`."""
    return hash(signed_fields(found))


def until_settled(changed_ns: int, now_ns: int | None = None) -> float:
    """For how many more seconds a second change could be given the same time as this one."""
    tick = _TICK_NS if changed_ns % _SECOND else _COARSE_TICK_NS
    age = (now_ns or time.time_ns()) - changed_ns
    # A time far ahead is from before the clock was set back, and will not be given again soon.
    return (tick - age) / _SECOND if -tick < age < tick else 0


def fold_name(name: bytes) -> str:
    """Equal for names that are one on a disk that ignores case and Unicode form."""
    from unicodedata import normalize

    # Unicode's canonical caseless match.
    return normalize("NFD", normalize("NFD", name.decode(errors="surrogateescape")).casefold())


def cache_folder() -> str:
    """The user's, which need not exist. The plugin finds the same one for its saved installs."""
    if not os.path.isabs(cache := os.environ.get("XDG_CACHE_HOME", "")):
        usual = {"win32": "~/AppData/Local", "darwin": "~/Library/Caches"}
        cache = os.path.expanduser(usual.get(sys.platform, "~/.cache"))
    return os.path.abspath(os.path.join(cache, "zipoverlay"))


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
