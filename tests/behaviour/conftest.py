"""Every test here runs on a real directory too, which is what makes its expectations right."""

import itertools
import os
import subprocess
from contextlib import ExitStack, closing
from functools import cached_property

import pytest

from tests.behaviour.installed import InstalledProject
from tests.support.copies import Site, content
from tests.support.mounts import plain_mount
from tests.support.needs import need
from tests.support.sides import PACKAGE, Side, assert_index_is_current, unzip
from tests.support.zips import make_zip
from zipoverlay import OverlayFS
from zipoverlay.view import Folder

IN_NODE_MODULES = ("mounted-tree", "tool-in-tree", "copied-tree")

_NOT_IN_A_TOOLS_FOLDER = {
    "test_a_directory_counts_its_subdirectories": "a real folder in a mount has 1 link",
    "test_a_hard_link_to_a_zipped_file_is_the_same_file": "each name caches its own link count",
    "test_fifos_and_sockets": "a real pipe in a mount has no status once it is unlinked",
}
_numbers = itertools.count()


class World:
    """A cache, mounted on first need for many tests. Each test adds a zip of its own."""

    def __init__(self, base, cleanup):
        self.base, self._cleanup = base, cleanup
        self.cache, self.overlay = base / "cache", base / "overlay"
        self._site = Site(base, create=False)
        self._site.cache, self._site.overlay = self.cache, self.overlay
        cleanup.callback(self._site.close)

    @cached_property
    def mount(self):
        return self._cleanup.enter_context(plain_mount(self.cache, self.base / "mount"))

    @cached_property
    def mounted_tree(self):
        need("fuse")
        return self._cleanup.enter_context(closing(InstalledProject(self.base / "mounted", "fuse")))

    @cached_property
    def copied_tree(self):
        return InstalledProject(self.base / "copied", "copy")

    def copy(self, name, places=(b"own", b"twin")):
        """The site, whose copy now shows that zip in each of the folders `places`."""
        self._site.spec = Folder(dict.fromkeys(places, Folder(backing=name.encode())))
        return self._site.start()

    def add(self, entries):
        name = f"package{next(_numbers)}.zip"
        make_zip(self.cache / name, entries)
        return name

    def unzipped(self, name, entries):
        return unzip(entries, self.base / "unzipped" / name)

    def litter(self, name):
        scratch = self.overlay / name / ".zipoverlay" / "tmp"
        return os.listdir(scratch) if scratch.exists() else []


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with ExitStack() as cleanup:
        world = World(tmp_path_factory.mktemp("world"), cleanup)
        world.cache.mkdir()
        yield world


@pytest.fixture
def entries():
    return PACKAGE


def in_a_copy(world, name):
    """Yields the folder. What the test leaves there must reach the overlay and a new instance."""
    site = world.copy(name, [b"own"])
    yield site.folder / "own"
    site.sync_to_overlay()
    subprocess.run(["chmod", "-R", "u+rwX", site.folder / "own"], check=True)
    expected = content(site.folder / "own")
    world.copy(name)
    with OverlayFS(world.cache) as library:
        assert content(name, library) == content(site.folder / "twin") == expected


def in_node_modules(request, world, entries):
    """Yields a package's folder, or a tool's real folder in the mount."""
    kind = request.param
    if len(entries) > 1000:
        pytest.skip("too slow to repeat in node_modules")
    if kind == "tool-in-tree" and (reason := _NOT_IN_A_TOOLS_FOLDER.get(request.function.__name__)):
        pytest.skip(reason)
    project = world.copied_tree if kind == "copied-tree" else world.mounted_tree
    folder = project.install(entries)
    if kind == "tool-in-tree":
        yield unzip(entries, folder.with_name(f".{folder.name}"))
        return
    assert os.listdir(folder)  # Until its zip is opened, a mount shows the placeholder's times.
    yield folder
    subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
    expected = content(folder)
    with project.library() as library:
        assert content(str(library.package(folder.name)), library) == expected


@pytest.fixture(params=["disk", "library", "mount", "copy", *IN_NODE_MODULES])
def fs(request, world, entries):
    if request.param in IN_NODE_MODULES:
        yield from map(Side, in_node_modules(request, world, entries))
        return
    name = world.add(entries)
    if request.param == "disk":
        yield Side(world.unzipped(name, entries))
    elif request.param == "copy":
        yield from map(Side, in_a_copy(world, name))
    else:
        with OverlayFS(world.cache) as library:
            assert library.listdir(name)
            yield Side(name, library) if request.param == "library" else Side(world.mount / name)
            assert_index_is_current(library, world.cache, name)
    assert world.litter(name) == []


@pytest.fixture(params=["disk", "mount", "copy", *IN_NODE_MODULES])
def folder(request, world, entries):
    """For what only a kernel can do."""
    if request.param in IN_NODE_MODULES:
        yield from in_node_modules(request, world, entries)
        return
    name = world.add(entries)
    if request.param == "copy":
        yield from in_a_copy(world, name)
    else:
        yield world.unzipped(name, entries) if request.param == "disk" else world.mount / name
    assert world.litter(name) == []
