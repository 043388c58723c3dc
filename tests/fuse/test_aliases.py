"""One package in two places of a mount, changed through both."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.mounts import check_log, eventually, server_pid
from tests.support.registry import Registry
from tests.support.yarn import create_project
from zipoverlay import OverlayFS


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with Registry() as registry:
        registry.publish("peer")
        files = {"index.js": "", "lib/a.js": "a", "old/b.js": "b"}
        registry.publish("plugin", files=files, peerDependencies={"peer": "*"})
        fields = {"dependencies": {"plugin": "1.0.0", "peer": "1.0.0"}}
        made = create_project(tmp_path_factory.mktemp("aliases") / "app", fields, registry=registry)
    made.run("zipoverlay", "mount")
    yield made
    made.run("zipoverlay", "unmount")
    check_log(made.root / ".yarn/view")


@pytest.fixture
def places(project, request):
    """A new folder of the package, in its own place and in its virtual one."""
    packages = project.root / ".yarn/view/.packages"
    (own,) = packages.glob("plugin-*/node_modules/plugin")
    (virtual,) = (packages / "__virtual__").glob("*/0/plugin-*/node_modules/plugin")
    (own / request.node.name).mkdir()
    return own / request.node.name, virtual / request.node.name


def deleted_files_held(project):
    folder = f"/proc/{server_pid(project.root / '.yarn/view')}/fd"
    targets = [os.path.realpath(f"{folder}/{fd}") for fd in os.listdir(folder)]
    return [each for each in targets if "/overlay/" in each and each.endswith("(deleted)")]


def test_writers_in_both_places_see_each_of_their_changes_in_the_other(places):
    def work(number):
        here, there = places[number], places[1 - number]
        for turn in range(150):
            name, current = f"new{number}-{turn}", f"current{number}"
            assert not (there / name).exists()
            (here / name).write_text(name)
            assert (there / name).read_text() == name
            (here / name).rename(here / current)
            assert (there / current).read_text() == name
            assert name not in os.listdir(there)

    for place in places:
        os.listdir(place)
    (places[0] / "first").touch()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, (0, 1)))
    assert sorted(os.listdir(places[1])) == ["current0", "current1", "first"]


def test_names_that_the_kernel_had_cached_are_dropped(places):
    here, there = (place.parent / "old" for place in places)
    assert ((there / "b.js").read_text(), (there / "c.js").exists()) == ("b", False)
    (here / "b.js").rename(here / "c.js")
    assert ((there / "c.js").read_text(), (there / "b.js").exists()) == ("b", False)
    here.chmod(0o700)
    assert there.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("remover", ["alias", "library"])
def test_the_server_lets_go_of_deleted_files(project, places, remover):
    with OverlayFS.for_project(project.root) as fs:
        for number in range(20):
            (places[0] / str(number)).write_text("data")
            assert (places[1] / str(number)).read_text() == "data"
            (os.unlink if remover == "alias" else fs.unlink)(places[0] / str(number))
    eventually(lambda: not deleted_files_held(project))


def test_a_directory_renamed_onto_itself_stays_usable(places):
    here, there = (place.parent / "lib" for place in places)
    held = os.open(there, os.O_RDONLY)
    os.rename(here, there)
    os.close(held)
    (there / "new.js").touch()
    assert sorted(os.listdir(here)) == sorted(os.listdir(there)) == ["a.js", "new.js"]


def test_a_file_that_the_library_keeps_replacing_always_reads_whole(project, places):
    path, draft = places[0] / "saved", places[0] / "draft"
    path.write_text("0" * 100)
    with OverlayFS.for_project(project.root) as fs, ThreadPoolExecutor(1) as pool:

        def save():
            for number in range(100):
                fs.write_text(draft, str(number % 10) * 100)
                fs.rename(draft, path)

        saving = pool.submit(save)
        while not saving.done():
            text = path.read_text()
            assert text == text[0] * 100
        saving.result()
