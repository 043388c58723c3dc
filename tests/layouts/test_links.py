"""What `links` puts in a project and takes away again, with no packages behind it."""

import os
import shutil

import pytest

from tests.support.monorepo import create_monorepo
from tests.support.registry import Registry
from zipoverlay.errors import ZipOverlayError
from zipoverlay.project import links, locks
from zipoverlay.project.lent import lend
from zipoverlay.project.recovery import take_back_if_unused
from zipoverlay.project.virtual_links import virtual_links
from zipoverlay.yarn.project import Project, state_path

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


def place(project, layout):
    manifest = project.read_manifest()
    wanted = lend(manifest, layout).skeleton if layout else virtual_links(manifest)
    links.place(project, wanted, layout)


def listing(project):
    top, state = project.root.parent, state_path(project.root)
    return sorted(p.relative_to(top) for p in top.rglob("*") if not p.is_relative_to(state))


def write(path, text="kept"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("layout", [None, *NAMES])
@pytest.mark.parametrize("moves", [False, True])
def test_nothing_is_left_and_tools_folders_stay(project, layout, moves):
    kept = ["node_modules/.vite/x", "node_modules/@scope/made/x", "../outside/node_modules/made/x"]
    for path in kept:
        write(project.root / path)
    before = listing(project)
    place(project, layout)
    assert listing(project) != before
    if moves:
        project = Project(project.root.rename(project.root.with_name("moved")))
        before = sorted(type(p)(str(p).replace("my project é", "moved")) for p in before)
    take_back_if_unused(project)
    assert listing(project) == before
    assert [(project.root / path).read_text() for path in kept] == ["kept"] * 3


@pytest.mark.parametrize("layout", [None, *NAMES])
def test_links_stay_while_a_server_has_the_project(project, layout):
    before = listing(project)
    place(project, layout)
    placed = listing(project)
    with locks.shared_project_lock(project):
        take_back_if_unused(project)
        assert listing(project) == placed
    take_back_if_unused(project)
    assert listing(project) == before


@EVERY_LAYOUT
@pytest.mark.parametrize("theirs", ["core/index.js", ".bin/tool", "@scope/tool/cli.js"])
def test_a_package_of_someone_else_is_never_replaced(project, layout, theirs):
    write(project.root / "node_modules" / theirs)
    before = listing(project)
    with pytest.raises(ZipOverlayError, match=r"node_modules/.* is in the way"):
        place(project, layout)
    assert listing(project) == before


def test_a_folder_that_took_a_links_place_stays(project):
    place(project, "isolated")
    (core := project.root / "node_modules/core").unlink()
    write(core / "mine.js")
    place(project, "isolated")
    take_back_if_unused(project)
    assert os.listdir(core.parent) == ["core"] and (core / "mine.js").is_file()


@EVERY_LAYOUT
@pytest.mark.parametrize("record", [b"", b"[]", b'{"layout": null, "paths": 1}'])
def test_a_damaged_record_blocks_no_mount(project, layout, record):
    before = listing(project)
    place(project, layout)
    (state_path(project.root) / "links.json").write_bytes(record)
    place(project, layout)
    take_back_if_unused(project)
    assert listing(project) == before


def test_a_folder_parked_by_version_0_2_whose_name_was_taken_is_kept_beside_it(project):
    write(project.root / ".yarn/.node_modules-links/parked-.-/.vite/x", "old")
    write(project.root / "node_modules/.vite/x", "new")
    take_back_if_unused(project)
    assert sorted(p.read_text() for p in project.root.glob("node_modules/.vite/*")) == [
        "new",
        "old",
    ]


def test_the_links_of_version_0_1_are_cleared(project):
    before = listing(project)
    (project.root / "node_modules").symlink_to(".yarn/view/node_modules")
    (project.root / "packages/app/node_modules").symlink_to(
        "../../.yarn/view/.workspaces/packages/app/node_modules"
    )
    take_back_if_unused(project)
    assert listing(project) == before


def test_virtual_paths_exist_and_make_no_loop(project):
    place(project, None)
    paths = list(project.root.glob(".yarn/__virtual__/@repo-lib-virtual-*/1"))
    assert len(paths) == 2
    for path in paths:
        assert (path / "packages/lib/index.js").samefile(project.root / "packages/lib/index.js")
        assert (path / "main.js").is_file() and not path.is_symlink()
    walked = [top for top, _, _ in os.walk(project.root, followlinks=True)]
    assert max(top.count("__virtual__") for top in walked) == 1
