"""`OverlayFS.changes`, and why changes stop applying."""

import os
import shutil

import pytest

from tests.server import sample
from tests.support.zips import make_zip
from zipoverlay import FileChange, OverlayFS, PackageChanges

OLD = "@my-scope-ms-npm-1.0.0-0123456789-10c0.zip"
NEW = "@my-scope-ms-npm-2.0.0-9876543210-10c0.zip"
FOLDER = "node_modules/@my-scope/ms"


def publish(path, text):
    make_zip(path, {f"{FOLDER}/index.js": text, f"{FOLDER}/readme": "read me"})


@pytest.fixture
def fs(tmp_path):
    publish(tmp_path / "cache" / OLD, "one")
    with OverlayFS(tmp_path / "cache") as opened:
        opened.write_text(f"{OLD}/{FOLDER}/index.js", "edited")
        opened.unlink(f"{OLD}/{FOLDER}/readme")
        yield opened


def files(package):
    return [(file.kind, file.path) for file in package.files]


def test_typed_values(fs, tmp_path):
    fs.makedirs(f"{OLD}/{FOLDER}/.cache/deep")
    fs.write_text(f"{OLD}/{FOLDER}/.cache/deep/a", "12")
    fs.write_text(f"{OLD}/node_modules/beside", "")
    (package,) = fs.changes()
    assert isinstance(package, PackageChanges) and package.applies
    assert (package.label, package.version, package.size) == ("@my-scope/ms", "1.0.0", 8)
    assert (package.path, package.location) == (f"{OLD}/{FOLDER}", str(tmp_path / "overlay" / OLD))
    assert [(file.kind, file.path, file.tree) for file in package.files] == [
        ("added", ".cache/deep/a", ".cache"),
        ("modified", "index.js", None),
        ("deleted", "readme", None),
        ("added", "../../beside", None),
    ]
    assert package.files[2] == FileChange("readme", "deleted", "file", 7, 0o100644, 0, True)


def test_a_package_that_is_as_its_zip_again_is_left_out(fs):
    fs.write_text(f"{OLD}/{FOLDER}/index.js", "one")
    fs.write_text(f"{OLD}/{FOLDER}/readme", "read me")
    fs.chmod(f"{OLD}/{FOLDER}/readme", 0o644)
    assert fs.changes() == []


def test_without_the_zip_the_folder_tells_the_package_and_the_files(fs, tmp_path):
    (tmp_path / "cache" / OLD).unlink()
    (package,) = fs.changes()
    assert (package.name, package.version, package.reason) == ("@my-scope/ms", "1.0.0", "missing")
    assert files(package) == [("written", "index.js"), ("deleted", "readme")]
    publish(tmp_path / "cache" / NEW, "two")
    (package,) = fs.changes()
    assert package.reason == "upgraded" and "@my-scope/ms@2.0.0" in package.explanation


def test_a_replaced_zip_and_then_changes_that_were_set_aside(fs, tmp_path):
    publish(tmp_path / "cache" / OLD, "one")
    assert [each.reason for each in fs.changes()] == [None]
    publish(tmp_path / "cache" / OLD, "other")
    assert [each.reason for each in fs.changes()] == ["replaced"]
    fs.write_text(f"{OLD}/{FOLDER}/later.js", "")
    current, earlier = fs.changes()
    assert (current.reason, files(current)) == (None, [("added", "later.js")])
    assert earlier.reason == "set-aside" and f"{os.sep}.stale{os.sep}" in earlier.location
    assert files(earlier) == [("written", "index.js"), ("deleted", "readme")]


def test_one_unreadable_package_hides_no_other(fs, tmp_path):
    (tmp_path / "cache/broken.zip").write_text("no zip")
    (tmp_path / "overlay/broken.zip").mkdir()
    sound, broken = fs.changes()
    assert sound.applies and broken.reason == "unreadable" and "broken.zip" in broken.explanation


def test_a_project_with_an_emptied_cache(tmp_path):
    project = sample.copy(tmp_path)
    with OverlayFS.for_project(project.root) as fs:
        fs.write_text(project.zip_of("plain") / "node_modules/plain/index.js", "edited")
    shutil.rmtree(project.cache)
    with OverlayFS.for_project(project.root) as fs:
        (package,) = fs.changes()
    assert (package.label, package.reason) == ("plain", "missing")
    assert "yarn install" in package.explanation and files(package) == [("written", "index.js")]
