"""Running downloads: one for each zip, however many want it, and only so many at once."""

from __future__ import annotations

import copy
import os
import threading
import weakref
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.remote.address import Remote

if TYPE_CHECKING:
    from concurrent.futures import Future

    from zipoverlay.remote.ahead import Forecast
    from zipoverlay.remote.download import Downloader
    from zipoverlay.yarn.manifest import Manifest

PARALLEL = 8
# Most prefetches are small, and a prefetch only helps if it lands before Node asks.
PARALLEL_PREFETCHES = 24
# How long a cancelled prefetch may need to finish its sync. A slower one is still on the network.
_SYNC_SECONDS = 0.25


@dataclass(slots=True)
class _Lane:
    """Downloads that have not begun, and how many threads work through them."""

    queue: OrderedDict[str, None] = field(default_factory=OrderedDict)
    workers: int = 0


class Fetcher:
    """Downloads zips. Prefetches have their own queue and threads, so that they delay no reader.

    Its threads are daemons, unlike an executor's: no process waits for a download to exit.
    """

    def __init__(self, remote: Remote, root: Path, *, umask: int = 0) -> None:
        """`root` is the project's. `umask` is the user's, if this process clears its own."""
        self._remote = remote
        self._root = root
        self._umask = umask
        self._downloader: Downloader | None
        self._forecast: tuple[Manifest, Forecast] | None = None
        self._is_closed = False
        self._reset()
        _fetchers.add(self)

    def fetch(self, path: str, ahead_in: Manifest | None = None) -> None:
        """Returns once the zip that belongs at `path` is there. Raises EIO if it cannot be.

        With `ahead_in`, the zips that it depends on in that manifest follow in the background.
        """
        download = self.start(path)
        if ahead_in is not None and self._remote.ahead:
            with suppress(ZipOverlayError):  # A damaged manifest only costs the head start.
                self._prefetch(self._forecast_for(ahead_in).after(path))
        if (error := download.exception()) is not None:
            raise copy.copy(error)  # Each reader adds its own file name and traceback.

    def start(self, path: str) -> Future[int]:
        """The download for `path`. Its result is the number of bytes fetched."""
        from concurrent.futures import Future

        with self._lock:
            self._unclaimed.discard(path)
            if path not in self._downloads:
                self._downloads[path] = Future()
                self._prefetches.queue.pop(path, None)
                self._wanted.queue[path] = None
                self._add_worker(self._wanted)
            return self._downloads[path]

    @property
    def downloader(self) -> Downloader:
        from zipoverlay.remote.download import Downloader

        with self._lock:
            if self._downloader is None:
                self._downloader = Downloader(
                    self._remote,
                    self._root,
                    umask=self._umask,
                    connections=PARALLEL + PARALLEL_PREFETCHES,
                )
            return self._downloader

    def cancel_prefetches(self) -> None:
        """For when the program has ended: a zip that lands later would make `rm -r` fail."""
        with self._lock:
            self._prefetches.queue.clear()
            dropped = [self._downloads.pop(path) for path in self._unclaimed]
            self._unclaimed.clear()
        if dropped:
            from concurrent.futures import wait

            wait(dropped, _SYNC_SECONDS)

    def close(self) -> None:
        """Drop the prefetches, the downloads that have not begun, and the idle connections."""
        self._is_closed = True
        self.cancel_prefetches()
        with self._lock:
            while self._wanted.queue:
                dropped = self._downloads.pop(self._wanted.queue.popitem()[0])
                dropped.set_exception(ValueError("the overlay is closed"))
            if self._downloader is not None:
                self._downloader.close()

    def _forecast_for(self, manifest: Manifest) -> Forecast:
        from zipoverlay.remote.ahead import Forecast

        known = self._forecast
        if known is None or known[0] is not manifest:
            known = self._forecast = manifest, Forecast(manifest)
        return known[1]

    def _prefetch(self, paths: list[str]) -> None:
        """These go before the earlier prefetches, since Node walks the graph depth first."""
        missing = [path for path in paths if not os.path.exists(path)]
        with self._lock:
            for path in reversed(missing):
                if not (self._is_closed or path in self._downloads or path in self._failed):
                    self._prefetches.queue[path] = None
                    self._prefetches.queue.move_to_end(path, last=False)
                    self._add_worker(self._prefetches)

    def _add_worker(self, lane: _Lane) -> None:
        if lane.workers < (PARALLEL if lane is self._wanted else PARALLEL_PREFETCHES):
            threading.Thread(target=self._work, args=(lane,), name="download", daemon=True).start()
            lane.workers += 1

    def _work(self, lane: _Lane) -> None:
        while (taken := self._next(lane)) is not None:
            self._run(*taken)

    def _run(self, path: str, download: Future[int]) -> None:
        def is_dropped() -> bool:
            return self._downloads.get(path) is not download

        size, failure = 0, None
        try:
            size = self.downloader.download(path, is_dropped)
        except Exception as error:
            failure = error
        # Off the table first, so that a reader who learns of a failure and asks again gets
        # a new download.
        with self._lock:
            if not is_dropped():
                del self._downloads[path]
                self._unclaimed.discard(path)
                if failure is not None:
                    self._failed.add(path)
                if getattr(failure, "general", False):
                    self._prefetches.queue.clear()
        if failure is None:
            download.set_result(size)
        else:
            download.set_exception(failure)

    def _next(self, lane: _Lane) -> tuple[str, Future[int]] | None:
        from concurrent.futures import Future

        with self._lock:
            if not lane.queue:
                lane.workers -= 1
                return None
            path, _ = lane.queue.popitem(last=False)
            if lane is self._prefetches:
                self._downloads[path] = Future()
                self._unclaimed.add(path)
            return path, self._downloads[path]

    def _reset(self) -> None:
        self._lock = threading.Lock()
        #: Those that are wanted or have begun.
        self._downloads: dict[str, Future[int]] = {}
        self._wanted, self._prefetches = _Lane(), _Lane()
        #: The prefetches that have begun, and that no reader has joined.
        self._unclaimed: set[str] = set()
        #: Not to be prefetched again. A reader who wants one still gets a new download.
        self._failed: set[str] = set()
        self._downloader = None


_fetchers: weakref.WeakSet[Fetcher] = weakref.WeakSet()


def _after_fork() -> None:
    """A child has none of the threads, and must not speak on its parent's connections."""
    for fetcher in _fetchers:
        fetcher._reset()


system.around_fork(after_in_child=_after_fork)
