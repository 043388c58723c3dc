"""`redirect` and its inverse, on the files that real Yarns write."""

import json
import os
import shutil
import subprocess

import pytest

from zipoverlay.errors import ZipOverlayError
from zipoverlay.node.manifest import redirect
from zipoverlay.yarn.graph import read_graph
from zipoverlay.yarn.lockfile import read_lockfile
from zipoverlay.yarn.manifest import PACKAGES, Manifest, package_folder, tree_path
from zipoverlay.yarn.project import Project
from zipoverlay.yarn.redirection import CLEAN_FILTER, LENT_READY, READY, is_redirected, restore

PROBE = """
    const member = require('module').createRequire(path.resolve('member.zip/index.js'));
    JSON.stringify([require('plugin'), member('plugin'), require('patched'),
        require.resolve('plugin')])
"""
VALUES = ["plugin with plain@1.0.0", "plugin with plain@2.0.0-rc.1", "patched indeed"]


@pytest.fixture
def clone(sample, tmp_path):
    """A copy that may be changed, with the cache where its manifest expects it."""
    above = shutil.copytree(sample.root.parent, tmp_path / "above", symlinks=True)
    return Project.find(above / sample.root.name)


def redirect_files(project, tree=None):
    for file in project.pnp_files:
        file.write_bytes(redirect(file.read_bytes(), project.root, tree))


def evaluate(sample, project, script):
    """No server may start, and take the redirect back."""
    words = "node", "-r", "./.pnp.cjs", "-p", script
    return json.loads(sample.run(*words, cwd=project.root, env={"ZIPOVERLAY_DISABLE": "1"}).stdout)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("tree", [None, {("plain", "npm:1.0.0"): '/it\'s "here"'}])
def test_it_maps_back_byte_for_byte(sample, newline, tree):
    for file in Project.find(sample.root).pnp_files:
        original = file.read_bytes().replace(b"\n", newline)
        redirected = redirect(original, sample.root, tree)
        assert is_redirected(redirected) and not is_redirected(original)
        assert redirect(redirected, sample.root, tree) == redirected
        assert redirected.count(b"\n") == redirected.count(newline)
        assert restore(redirected) == original
        assert subprocess.check_output(CLEAN_FILTER, shell=True, input=redirected) == original


def test_a_half_written_file_is_left_alone(sample):
    for file in Project.find(sample.root).pnp_files:
        whole = file.read_bytes()
        after_inner_brace = whole.index(b"}") + 1
        for length in (200, after_inner_brace, len(whole) // 2, *range(0, len(whole) - 99, 4096)):
            assert redirect(whole[:length], sample.root) == whole[:length]


@pytest.mark.parametrize(
    "name", [b"$$SETUP_STATE", b"applyPatch", b"localFs", b"packageLocation", b"RAW_RUNTIME_STATE"]
)
@pytest.mark.parametrize("exported", [b"defaultApi", b"api"])
def test_a_whole_file_in_an_unknown_form_is_an_error(sample, name, exported):
    project = Project.find(sample.root)
    file = project.manifest_path if name == b"packageLocation" else project.pnp_files[0]
    if name not in file.read_bytes():
        pytest.skip("this form has no such name")
    changed = file.read_bytes().replace(name, b"renamed").replace(b"defaultApi", exported)
    with pytest.raises(ZipOverlayError, match="cannot redirect"):
        redirect(changed, sample.root)


def test_a_loader_that_only_ends_differently_is_redirected(sample):
    changed = (sample.root / ".pnp.cjs").read_bytes().replace(b"defaultApi", b"api")
    assert is_redirected(redirect(changed, sample.root))


def test_node_uses_the_view_only_while_it_is_ready(sample, clone):
    stock, manifest = evaluate(sample, clone, PROBE), clone.read_manifest()
    redirect_files(clone)
    for name, path in manifest.archives.items():
        shutil.unpack_archive(path, clone.view / PACKAGES / os.fsdecode(package_folder(name)))
    assert evaluate(sample, clone, PROBE) == stock
    assert Project.find(clone.root).read_manifest().data == manifest.data

    (clone.view / READY).write_text(manifest.view_id)
    *values, file = evaluate(sample, clone, PROBE)
    assert values == VALUES
    in_zip = f"{sample.zip_of('plugin').name}/node_modules/plugin/index.js"
    assert "/__virtual__/" in file and tree_path(file, str(clone.view)) == in_zip.encode()


def test_with_a_tree_plug_n_play_steps_aside(sample, clone):
    folder = clone.root / "node_modules" / "plain"
    redirect_files(clone, {("plain", "npm:1.0.0"): str(folder)})
    for path in (folder / "index.js", clone.root / LENT_READY):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    script = """
        const found = require('./.pnp.cjs').resolveToUnqualified('plain', process.cwd() + '/');
        JSON.stringify([process.versions.pnp, require.resolve('plain'), found])
    """
    assert evaluate(sample, clone, script) == [None, f"{folder}/index.js", f"{folder}/"]


def test_yarn_6(tmp_path):
    """The shapes are those of linker/pnp.rs and lockfile.rs in Yarn 6's source."""
    archive = "ms-npm-2.1.3-6790ba4f0c5e41be76d68f8a70e2df68-1-d9.zip"

    def package(location, link_type, dependencies=()):
        fields = {"packageLocation": location, "packageDependencies": dependencies}
        return {**fields, "packagePeers": [], "linkType": link_type, "discardFromLookup": False}

    top = package("./", "SOFT", [["ms", "npm:ms@2.1.3"]])
    state = {
        "ignorePatternData": ["^ignored/"],
        "packageRegistryData": [
            [None, [[None, top]]],
            ["app", [["workspace:app", top]]],
            ["ms", [["npm:ms@2.1.3", package(f"../cache/{archive}/node_modules/ms/", "HARD")]]],
        ],
        "dependencyTreeRoots": [{"name": "app", "reference": "workspace:app"}],
    }
    data = json.dumps(state, separators=(",", ":")).encode()
    graph = read_graph(Manifest(tmp_path, data))
    assert graph.top_level.dependencies["ms"].version == "2.1.3"
    redirected = redirect(data, tmp_path, {})
    assert restore(redirected) == data
    ms = json.loads(redirected)["packageRegistryData"][2][1][0][1]
    assert ms["packageLocation"] == f"./.yarn/view/.packages/{archive[:-4]}/node_modules/ms/"

    (tmp_path / "yarn.lock").write_text('{\n  "__metadata": {"version": 9},\n  "entries": {}\n}')
    with pytest.raises(ZipOverlayError, match="from Yarn 6"):
        read_lockfile(tmp_path / "yarn.lock")
