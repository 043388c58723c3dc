"""What people may type for a package."""

import json
import pickle

import pytest

from tests.support.registry import Registry, pack
from tests.support.yarn import create_project
from tests.support.zips import make_zip
from zipoverlay import OverlayFS
from zipoverlay.packages.lookup import NotZipped, PackageError, Packages


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with Registry() as registry:
        for version in ("1.0.0", "2.0.0", "3.0.0"):
            registry.publish("lodash", version)
            registry.publish("inner", version)
        registry.publish("@babel/core", dependencies={"inner": "1.0.0", "lodash": "1.0.0"})
        registry.publish("native", preferUnplugged=True, dependencies={"inner": "2.0.0"})
        dependencies = {
            "lodash": "2.0.0",
            "next-lodash": "npm:lodash@3.0.0",
            "@babel/core": "1.0.0",
            "native": "1.0.0",
            "packed": "file:packed.tgz",
        }
        files = {
            "app/package.json": {"name": "app"},
            "packed.tgz": pack(
                {"package.json": json.dumps({"name": "packed", "version": "0.5.0"})}
            ),
        }
        root = tmp_path_factory.mktemp("packages") / "project"
        manifest = {"name": "top", "workspaces": ["app"], "dependencies": dependencies}
        return create_project(root, manifest, files, registry=registry)


@pytest.fixture
def in_project(project):
    with OverlayFS.for_project(project.root) as fs:
        yield fs


@pytest.fixture
def in_folder(project):
    with OverlayFS(project.cache) as fs:
        yield fs


def refusal(fs, spec, kind=PackageError):
    with pytest.raises(kind) as caught:
        Packages(fs._tree).find_zipped(spec)
    return caught.value


@pytest.mark.parametrize(
    ("spec", "label", "version"),
    [
        ("lodash", "lodash", "2.0.0"),
        ("lodash@2.0.0", "lodash", "2.0.0"),
        ("lodash@1.0.0", "lodash@1.0.0", "1.0.0"),
        ("lodash@npm:1.0.0", "lodash@1.0.0", "1.0.0"),
        ("next-lodash", "lodash@3.0.0", "3.0.0"),
        ("@babel/core", "@babel/core", "1.0.0"),
        ("packed@0.5.0", "packed", "0.5.0"),
    ],
)
def test_names_in_a_project(in_project, spec, label, version):
    package = Packages(in_project._tree).find_zipped(spec)
    assert (package.label, package.version) == (label, version)
    assert json.loads(in_project.read_text(f"{package.path}/package.json"))["version"] == version
    assert package.locator.name == package.name


@pytest.mark.parametrize("opened", ["in_project", "in_folder"])
def test_a_zip_by_its_name_its_path_or_its_folder_in_the_view(project, request, opened):
    fs, path = request.getfixturevalue(opened), project.zip_of("@babel/core")
    for spec in (path.name, str(path), path.stem, "@babel/core@1.0.0"):
        assert Packages(fs._tree).find_zipped(spec).path == f"{path.name}/node_modules/@babel/core"


@pytest.mark.parametrize("opened", ["in_project", "in_folder"])
def test_an_ambiguous_name_lists_choices_that_work(request, opened):
    fs = request.getfixturevalue(opened)
    choices = str(refusal(fs, "inner")).removeprefix("inner is ambiguous: name ").split(" or ")
    assert [Packages(fs._tree).find_zipped(each).version for each in choices] == ["1.0.0", "2.0.0"]


@pytest.mark.parametrize("opened", ["in_project", "in_folder"])
def test_a_mistake_gets_the_nearest(request, opened):
    fs = request.getfixturevalue(opened)
    assert str(refusal(fs, "lodahs")).endswith("did you mean lodash?")
    assert "@babel/core" in str(refusal(fs, "core"))
    assert str(refusal(fs, "inner@9.0.0")).endswith("did you mean inner@1.0.0 or inner@2.0.0?")
    for spec in ("qqqqqq", "", "@"):
        assert "did you mean" not in str(refusal(fs, spec))


def test_ordinary_folders_say_where_they_are(project, in_project):
    workspace, unplugged = (refusal(in_project, spec, NotZipped) for spec in ("app", "native"))
    assert "is a workspace" in str(workspace)
    assert workspace.location == str(project.root / "app")
    assert "is unplugged" in str(unplugged) and unplugged.location in str(unplugged)
    assert unplugged.location.startswith(f"{project.root}/.yarn/unplugged/native-")
    from_worker = pickle.loads(pickle.dumps(workspace))
    assert (str(from_worker), from_worker.location) == (str(workspace), workspace.location)


def test_zips_that_yarn_did_not_name(tmp_path):
    manifest = json.dumps({"version": "1.0.0"})
    make_zip(tmp_path / "cache/photos.zip", {"a.jpg": ""})
    make_zip(tmp_path / "cache/renamed.zip", {"node_modules/left/package.json": "not JSON"})
    for name in ("twin-a.zip", "twin-b.zip"):
        make_zip(tmp_path / "cache" / name, {"node_modules/twin/package.json": manifest})
    (tmp_path / "cache/broken.zip").write_text("no zip")
    with OverlayFS(tmp_path / "cache") as fs:
        photos = Packages(fs._tree).find_zipped("photos")
        assert (photos.path, photos.folder, photos.version) == ("photos.zip", b"", None)
        assert Packages(fs._tree).find_zipped("left").path == "renamed.zip/node_modules/left"
        assert str(refusal(fs, "twin@1.0.0")).endswith("name twin-a.zip or twin-b.zip")


def test_a_link_into_a_zip_names_the_package_of_that_zip(make_project, registry):
    registry.publish("outer", files={"inside/index.js": ""})
    link = "link:./inside::locator=outer%40npm%3A1.0.0"  # Yarn refuses a path through the cache.
    project = make_project({"dependencies": {"outer": "1.0.0", "part": link}})
    with OverlayFS.for_project(project.root) as fs:
        assert fs.package("part") == fs.package("outer")
