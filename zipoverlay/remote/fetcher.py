"""Running downloads: one for each zip, however many want it, and only so many at once."""

from __future__ import annotations

import copy
import os
import threading
import weakref
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING

from zipoverlay.remote.address import Remote

if TYPE_CHECKING:
    from concurrent.futures import Future

    from zipoverlay.remote.download import Downloader

PARALLEL = 8


class Fetcher:
    """Its threads are daemons, unlike an executor's: no process waits for a download to exit."""

    def __init__(self, remote: Remote, root: Path, *, umask: int = 0) -> None:
        """`root` is the project's. `umask` is the user's, if this process clears its own."""
        self._remote = remote
        self._root = root
        self._umask = umask
        self._downloader: Downloader | None
        self._reset()
        _fetchers.add(self)

    def fetch(self, path: str) -> None:
        """Returns once the zip that belongs at `path` is there. Raises EIO if it cannot be."""
        if (error := self.start(path).exception()) is not None:
            raise copy.copy(error)  # Each reader adds its own file name and traceback.

    def start(self, path: str) -> Future[int]:
        """The download for `path`. Its result is the number of bytes fetched."""
        from concurrent.futures import Future

        with self._lock:
            if path not in self._downloads:
                self._downloads[path] = Future()
                self._queue.append(path)
                if self._workers < PARALLEL:
                    threading.Thread(target=self._work, name="download", daemon=True).start()
                    self._workers += 1
            return self._downloads[path]

    @property
    def downloader(self) -> Downloader:
        from zipoverlay.remote.download import Downloader

        with self._lock:
            if self._downloader is None:
                self._downloader = Downloader(
                    self._remote, self._root, umask=self._umask, connections=PARALLEL
                )
            return self._downloader

    def close(self) -> None:
        """Drop the downloads that have not begun, and the idle connections."""
        with self._lock:
            while self._queue:
                dropped = self._downloads.pop(self._queue.pop())
                dropped.set_exception(ValueError("the overlay is closed"))
            if self._downloader is not None:
                self._downloader.close()

    def _work(self) -> None:
        while (path := self._next()) is not None:
            size, failure = 0, None
            try:
                size = self.downloader.download(path)
            except Exception as error:
                failure = error
            # Off the table first, so that a reader who hears of a failure and asks again gets
            # a new download.
            with self._lock:
                download = self._downloads.pop(path)
            if failure is None:
                download.set_result(size)
            else:
                download.set_exception(failure)

    def _next(self) -> str | None:
        with self._lock:
            if self._queue:
                return self._queue.popleft()
            self._workers -= 1
            return None

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._downloads: dict[str, Future[int]] = {}
        self._queue: deque[str] = deque()
        self._workers = 0
        self._downloader = None


_fetchers: weakref.WeakSet[Fetcher] = weakref.WeakSet()


def _after_fork() -> None:
    """A child has none of the threads, and must not speak on its parent's connections."""
    for fetcher in _fetchers:
        fetcher._reset()


os.register_at_fork(after_in_child=_after_fork)
