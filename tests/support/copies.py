"""A copy of a small view, kept without a server: zips, an overlay, and a spec to change."""

import os
import stat
from pathlib import Path
from unittest import mock

from tests.support.zips import Dir, File, Symlink, make_zip
from zipoverlay import OverlayFS, vfs
from zipoverlay.copy import passes
from zipoverlay.copy.copier import Copy
from zipoverlay.copy.store import Store
from zipoverlay.view import Folder, Link, Text, View

HOME = "node_modules/a"
FILES = {
    "package.json": '{"name": "a"}',
    "index.js": "index",
    "run.sh": File("#!/bin/sh\n", 0o755),
    "lib/one.js": "one",
    "lib/deep/two.js": "two",
    "void": Dir(),
    # Windows has none for an ordinary user.
    **({} if os.name == "nt" else {"link": Symlink("index.js")}),
}


class _Catalog(vfs.FolderCatalog):
    def locate(self, name):
        return None if name.startswith(b".node_modules") else super().locate(name)


def package_spec(*names, instances=()):
    """As a project's view: each zip once, and `instances` of the first."""
    packages = {name.encode(): Folder(backing=f"{name}.zip".encode()) for name in names}
    first = f"{names[0]}.zip".encode()
    packages |= {name.encode(): Folder(backing=first, alias=True) for name in instances}
    links = {b"a": Link(f"../.packages/a/{HOME}".encode())}
    return Folder(
        {
            b".gitignore": Text(b"*\n"),
            b".packages": Folder(packages),
            b"node_modules": Folder(links if os.name != "nt" else {}),
        }
    )


class Site:
    """A project with the zips `a` and `b`. `a` also has the instance `twin`."""

    def __init__(self, root, *, create=True):
        self.root = Path(root)
        self.cache, self.overlay = self.root / ".yarn/cache", self.root / ".yarn/overlay"
        self.folder = self.root / ".yarn/view"
        self.a, self.twin = (self.folder / ".packages" / name / HOME for name in ("a", "twin"))
        self.b = self.folder / ".packages/b/node_modules/b"
        self.spec = package_spec("a", "b", instances=["twin"])
        self.view = self.copy = None
        if create:
            self.pack("a", FILES)
            self.pack("b", {"package.json": '{"name": "b"}', "index.js": "b"})

    def pack(self, name, files, home=None):
        home = home or f"node_modules/{name}"
        return make_zip(self.cache / f"{name}.zip", {f"{home}/{p}": v for p, v in files.items()})

    @property
    def store(self):
        return Store(str(self.folder))

    def drop(self):
        passes.drop(self.store)

    def start(self, *, overlay=None, read_only=False):
        """As a new server does."""
        self.close()
        tree = vfs.Tree(
            _Catalog(str(self.cache)), str(overlay or self.overlay), read_only=read_only
        )
        self.view = View(tree, lambda: self.spec)
        self.copy = Copy(self.view, self.store)
        self.copy.sync_from_overlay()
        return self

    def follow(self, spec):
        self.spec = spec
        self.view.refresh()
        self.copy.sync_from_overlay()

    def close(self):
        if self.view is not None:
            self.view.tree.close()

    def sync_to_overlay(self):
        """As any command does."""
        passes.sync_to_overlay(self.store)

    def library(self, overlay=None):
        """As one that was open all along, it syncs nothing."""
        with mock.patch("zipoverlay.library.filesystem.Project", return_value=None):
            return OverlayFS(self.cache, overlay or self.overlay)

    def stored(self, name="a", overlay=None):
        """What the zip and the overlay hold of a package, in the form of `content`."""
        with self.library(overlay) as fs:
            return content(f"{name}.zip/node_modules/{name}", fs)

    def overlay_files(self):
        """The paths of the overlay's own files, from their packages."""
        found = self.overlay.glob("*.zip/node_modules/*/**/*")
        paths = (each.relative_to(self.overlay).parts[3:] for each in found if not each.is_dir())
        return sorted(map("/".join, paths))

    def set_aside(self):
        top = self.root / ".yarn/view-set-aside"
        found = (each for each in top.glob("*/**/*") if each.is_file())
        return {"/".join(each.relative_to(top).parts[1:]): each.read_text() for each in found}


def content(top, fs=None):
    """Each entry's mode, with a file's bytes or a link's target. Pipes and sockets are left out."""
    calls, found, folders = fs or os, {}, [""]
    for folder in folders:
        for name in calls.listdir(f"{top}/{folder}"):
            path = f"{top}/{folder}{name}"
            mode, data = calls.lstat(path).st_mode, None
            if stat.S_ISDIR(mode):
                folders.append(f"{folder}{name}/")
            elif stat.S_ISLNK(mode):
                mode, data = mode | 0o777, calls.readlink(path)  # macOS applies the umask.
            elif stat.S_ISREG(mode):
                data = fs.read_bytes(path) if fs else Path(path).read_bytes()
            else:
                continue
            found[folder + name] = stat.S_IFMT(mode) if os.name == "nt" else mode, data
    return found
