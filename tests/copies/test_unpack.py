"""Real node_modules folders, and what a later unpack does to them."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.patches import edit
from tests.support.sample_monorepo import LARGE, edges, snapshot
from zipoverlay.copy import unpack as unpacking
from zipoverlay.copy.unpacking import plan
from zipoverlay.errors import ZipOverlayError
from zipoverlay.packages.catalog import ProjectCatalog
from zipoverlay.vfs.tree import Tree
from zipoverlay.yarn.project import Project

both_layouts = pytest.mark.parametrize("layout", ["hoisted", "isolated"])


def unpack(project, layout="hoisted", **options):
    found = Project(project.root)
    catalog = ProjectCatalog(found.read_manifest())
    with closing(Tree(catalog, str(found.overlay), read_only=True)) as tree:
        return unpacking.unpack(found, tree, layout, **options)


def packages(project):
    found = snapshot(project.root / "node_modules")
    return {path: value for path, value in found.items() if ".zipoverlay" not in path}


def change(project, route, text="changed"):
    with edit(project, route, {"index.js": f"module.exports = '{text}';".encode()}):
        pass


def loaded(project, name):
    return project.run("node", "-p", f"require('{name}')").stdout.strip()


@both_layouts
def test_plain_node_resolves_what_pnp_does(project, pnp_edges, layout):
    done = unpack(project, layout)
    for workspace, expected in pnp_edges.items():
        assert edges(project, workspace) == expected
    assert project.run("node", "dist/main.js").stdout == "built lib with leaf@3.0.0\n"
    assert project.run("node_modules/.bin/tool").stdout == "tool has leaf@2.0.0\n"
    assert (project.root / "node_modules/tool/large.dat").read_bytes() == LARGE
    assert bool(done.duplicates) == (layout == "hoisted")


@both_layouts
def test_only_changed_packages_are_redone(project, layout):
    total = unpack(project, layout).written
    assert (again := unpack(project, layout)).written == again.removed == 0
    project.write({"node_modules/linter/mine": "1", "node_modules/.cache/a": "2"})
    with edit(project, "tool", {"cli.js": None, "new/file": b"#!new"}):
        pass
    done = unpack(project, layout)
    assert (done.written, done.kept, done.removed) == (1, total - 1, 0)
    shown = snapshot(project.root / "node_modules/tool")
    assert shown["new/file"] == (b"#!new", True) and "cli.js" not in shown
    assert (project.root / "node_modules/linter/mine").read_text() == "1"
    assert (project.root / "node_modules/.cache/a").read_text() == "2"


def test_redoing_a_package_spares_those_nested_in_it(project):
    unpack(project)
    project.write({"node_modules/left/node_modules/leaf/mine": "1"})
    change(project, "left")
    assert unpack(project).written == 1
    assert (project.root / "node_modules/left/node_modules/leaf/mine").exists()


def test_a_changed_workspace_is_copied_again(project):
    unpack(project)
    project.write({"packages/lib/index.js": "module.exports = 'new';"})
    unpack(project)
    assert loaded(project, "lib") == "new"


def test_a_new_time_alone_redoes_nothing(project):
    unpack(project)
    project.write({"node_modules/lib/mine": "1"})
    os.utime(project.root / "packages/lib/index.js")
    assert unpack(project).written == 0


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write_text(file.read_text().upper()),
        lambda file: file.with_name("added").touch(),
        lambda file: file.unlink(),
        lambda file: file.chmod(0o755),
    ],
)
def test_writes_are_never_lost_unasked(project, write):
    unpack(project)
    write(project.root / "node_modules/linter/index.js")
    change(project, "linter")
    change(project, "left")
    before = snapshot(project.root / "node_modules")
    with pytest.raises(ZipOverlayError, match=r"^node_modules/linter was changed .* --overwrite$"):
        unpack(project)
    assert snapshot(project.root / "node_modules") == before
    assert unpack(project, force=True).written == 2
    assert sorted(os.listdir(project.root / "node_modules/linter")) == ["index.js", "package.json"]
    assert loaded(project, "linter") == "changed"


def test_the_same_change_on_both_sides_is_no_conflict(project):
    unpack(project)
    project.write({"node_modules/linter/index.js": "module.exports = 'changed';"})
    change(project, "linter")
    assert unpack(project).written == 1


def test_switching_layouts_leaves_nothing_of_the_other(project, pnp_edges):
    unpack(project)
    first = packages(project)
    assert unpack(project, "isolated").removed
    assert edges(project, "packages/api") == pnp_edges["packages/api"]
    project.write({"node_modules/linter/mine": "1"})
    with pytest.raises(ZipOverlayError, match=r"/node_modules/linter was changed"):
        unpack(project)
    unpack(project, force=True)
    assert packages(project) == first


@pytest.mark.parametrize("name", ["left", "@scope"])
def test_nothing_is_changed_through_a_link_of_the_users(project, tmp_path, name):
    unpack(project)
    place = project.root / "node_modules" / name
    place.rename(tmp_path / "mine")
    place.symlink_to(tmp_path / "mine")
    before = snapshot(tmp_path / "mine")
    change(project, "old")
    with pytest.raises(ZipOverlayError, match=f"^node_modules/{name} was changed"):
        unpack(project)
    unpack(project, force=True)
    assert snapshot(tmp_path / "mine") == before and not place.is_symlink()
    assert edges(project, ".")["left>leaf"] == edges(project, ".")["@scope/right>leaf"]


@pytest.mark.parametrize(
    "make",
    [
        lambda place: (place / "leaf").mkdir(parents=True),
        lambda place: (place / ".bin").mkdir(parents=True),
        lambda place: place.symlink_to("nowhere"),
        lambda place: place.touch(),
    ],
)
def test_a_foreign_node_modules_is_never_replaced(project, make):
    make(project.root / "packages/api/node_modules")
    before = snapshot(project.root)
    with pytest.raises(ZipOverlayError, match=r"^packages/api/node_modules was not made by"):
        unpack(project, force=True)
    assert snapshot(project.root) == before


def test_a_dead_mounts_link_and_a_folder_of_caches_are_no_obstacle(project, pnp_edges):
    (project.root / "node_modules").symlink_to(".yarn/view/node_modules")
    project.write({"packages/api/node_modules/.cache/a": "1"})
    unpack(project)
    assert edges(project, "packages/api") == pnp_edges["packages/api"]
    assert (project.root / "packages/api/node_modules/.cache/a").exists()


def test_generated_folders_follow_the_overlay_until_a_tool_takes_over(project):
    def generate(text):
        for name in (".prisma", ".cache"):
            project.write({f".yarn/overlay/.node_modules/{name}/client": text})
        unpack(project)
        return (project.root / "node_modules/.prisma/client").read_text()

    assert [generate("1"), generate("2")] == ["1", "2"]
    assert not (project.root / "node_modules/.cache").exists()
    project.write({"node_modules/.prisma/client": "the tool's"})
    assert generate("3") == "the tool's"


@both_layouts
def test_it_follows_an_install(project, pnp_edges, layout):
    unpack(project, layout)
    project.write({"node_modules/.cache/a": "1"})
    project.yarn("remove", "tool")
    unpack(project, layout)
    assert edges(project, ".") == {k: v for k, v in pnp_edges["."].items() if "tool" not in k}
    assert not [path for path in packages(project) if "tool" in path]
    assert (project.root / "node_modules/.cache/a").exists()


@pytest.mark.parametrize("step", ["write_entry", "_remove_if_empty"])
@pytest.mark.parametrize("survived", [0, 3, 11, 19])
def test_an_interrupted_unpack_is_repaired(project, monkeypatch, step, survived):
    unpack(project)
    whole, real, calls = packages(project), getattr(plan, step), iter(range(survived))
    unpack(project, "isolated")

    def interrupted(*arguments):
        real(*arguments)
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(plan, step, interrupted)
        unpack(project)
    with open(project.root / "node_modules/.zipoverlay-unpacked/pieces", "ab") as record:
        record.write(b'\n["torn')
    unpack(project)
    assert packages(project) == whole


def test_a_damaged_record_deletes_nothing_outside(project):
    unpack(project)
    whole = packages(project)
    lines = [json.dumps(["../dist", "package"]), "[1]", "7", "\0"]
    project.write({"node_modules/.zipoverlay-unpacked/pieces": "\n".join(lines)})
    unpack(project)
    assert packages(project) == whole and (project.root / "dist/main.js").exists()


def test_a_damaged_zip_is_noticed_and_later_made_good(project):
    path = project.zip_of("tool")
    sound = path.read_bytes()
    path.write_bytes(sound.replace(LARGE[:300], bytes(300), 1))
    with pytest.raises(ZipOverlayError, match=r"large\.dat"):
        unpack(project)
    path.write_bytes(sound)
    unpack(project)
    assert (project.root / "node_modules/tool/large.dat").read_bytes() == LARGE


def test_deleted_packages_come_back(project):
    unpack(project)
    whole = packages(project)
    shutil.rmtree(project.root / "node_modules/left")
    unpack(project)
    assert packages(project) == whole


def test_unpacks_at_once_do_the_work_once(project):
    with ThreadPoolExecutor() as pool:
        written = sorted(done.written for done in pool.map(unpack, [project] * 3))
    assert written[:2] == [0, 0] and written[2]


def test_it_imports_nothing_that_needs_linux():
    script = "import sys, zipoverlay.copy.unpack; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not [
        name for name in modules if name.startswith(("zipoverlay.fuse", "zipoverlay.server"))
    ]
