"""Running downloads: one for each zip, however many want it, and only so many at once."""

import copy
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from zipoverlay.errors import ZipOverlayError
from zipoverlay.remote.address import Remote
from zipoverlay.remote.ahead import forecast
from zipoverlay.remote.download import Downloader
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.manifest import Manifest

PARALLEL = 8
# Most prefetches are small, and a prefetch only helps if it lands before Node asks.
PARALLEL_PREFETCHES = 24
# How long a dropped prefetch may need to finish its sync. A slower one is still on the network.
_SYNC_SECONDS = 0.25


class _Lane:
    """A queue of paths, and up to `width` threads that call `work` with each.

    The threads are daemons, unlike an executor's: no process waits for a download to exit.
    """

    def __init__(self, width: int, work: Callable[[str], None]) -> None:
        self._width, self._work = width, work
        self._lock = threading.Lock()
        self._queue: deque[str] = deque()
        self.workers = 0

    def add(self, path: str, *, first: bool = False) -> None:
        with self._lock:
            self._queue.insert(0 if first else len(self._queue), path)
            if self.workers < self._width:
                threading.Thread(target=self._drain, name="download", daemon=True).start()
                self.workers += 1

    def clear(self) -> deque[str]:
        """Returns the paths that had yet to begin."""
        with self._lock:
            dropped, self._queue = self._queue, deque()
        return dropped

    def _drain(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self.workers -= 1
                    return
                path = self._queue.popleft()
            self._work(path)


class Fetcher:
    """Downloads zips. Prefetches have a lane of their own, so that they delay no reader.

    A forked child needs a new one: it has none of the threads, and must not speak on its parent's
    connections.
    """

    def __init__(self, remote: Remote, root: Path) -> None:
        """`root` is the project's."""
        self._remote = remote
        self._downloader = Downloader(remote, root, self._is_dropped)
        self._graph_of = lru_cache(maxsize=1)(read_graph)
        self._lock = threading.Lock()
        #: Those that are wanted or have begun.
        self._downloads: dict[str, Future[int]] = {}
        #: The paths that a reader has asked for.
        self._wanted: set[str] = set()
        #: Not to be prefetched again. A reader who wants one still gets a new download.
        self._failed: set[str] = set()
        self._readers = _Lane(PARALLEL, self._download)
        self._prefetches = _Lane(PARALLEL_PREFETCHES, self._prefetch)
        self._is_closed = False

    def fetch(self, path: str, ahead_in: Manifest | None = None) -> None:
        """Returns once the zip that belongs at `path` is there. Raises EIO if it cannot be.

        With `ahead_in`, the zips that it depends on in that manifest follow in the background.
        """
        download = self.start(path)
        if ahead_in is not None and self._remote.ahead:
            with suppress(ZipOverlayError):  # A damaged manifest only costs the head start.
                # These go before the earlier prefetches, since Node walks the graph depth first.
                for needed in reversed(forecast(self._graph_of(ahead_in), ahead_in.archives, path)):
                    if not os.path.exists(needed):
                        self._prefetches.add(needed, first=True)
        if (error := download.exception()) is not None:
            raise copy.copy(error)  # Each reader adds its own file name and traceback.

    def start(self, path: str) -> Future[int]:
        """The download for `path`. Its result is the number of bytes fetched."""
        with self._lock:
            self._wanted.add(path)
            if path not in self._downloads:
                self._downloads[path] = Future()
                self._readers.add(path)
            return self._downloads[path]

    def close(self) -> None:
        """Drop the prefetches, the downloads that have not begun, and the idle connections.

        A zip that lands after the program has ended would make `rm -r` fail.
        """
        with self._lock:
            self._is_closed = True
            for path in self._readers.clear():
                self._downloads.pop(path).set_exception(ValueError("the overlay is closed"))
            dropped = [each for path, each in self._downloads.items() if self._is_dropped(path)]
        wait(dropped, _SYNC_SECONDS)
        self._downloader.close()

    def _is_dropped(self, path: str) -> bool:
        return self._is_closed and path not in self._wanted

    def _prefetch(self, path: str) -> None:
        with self._lock:
            if self._is_closed or path in self._downloads or path in self._failed:
                return
            self._downloads[path] = Future()
        self._download(path)

    def _download(self, path: str) -> None:
        try:
            size = self._downloader.download(path)
        except Exception as error:
            self._failed.add(path)
            if getattr(error, "general", False):
                self._prefetches.clear()
            self._finish(path).set_exception(error)
        else:
            self._finish(path).set_result(size)

    def _finish(self, path: str) -> Future[int]:
        """Off the table first, so that a reader who learns of a failure gets a new download."""
        with self._lock:
            return self._downloads.pop(path)
