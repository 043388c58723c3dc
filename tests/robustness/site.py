"""A cache with its overlay, and one way to look at it through the library or a mount."""

import os
import stat
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.support.mounts import plain_mount, server_log
from tests.support.zips import Dir, File, Symlink, make_zip
from zipoverlay import OverlayFS
from zipoverlay.vfs import FolderCatalog, Tree, collect, stored_archives

#: Too large to be copied up on the spot.
LARGE = bytes(range(256)) * 4200
PACKAGE = {
    "index.js": b"index",
    "other.js": b"other",
    "link": Symlink("index.js"),
    "lib/one.js": b"one",
    "lib/deep/two.js": b"two",
    "empty": Dir(),
    "sealed": Dir(0o555),
    "sealed/open.js": b"open",
    "sealed/inner": Dir(0o555),
    "sealed/inner/fixed.js": File(b"fixed", 0o444),
}
_YEAR_2001_NS = 10**18


class Site:
    def __init__(self, root):
        self.root = Path(root)
        self.cache = self.root / "cache"
        self.overlay = self.root / "overlay"
        self.view = self.root / "view"

    def fill(self):
        self.zip("a.zip", PACKAGE)
        self.zip("b.zip", {"b.js": b"b"})
        return self

    def zip(self, name, entries, **options):
        return make_zip(self.cache / name, entries, **options)

    def library(self):
        return OverlayFS(self.cache, self.overlay)

    @contextmanager
    def mount(self, *options, at=None):
        with plain_mount(self.cache, at or self.view, "--overlay", self.overlay, *options) as view:
            yield OnDisk(view)

    def front(self, name):
        return self.library() if name == "library" else self.mount()

    def warnings(self, front, caplog):
        return caplog.text if front == "library" else server_log(self.view)

    def snapshot(self):
        """What a process that starts now would see."""
        with self.library() as fs:
            return snapshot(fs)

    def gc(self, *, unused=()):
        with closing(Tree(FolderCatalog(str(self.cache)), str(self.overlay))) as tree:
            stored = stored_archives(tree)
            zips = {os.fsencode(p.name) for p in self.cache.iterdir() if p.name not in unused}
            present, gone = zips.intersection(stored), set(stored) - zips
            return list(collect(tree, gone, present, dry_run=False))


class OnDisk:
    """A real folder behind the methods of `OverlayFS`."""

    def __init__(self, root):
        self.root = root

    def __getattr__(self, name):
        call = getattr(Path, name) if name in ("read_bytes", "write_bytes", "open") else None
        call = call or getattr(os.path if name == "exists" else os, name)
        return lambda path, *rest, **options: call(self.root / path, *rest, **options)

    def rename(self, source, target):
        os.rename(self.root / source, self.root / target)

    def link(self, source, target):
        os.link(self.root / source, self.root / target)

    def symlink(self, target, path):
        os.symlink(target, self.root / path)


def snapshot(fs, top="."):
    """Each path's mode and content, and a file's mtime unless the clock chose it."""
    found = {}
    for name in fs.listdir(top):
        path = os.path.normpath(f"{top}/{name}")
        status = fs.lstat(path)
        mode = stat.filemode(status.st_mode)
        if stat.S_ISDIR(status.st_mode):
            found |= {path: mode} | snapshot(fs, path)
        elif stat.S_ISLNK(status.st_mode):
            found[path] = fs.readlink(path)
        else:
            time = status.st_mtime_ns if status.st_mtime_ns < _YEAR_2001_NS else None
            found[path] = mode, status.st_size, time, fs.read_bytes(path)
    return found


def on_disk(folder):
    """A snapshot of a real folder that also shows any rewrite."""
    times = {path: path.lstat().st_ctime_ns for path in (folder, *folder.rglob("*"))}
    return snapshot(OnDisk(folder)), times


def difference(one, other):
    paths = sorted(path for path in one.keys() | other.keys() if one.get(path) != other.get(path))
    return {path: (repr(one.get(path))[:80], repr(other.get(path))[:80]) for path in paths}


def attempt(call, *arguments):
    """The result, or the errno."""
    try:
        return call(*arguments)
    except OSError as error:
        return error.errno


def append(fs, path, data):
    with fs.open(path, "ab") as file:
        file.write(data)


both_fronts = pytest.mark.parametrize("front", ["library", "mount"])
