"""One package three ways, behind one set of methods: unzipped, through the library, and mounted."""

import os
import stat
from pathlib import Path

from tests.support.zips import Dir, File, Symlink
from zipoverlay import OverlayFS
from zipoverlay.archive import DEFAULT_MTIME_NS

PACKAGE = {
    "index.js": b"module.exports = 1;\n",
    "empty.txt": b"",
    "big.bin": bytes(range(256)) * 1200,
    "run.sh": File(b"#!/bin/sh\necho ran\n", 0o755),
    "fixed.txt": File(b"fixed", 0o444),
    "lib/a.js": b"aaa",
    "lib/b.js": b"bbbb",
    "lib/deep/c.js": b"ccccc",
    "src/a.js": b"source",
    "void": Dir(),
    "sealed": Dir(0o555),
    "sealed/inside.txt": b"inside",
    "link": Symlink("lib/a.js"),
    "lib-link": Symlink("lib"),
}


def unzip(entries, folder):
    """What a real directory with the content of `make_zip(entries)` looks like."""
    folder.mkdir(parents=True)
    modes = {}
    for name, value in entries.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, Symlink):
            path.symlink_to(value.target)
        elif isinstance(value, Dir):
            path.mkdir(exist_ok=True)
            modes[path] = value.mode
        else:
            path.write_bytes(value.data if isinstance(value, File) else value)
            path.chmod(value.mode if isinstance(value, File) else 0o644)
    for path in (folder, *folder.rglob("*")):
        if path.is_dir() and not path.is_symlink():
            path.chmod(modes.get(path, 0o755))
        os.utime(path, ns=(DEFAULT_MTIME_NS,) * 2, follow_symlinks=False)
    return folder


class _Os:
    """The methods of `OverlayFS`, as the operating system does them."""

    open = staticmethod(open)
    exists = staticmethod(os.path.exists)

    def __getattr__(self, name):
        if hasattr(os, name):
            return getattr(os, name)
        return lambda path, *arguments, **options: getattr(Path(path), name)(*arguments, **options)

    # `Path` would drop a final slash.
    def read_bytes(self, path):
        with open(path, "rb") as file:
            return file.read()

    def write_bytes(self, path, data):
        with open(path, "wb") as file:
            return file.write(data)

    def link(self, source, target):
        os.link(source, target, follow_symlinks=False)


class Side:
    """Calls the methods of `OverlayFS`, or their originals, with paths relative to `root`."""

    def __init__(self, root, methods=None):
        self.root = os.fspath(root)
        self.methods = methods or _Os()

    def path(self, relative):
        return f"{self.root}/{relative}" if relative else self.root

    def __getattr__(self, name):
        def call(*arguments, **options):
            arguments = list(arguments)
            for index in {"rename": (0, 1), "link": (0, 1), "symlink": (1,)}.get(name, (0,)):
                arguments[index] = self.path(arguments[index])
            return getattr(self.methods, name)(*arguments, **options)

        return call

    def names(self, path=""):
        return sorted(self.listdir(path))

    def remove_tree(self, path):
        for name in self.listdir(path):
            if stat.S_ISDIR(self.lstat(f"{path}/{name}").st_mode):
                self.remove_tree(f"{path}/{name}")
            else:
                self.unlink(f"{path}/{name}")
        self.rmdir(path)

    def snapshot(self, top=""):
        """Everything about a tree that all sides must agree on. Also checks its inode numbers."""
        found, stack, owners = {}, [top], {}
        while stack:
            folder = stack.pop()
            for name in self.names(folder):
                path = f"{folder}/{name}" if folder else name
                shown = self.lstat(path)
                content = None
                if stat.S_ISDIR(shown.st_mode):
                    stack.append(path)
                elif stat.S_ISLNK(shown.st_mode):
                    content = self.readlink(path)
                else:
                    content = shown.st_size, self.read_bytes(path)
                first_name = owners.setdefault(shown.st_ino, path)
                untouched = shown.st_mtime_ns == DEFAULT_MTIME_NS
                found[path] = (shown.st_mode, shown.st_nlink, untouched, first_name, content)
        return found


def index_of(fs, archive):
    """The index's records for one archive, as plain values."""
    tree = fs._tree
    root = tree.run(tree.root, archive.encode())
    with tree.lock:
        records = {each.path: each for each in root.subtree()}
        indexed = {each for each in tree.index.records.values() if each.layer is root.layer}
        assert indexed == set(records.values())
        assert all(tree.index.find(path) is each for path, each in records.items())
        return {
            path: (each.stored, dict(each.upper), each.lower.keys() - each.deleted)
            for path, each in records.items()
        }


def assert_index_is_current(fs, cache, archive):
    with OverlayFS(cache, fs._tree.store.root, read_only=True) as rebuilt:
        assert index_of(fs, archive) == index_of(rebuilt, archive)
