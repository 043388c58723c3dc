"""Deleting the project around a mounted view."""

import sys

import pytest

from tests.fuse.serving import served, shell
from tests.support.zips import make_zip
from zipoverlay import vfs
from zipoverlay.view import Folder, Link, Text, View

DELETERS = {
    "rm": "rm -rf project",
    "find": "find project -delete",
    "git": "git init -q . && git clean -fdxq",
    "python": f"{sys.executable} -c 'import shutil; shutil.rmtree(\"project\")'",
}


@pytest.fixture
def view(tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "work/project").mkdir(parents=True)
    (tmp_path / "work/project/.pnp.cjs").touch()
    make_zip(tmp_path / "cache/p.zip", {"index.js": b"zipped", "a/b/deep.js": b""})
    tree = vfs.Tree(vfs.FolderCatalog(str(tmp_path / "cache")), str(tmp_path / "overlay"))
    links = Folder({b"p": Link(b"../tree")})
    top = {b".gitignore": Text(b"*\n"), b"links": links, b"tree": Folder(backing=b"p.zip")}
    yield View(tree, lambda: Folder(top))
    tree.close()


@pytest.mark.parametrize("deleter", DELETERS)
def test_a_view_goes_with_its_project_and_records_nothing(tmp_path, view, deleter):
    project = tmp_path / "work/project"
    with served(view, project / ".yarn/view", gives_way=True):
        assert "deep.js" in shell("find .", project).stdout
        assert shell(DELETERS[deleter], project.parent).stderr == ""
        assert not project.exists()
    assert not list(tmp_path.glob("overlay/p.zip*"))


def test_a_plain_view_stays(tmp_path, view):
    with served(view, tmp_path / "mount"):
        assert "Read-only" in shell("rm mount/.gitignore", tmp_path, check=False).stderr
        assert shell("cat mount/.gitignore", tmp_path).stdout == "*\n"


def test_deleting_a_file_of_a_package_is_an_edit(tmp_path, view):
    with served(view, tmp_path / "mount", gives_way=True):
        assert shell("rm mount/tree/index.js; ls mount/tree", tmp_path).stdout == "a\n"
