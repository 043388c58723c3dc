"""One project in several checkouts: stock Yarn's, which gives the right value, and each back end's.

The fixture `checkouts` in conftest.py makes them, and unmounts them afterwards.
"""

import hashlib
import os
import stat
from dataclasses import dataclass

from tests.support.mounts import mounted_below
from tests.support.needs import lack
from tests.support.yarn import YarnProject, create_project

LINKERS = ("node-modules", "pnpm")
BACKENDS = ("copy", "fuse")
#: The environment of a Yarn that leaves zipoverlay out.
STOCK = {"ZIPOVERLAY_DISABLE": "1"}
#: As an install script, it notes where it ran.
NOTE_BUILD = 'pwd >> "$PROJECT_CWD/builds.log"'


@dataclass
class Checkout(YarnProject):
    backend: str | None = None
    """None on stock Yarn."""

    def enable(self, backend):
        self.backend = backend
        self.zipoverlay("enable", "--backend", backend)

    def zipoverlay(self, *arguments, **options):
        return self.run("zipoverlay", *arguments, **options)

    def read(self, path):
        return (self.root / path).read_text()

    def tree(self):
        """The mode, and the link's target or the file's digest, of all in each `node_modules`."""
        found = {}
        for parent, folders, files in os.walk(self.root):
            if parent == str(self.root):
                folders[:] = set(folders) - {".git", ".yarn"}
            for name in (*folders, *files):
                path = os.path.relpath(whole := os.path.join(parent, name), self.root)
                if "node_modules" in path.split(os.sep):
                    found[path] = _describe(whole, self.root)
        return found

    def take_builds(self):
        """The folders in which `NOTE_BUILD` has run since the last call."""
        log = self.root / "builds.log"
        folders = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return sorted(os.path.relpath(folder, self.root) for folder in folders)

    def mounts(self):
        return mounted_below(self.root)

    def close(self):
        if self.mounts():
            self.zipoverlay("unmount", "--force")


def _describe(path, root):
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return "link", os.readlink(path).replace(str(root), "<root>")
    if stat.S_ISDIR(mode):
        return stat.filemode(mode), None
    with open(path, "rb") as file:
        return stat.filemode(mode), hashlib.sha1(file.read()).hexdigest()


def _tail(done):
    return "\n".join((done.stdout + done.stderr).splitlines()[-8:])


def differences(expected, actual):
    """Of two results of `Checkout.tree`: each path that differs, with both values."""
    paths = sorted(expected.keys() | actual.keys())
    return {p: (expected.get(p), actual.get(p)) for p in paths if expected.get(p) != actual.get(p)}


def assert_same_tree(expected, actual, about=""):
    found = differences(expected, actual)
    lines = [f"{path}: expected {a}, found {b}" for path, (a, b) in found.items()]
    assert not found, "\n".join([f"{about}: {len(lines)} paths differ", *lines[:15]])


class Checkouts:
    """Makes checkouts in `folder`, each with a home and caches of its own."""

    def __init__(self, folder, registry=None):
        self.folder, self.registry, self.made = folder, registry, []

    def make(self, package_json, files=None, *, linker, backend=None, yarnrc=None, **options):
        """Nothing is installed yet. `options` are those of `create_project`."""
        root = self.folder / f"{len(self.made)}-{backend or 'stock'}" / "my pröject"
        yarnrc = {"nodeLinker": linker, **(yarnrc or {})}
        options = {"registry": self.registry, **options}
        project = create_project(root, package_json, files, yarnrc=yarnrc, install=False, **options)
        project.env.pop("ZIPOVERLAY_BACKEND", None)
        self.made.append(checkout := Checkout(**vars(project)))
        if backend is not None:
            checkout.enable(backend)
        return checkout

    def twins(self, *arguments, backends=BACKENDS, **options):
        usable = [each for each in backends if each != "fuse" or not lack("fuse")]
        return Twins([self.make(*arguments, backend=each, **options) for each in (None, *usable)])

    def close(self):
        for checkout in self.made:
            checkout.close()


class Twins:
    """A stock checkout and enabled ones, which are given the same commands."""

    def __init__(self, checkouts):
        self.all = checkouts
        self.stock, *self.enabled = checkouts

    def write(self, files):
        for checkout in self.all:
            checkout.write(files)

    def yarn(self, *arguments, **options):
        """Run it in each. It must end alike, build in the same folders, and leave the same tree."""
        expected = self.stock.yarn(*arguments, check=False, **options)
        tree, builds = self.stock.tree(), self.stock.take_builds()
        for checkout in self.enabled:
            done = checkout.yarn(*arguments, check=False, **options)
            about = f"yarn {' '.join(arguments)} on {checkout.backend}\n{_tail(done)}"
            assert done.returncode == expected.returncode, about + _tail(expected)
            assert "zipoverlay" not in done.stdout + done.stderr, about
            assert checkout.take_builds() == builds, about
            assert_same_tree(tree, checkout.tree(), about)
        return expected
