"""What `ProjectLinks` puts in a project and takes away again, with no view behind it."""

import os
import shutil
import time

import pytest
from zipoverlay.server.links import ProjectLinks, clear_leftovers

from tests.support.monorepo import create_monorepo
from tests.support.mounts import eventually
from tests.support.registry import Registry
from zipoverlay.errors import ZipOverlayError
from zipoverlay.server import node_modules
from zipoverlay.yarn.project import Project

NAMES = ("isolated", "hoisted", "npm")
EVERY_LAYOUT = pytest.mark.parametrize("layout", NAMES)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with Registry() as registry:
        return create_monorepo(tmp_path_factory.mktemp("links") / "my project é", registry).root


@pytest.fixture
def project(installed, tmp_path):
    shutil.copytree(installed.parent, tmp_path / "copy", symlinks=True)
    return Project(tmp_path / "copy" / installed.name)


def placed(project, layout):
    links = ProjectLinks(project, layout, copied=False)
    links.update(project.read_manifest())
    links.place()
    return links


def crash(links):
    """Let go of the lock, as the death of a process does, and tidy nothing."""
    (links._trees._links if links._trees else links._virtual).leave()


def listing(project):
    top = project.root.parent
    return sorted(p.relative_to(top) for p in top.rglob("*") if p != project.view)


def write(path, text="kept"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("layout", [None, *NAMES])
@pytest.mark.parametrize("end", ["remove", "crash", "crash and move"])
def test_nothing_is_left_and_tools_folders_stay(project, layout, end):
    kept = ["node_modules/.vite/x", "node_modules/@scope/made/x", "../outside/node_modules/made/x"]
    for path in kept:
        write(project.root / path)
    before = listing(project)
    links = placed(project, layout)
    assert listing(project) != before
    if end == "remove":
        links.remove()
    else:
        crash(links)
        if end == "crash and move":
            project = Project(project.root.rename(project.root.with_name("moved")))
            before = sorted(type(p)(str(p).replace("my project é", "moved")) for p in before)
        clear_leftovers(project)
    assert listing(project) == before
    assert [(project.root / path).read_text() for path in kept] == ["kept"] * 3


@pytest.mark.parametrize("layout", [None, *NAMES])
def test_links_stay_until_their_last_server_ends(project, layout):
    before = listing(project)
    host, container = placed(project, layout), placed(project, layout)
    shared = listing(project)
    container.remove()
    clear_leftovers(project)
    assert listing(project) == shared
    host.remove()
    assert listing(project) == before


def test_two_servers_cannot_have_two_layouts(project):
    first = placed(project, "npm")
    with pytest.raises(ZipOverlayError, match="--node-modules=npm"):
        placed(project, "isolated")
    crash(first)
    placed(project, "isolated")
    assert ".instances" in os.readlink(project.root / "node_modules/core")


@EVERY_LAYOUT
@pytest.mark.parametrize("theirs", ["core/index.js", ".bin/tool", "@scope/tool/cli.js"])
def test_a_package_of_someone_else_is_never_replaced(project, layout, theirs):
    write(project.root / "node_modules" / theirs)
    before = listing(project)
    links = ProjectLinks(project, layout, copied=False)
    with pytest.raises(ZipOverlayError, match="node_modules is in the way"):
        links.update(project.read_manifest())
    links.remove()
    assert listing(project) == before


@pytest.mark.parametrize("layout", ["isolated", "npm"])
def test_a_folder_that_took_a_links_place_stays(project, layout, caplog):
    links, core = placed(project, layout), project.root / "node_modules/core"
    core.unlink()
    write(core / "mine.js")
    links.place()
    links.remove()
    assert f"{core} is in the way" in caplog.text
    assert os.listdir(core.parent) == ["core"] and (core / "mine.js").is_file()


@EVERY_LAYOUT
@pytest.mark.parametrize("record", [b"", b"[]", b'{"links": {"a": 1}}'])
def test_a_damaged_record_blocks_no_mount(project, layout, record):
    before = listing(project)
    crash(placed(project, layout))
    (project.root / ".yarn/.node_modules-links/links.json").write_bytes(record)
    placed(project, layout).remove()
    assert listing(project) == before


def test_a_parked_folder_whose_name_was_taken_is_kept_beside_it(project):
    write(project.root / "node_modules/.vite/x", "old")
    crash(placed(project, "hoisted"))
    (project.root / "node_modules").unlink()
    write(project.root / "node_modules/.vite/x", "new")
    clear_leftovers(project)
    assert sorted(p.read_text() for p in project.root.glob("node_modules/.v*/x")) == ["new", "old"]


def test_during_an_install_a_folder_stands_in_for_the_one_link(project, monkeypatch):
    monkeypatch.setattr(node_modules, "_INSTALL_SECONDS", 0.2)
    links, top = placed(project, "hoisted"), project.root / "node_modules"
    top.unlink()
    started = time.monotonic()
    links.place(installing=True)
    assert (top / "core").is_symlink() or time.monotonic() - started > 0.2
    eventually(top.is_symlink)
    links.remove()


def test_the_links_of_version_0_1_are_cleared(project):
    before = listing(project)
    (project.root / "node_modules").symlink_to(".yarn/view/node_modules")
    (project.root / "packages/app/node_modules").symlink_to(
        "../../.yarn/view/.workspaces/packages/app/node_modules"
    )
    clear_leftovers(project)
    assert listing(project) == before


def test_virtual_paths_exist_and_make_no_loop(project):
    placed(project, None)
    paths = list(project.root.glob(".yarn/__virtual__/@repo-lib-virtual-*/1"))
    assert len(paths) == 2
    for path in paths:
        assert (path / "packages/lib/index.js").samefile(project.root / "packages/lib/index.js")
        assert (path / "main.js").is_file() and not path.is_symlink()
    walked = [top for top, _, _ in os.walk(project.root, followlinks=True)]
    assert max(top.count("__virtual__") for top in walked) == 1
