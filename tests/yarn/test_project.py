import errno
import os
import subprocess
import sys

import pytest

from zipoverlay.errors import ZipOverlayError
from zipoverlay.yarn.project import Project, locate

SPLIT_LOADER = 'const data = path.resolve(__dirname, ".pnp.data.json");'


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


@pytest.fixture
def root(tmp_path):
    folder = tmp_path.resolve() / "app"
    write(folder, {"package.json": "{}", "yarn.lock": "", ".pnp.cjs": "loader"})
    return folder


def test_places(root, tmp_path):
    (tmp_path / "link").symlink_to(root)
    project = Project.find(tmp_path / "link")
    assert (project.root, project.manifest_path) == (root, root / ".pnp.cjs")
    assert (project.view, project.overlay) == (root / ".yarn/view", root / ".yarn/overlay")
    assert project.cache_folder() is None


@pytest.mark.parametrize("store", ["view/.packages", "overlay", "unplugged", "cache"])
def test_a_package_with_its_own_lockfile_is_no_project(root, store, monkeypatch):
    package = root / ".yarn" / store / "x/node_modules/x"
    write(package, {"package.json": "{}", "yarn.lock": ""})
    monkeypatch.chdir(package)
    assert locate() == root


def test_the_nearest_lockfile_wins_and_then_the_highest_package_json(root):
    write(root, {"member/package.json": "{}", "own/package.json": "{}", "own/yarn.lock": ""})
    assert (locate(root / "member"), locate(root / "own")) == (root, root / "own")
    (root / "yarn.lock").unlink()
    assert locate(root / "member/package.json") == root


def test_a_working_directory_that_is_gone(root, monkeypatch):
    gone = root / ".yarn/view/x"
    gone.mkdir(parents=True)
    monkeypatch.chdir(gone)
    gone.rmdir()
    monkeypatch.setenv("PWD", str(gone))
    assert locate() == root
    monkeypatch.delenv("PWD")
    with pytest.raises(ZipOverlayError, match="no longer exists"):
        locate()


def test_dead_mounts(root, monkeypatch):
    def failing(call):
        def wrapper(path, *arguments, **options):
            if ".yarn/view" in str(path):
                raise OSError(errno.ENOTCONN, os.strerror(errno.ENOTCONN))
            return call(path, *arguments, **options)

        return wrapper

    for name in ("stat", "lstat"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    monkeypatch.setattr("builtins.open", failing(open))
    project = Project.find(root / ".yarn/view/.packages/x")
    assert project.root == root


def test_the_loader_decides_which_file_is_the_manifest(root):
    write(root, {".pnp.data.json": "{}"})
    assert Project.find(root).manifest_path == root / ".pnp.cjs"
    write(root, {".pnp.cjs": SPLIT_LOADER})
    assert Project.find(root).read_manifest().data == b"{}"
    (root / ".pnp.data.json").unlink()
    with pytest.raises(ZipOverlayError, match=r"has no \.pnp\.data\.json"):
        Project.find(root)


def test_no_project(tmp_path):
    with pytest.raises(ZipOverlayError, match="no Yarn project"):
        Project.find(tmp_path)


def test_not_installed(root):
    (root / ".pnp.cjs").unlink()
    with pytest.raises(ZipOverlayError, match=r"not installed.*`yarn install`"):
        Project.find(root)
    assert Project.find(root, installed=False).root == root


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {".yarnrc.yml": "nodeLinker: node-modules\n"},
            "the node-modules linker.*zipoverlay enable",
        ),
        ({".yarnrc.yml": '\ufeff"nodeLinker": "pnpm" # why\r\n'}, "the pnpm linker"),
        ({"../.yarnrc.yml": "nodeLinker: pnpm"}, "the pnpm linker"),
        ({"../home/.yarnrc.yml": "nodeLinker: pnpm"}, "the pnpm linker"),
        ({".yarnrc.yml": "a: b\nnodeLinker: pnpm: c"}, "not valid YAML at line 2"),
        ({"yarn.lock": "# generated\n# yarn lockfile v1\n"}, "Yarn 1 project"),
    ],
)
def test_other_kinds_of_project(root, files, message):
    write(root, files)
    with pytest.raises(ZipOverlayError, match=message) as caught:
        Project.find(root)
    assert "\n" not in str(caught.value)


def test_the_nearest_linker_setting_wins(root, monkeypatch):
    write(root, {"../.yarnrc.yml": "nodeLinker: pnpm", ".yarnrc.yml": "nodeLinker: pnp # not pnpm"})
    assert Project.find(root).root == root
    monkeypatch.setenv("YARN_NODE_LINKER", "node-modules")
    with pytest.raises(ZipOverlayError, match="the node-modules linker"):
        Project.find(root)


def test_reading_the_manifest_loads_no_parser(root):
    location = '{"packageLocation": "./a.zip/node_modules/a/"}'
    write(root, {".yarnrc.yml": "nodeLinker: pnp", ".pnp.cjs": location})
    script = (
        "import sys; from zipoverlay.yarn import project;"
        "manifest = project.Project.find().read_manifest();"
        "assert manifest.archives; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).split()
    assert not {"yaml", "zipoverlay.yarn.graph"} & set(loaded)
