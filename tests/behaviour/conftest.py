"""Every test here runs on a real directory too, which is what makes its expectations right."""

import itertools
import os

import pytest

from tests.support.mounts import plain_mount
from tests.support.sides import PACKAGE, Side, assert_index_is_current, unzip
from tests.support.zips import make_zip
from zipoverlay import OverlayFS

_numbers = itertools.count()


class World:
    """A cache, mounted once for many tests. Each test adds a zip of its own."""

    def __init__(self, base):
        self.base = base
        self.cache, self.overlay, self.mount = base / "cache", base / "overlay", base / "mount"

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
    world = World(tmp_path_factory.mktemp("world"))
    world.cache.mkdir()
    with plain_mount(world.cache, world.mount):
        yield world


@pytest.fixture
def entries():
    return PACKAGE


@pytest.fixture(params=["disk", "library", "mount"])
def fs(request, world, entries):
    name = world.add(entries)
    if request.param == "disk":
        yield Side(world.unzipped(name, entries))
        return
    with OverlayFS(world.cache) as library:
        assert library.listdir(name)
        yield Side(name, library) if request.param == "library" else Side(world.mount / name)
        assert_index_is_current(library, world.cache, name)
    assert world.litter(name) == []


@pytest.fixture(params=["disk", "mount"])
def folder(request, world, entries):
    """For what only a kernel can do."""
    name = world.add(entries)
    yield world.unzipped(name, entries) if request.param == "disk" else world.mount / name
    assert world.litter(name) == []
