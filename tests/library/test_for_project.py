"""`OverlayFS.for_project` takes whatever path Yarn reports, mounted or not."""

import json
import os
from pathlib import Path

import pytest

from tests.server import sample
from tests.server.sample import cli, node, overlay, package, unmounting, view
from zipoverlay import OverlayFS
from zipoverlay.errors import ZipOverlayError

REPORT = """JSON.stringify((pnp => [
    require.resolve('plugin'),
    require.resolve('plugin', {paths: ['app']}),
    pnp.resolveVirtual(require.resolve('plugin')),
    pnp.resolveToUnqualified('plugin', process.cwd() + '/') + '/index.js',
])(require('pnpapi')))"""


@pytest.fixture
def project(tmp_path):
    with unmounting(sample.copy(tmp_path)) as copied:
        yield copied


def spellings(project):
    absolute = json.loads(node(project, REPORT))
    assert len(set(absolute)) >= 3
    return absolute + [Path(os.path.relpath(path, project.root)) for path in absolute]


@pytest.mark.parametrize("cache", ["local", "global"])
def test_every_spelling_is_the_same_file(tmp_path, registry, cache):
    with unmounting(sample.install(tmp_path / "a pröject", registry, cache=cache)) as project:
        plain = f"{project.zip_of('plugin').name}/node_modules/plugin/index.js"
        paths = [plain, project.cache / plain, *spellings(project)]
        cli(project, "mount")
        paths += spellings(project)
        in_view = package(project, "plugin") / "index.js"

        with OverlayFS.for_project(project.root / "app") as fs:
            for path in [*paths, view(project) / "node_modules/plugin/index.js"]:
                fs.write_text(path, str(path))
                assert in_view.read_text() == str(path)
        cli(project, "unmount")
        with OverlayFS.for_project(project.root) as fs:
            for path in paths:
                fs.write_text(path, str(path))
                assert (overlay(project) / plain).read_text() == str(path)


def test_paths_through_a_link_to_the_project_and_from_the_current_folder(project, monkeypatch):
    link = project.root.with_name("link")
    link.symlink_to(project.root)
    paths = [path for path in spellings(project) if isinstance(path, Path)]
    monkeypatch.chdir(project.root / "app")
    with OverlayFS.for_project() as fs:
        for path in paths:
            assert fs.read_text(link / path) == fs.read_text(".." / path) == fs.read_text(path)


def test_other_files_are_out_of_reach(project, tmp_path):
    foreign = tmp_path / project.zip_of("plain").name / "node_modules/plain/index.js"
    with OverlayFS.for_project(project.root) as fs:
        for path in (project.root / "package.json", foreign, "absent.zip/file"):
            assert not fs.exists(path)
            with pytest.raises(FileNotFoundError):
                fs.write_text(path, "")
    assert not overlay(project).exists()


def test_it_sees_the_mounts_writes_and_a_package_added_later(project, registry):
    sample.publish(registry)
    with OverlayFS.for_project(project.root) as fs:
        cli(project, "mount")
        path = node(project, "require.resolve('plain')")
        assert "plain@1.0.0" in fs.read_text(path)
        Path(path).write_text("changed")
        assert fs.read_text(path) == "changed"

        project.yarn("add", "extra", env={"YARN_NPM_REGISTRY_SERVER": registry.url})
        assert "extra@1.0.0" in fs.read_text(node(project, "require.resolve('extra')"))


def test_a_project_that_is_not_installed_is_refused(project):
    (project.root / ".pnp.cjs").unlink()
    with pytest.raises(ZipOverlayError, match="yarn install"):
        OverlayFS.for_project(project.root)
