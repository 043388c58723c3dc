"""Deleting the project around a mounted view."""

import json
import sys

import pytest

from tests.fuse.serving import served, shell
from tests.server import sample
from tests.support.zips import make_zip
from zipoverlay import vfs
from zipoverlay.view import Folder, Link, Text, View

DELETERS = {
    "rm": "rm -rf project",
    "find": "find project -delete",
    "git": "git init -q . && git clean -fdxq",
    "python": f"{sys.executable} -c 'import shutil; shutil.rmtree(\"project\")'",
    "node": "node -e 'fs.promises.rm(\"project\", {recursive: true})'",
    "node, sync": "node -e 'fs.rmSync(\"project\", {recursive: true})'",
}


@pytest.fixture
def view(tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "work/project").mkdir(parents=True)
    (tmp_path / "work/project/.pnp.cjs").touch()
    make_zip(tmp_path / "cache/p.zip", {"index.js": b"zipped", "a/b/c/d/e/f/deep.js": b""})
    tree = vfs.Tree(vfs.FolderCatalog(str(tmp_path / "cache")), str(tmp_path / "overlay"))
    links = Folder({b"p": Link(b"../tree")})
    top = {b".gitignore": Text(b"*\n"), b"links": links, b"tree": Folder(backing=b"p.zip")}
    yield View(tree, lambda: Folder(top))
    tree.close()


@pytest.mark.parametrize("deleter", DELETERS)
def test_an_idle_view_goes_with_its_project_and_records_nothing(tmp_path, view, deleter):
    project = tmp_path / "work/project"
    with served(view, project / ".yarn/view", on_delete=lambda: True) as filesystem:
        assert "deep.js" in shell("find .", project).stdout
        filesystem.watch_project(lambda: not (project / ".pnp.cjs").exists())
        assert shell(DELETERS[deleter], project.parent).stderr == ""
        assert not project.exists()
    assert not list(tmp_path.glob("overlay/p.zip*"))


def test_a_view_in_use_stays(tmp_path, view):
    with served(view, tmp_path / "mount", on_delete=lambda: False):
        assert "Read-only" in shell("rm mount/.gitignore", tmp_path, check=False).stderr
        assert shell("cat mount/.gitignore", tmp_path).stdout == "*\n"


def test_deleting_a_file_of_a_package_is_an_edit_even_when_idle(tmp_path, view):
    with served(view, tmp_path / "mount", on_delete=lambda: True) as filesystem:
        filesystem.watch_project(lambda: False)
        assert shell("rm mount/tree/index.js; ls mount/tree", tmp_path).stdout == "a\n"


@pytest.mark.needs("fuse")
def test_what_a_layout_keeps_under_the_mount_goes_too(tmp_path):
    with sample.unmounting(sample.copy(tmp_path)) as project:
        fields = json.loads((project.root / "package.json").read_text())
        project.write({"package.json": {**fields, "zipoverlay": {"nodeModules": "hoisted"}}})
        with sample.leasing(project):
            assert (project.root / "node_modules").is_symlink()
        shell("rm -rf .yarn", project.root)
        assert not (project.root / ".yarn").exists()
