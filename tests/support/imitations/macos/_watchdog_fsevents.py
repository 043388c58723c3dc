"""Stands in for watchdog's C extension, so that its FSEvents observer can run on Linux.

As on macOS, a stream is always recursive and reports real paths.
"""

import os
import threading
from contextlib import suppress

_POLL_SECONDS = 0.02


class NativeEvent:
    def __init__(self, path, inode, flags, number):
        self.path, self.inode, self._flags = path, inode, flags

    def __getattr__(self, name):
        return name in self._flags


class Stream:
    def __init__(self, paths, latency):
        (self._top,) = map(os.path.realpath, paths)
        self._stopped = threading.Event()

    def stop(self):
        self._stopped.set()

    def run(self, callback, on_start):
        before = self._snapshot()
        on_start()
        while not self._stopped.wait(_POLL_SECONDS):
            now = self._snapshot()
            events = [
                (*key, {kind, _change(key, before, now)}, 0)
                for key, (kind, _) in (before | now).items()
                if before.get(key) != now.get(key)
            ]
            if events:
                callback(*zip(*events, strict=True))
            before = now

    def _snapshot(self):
        """By path and inode: the kind, and for a file its time."""
        found = {}
        for parent, _, files in os.walk(self._top):
            with suppress(FileNotFoundError):
                found[parent, os.stat(parent).st_ino] = "is_directory", None
                for path in (os.path.join(parent, name) for name in files):
                    status = os.lstat(path)
                    found[path, status.st_ino] = "is_file", status.st_ctime_ns
        return found


def _change(key, before, now):
    return "is_created" if key not in before else "is_modified" if key in now else "is_removed"
