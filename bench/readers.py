"""The libraries that can read a package's file, each through its own plainest call.

A reader turns files into `calls`: pairs of a function and its argument, with every archive open
already, so that timing them adds nothing of the harness but one loop.
"""

import functools
import os
import random
import zipfile
from contextlib import ExitStack, closing, contextmanager

from fsspec.implementations.zip import ZipFileSystem

from bench import workspace
from bench.results import DISK, OURS
from zipoverlay import OverlayFS

ZIPFILE = "zipfile"
FSSPEC = "fsspec zip"

SMALL = 4096


@functools.cache
def small_files(count=1000):
    """The same (archive, name) pairs in every run, from all over the project."""
    files = [
        (archive, name)
        for archive, sizes in workspace.listing().items()
        for name, size in sizes.items()
        if size <= SMALL
    ]
    return random.Random(0).sample(files, count)


def call_all(calls):
    return [function(argument) for function, argument in calls]


class Reader(ExitStack):
    def __init__(self, zips):
        super().__init__()
        self.zips = zips
        self.paths = workspace.archives(zips)

    def forget(self):
        """Drop what earlier calls have cached, if this reader caches files or their attributes."""


class Overlay(Reader):
    _fs = None
    size = staticmethod(lambda found: found.st_size)

    def forget(self):
        self.close()
        self._fs = None

    def calls(self, operation, files):
        if self._fs is None:
            overlay = self.enter_context(workspace.scratch()) / "overlay"
            self._fs = self.enter_context(OverlayFS(workspace.cache(self.zips), overlay))
        for archive in {archive for archive, _ in files}:
            self._fs.listdir(self.paths[archive].name)
        function = {"stat": self._fs.stat, "read": self._fs.read_bytes}[operation]
        return [(function, f"{self.paths[archive].name}/{name}") for archive, name in files]


class Disk(Reader):
    size = staticmethod(lambda found: found.st_size)

    def calls(self, operation, files):
        function = {"stat": os.stat, "read": _read_file}[operation]
        root, stored = workspace.unzipped(), workspace.archives("stored")
        return [(function, f"{root}/{stored[archive].stem}/{name}") for archive, name in files]


class _PerArchive(Reader):
    def __init__(self, zips):
        super().__init__(zips)
        self._opened = functools.cache(lambda name: self.enter_context(self.open(self.paths[name])))

    def calls(self, operation, files):
        method = self.methods[operation]
        return [(getattr(self._opened(archive), method), name) for archive, name in files]


class Zipfile(_PerArchive):
    methods = {"stat": "getinfo", "read": "read"}  # noqa: RUF012
    size = staticmethod(lambda found: found.file_size)
    open = staticmethod(zipfile.ZipFile)


class Fsspec(_PerArchive):
    methods = {"stat": "info", "read": "cat_file"}  # noqa: RUF012
    size = staticmethod(lambda found: found["size"])

    @staticmethod
    @contextmanager
    def open(path):
        with closing(ZipFileSystem(str(path))) as opened:
            opened.ls("")
            yield opened


READERS = {OURS: Overlay, DISK: Disk, ZIPFILE: Zipfile, FSSPEC: Fsspec}


def _read_file(path):
    with open(path, "rb", buffering=0) as file:
        return file.read()
