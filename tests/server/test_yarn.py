"""Yarn and Node on a mounted project."""

import json
import os
from pathlib import Path

import pytest

from tests.server import sample
from tests.server.sample import cli, node, overlay, package, unmounting, view
from tests.support.mounts import eventually, mounted_below, server_log
from zipoverlay.project import redirect
from zipoverlay.yarn.project import Project

CHECK = """
import modern from '@scope/modern';
import {createRequire} from 'module';
const require = createRequire(import.meta.url);
require('plain/write');
const inApp = createRequire(process.cwd() + '/app/');
console.log(modern, require('plugin'), inApp('plugin'), require('extra'));
"""


def install(project, *arguments):
    """Under a bare `mount` Yarn has no plugin, so the server redirects the manifest after it."""
    project.yarn(*arguments)
    eventually(lambda: all(map(redirect.is_in, Project(project.root).pnp_files)))


def assert_manifest_is_stock(project):
    """Unmounts, and has stock Yarn write the manifest afresh."""
    cli(project, "unmount")
    path = Project(project.root).manifest_path
    left = path.read_bytes()
    path.unlink()
    project.yarn("install")
    assert path.read_bytes() == left


@pytest.mark.parametrize(
    ("folder", "options"),
    [
        ("mön projet's (1), 100%", {"yarnrc": {"pnpEnableInlining": False}}),
        ("mön projet's yarn 3", {"yarn": 3}),
    ],
    ids=["data file", "yarn 3"],
)
def test_workspaces_esm_peers_and_a_new_package(tmp_path, registry, folder, options):
    with unmounting(sample.install(tmp_path / folder, registry, **options)) as project:
        project.write({"check.mjs": CHECK})
        cli(project, "mount", cwd="app")
        install(project, "add", "extra")
        assert project.yarn("node", "check.mjs").stdout == "esm host@1.0.0 host@2.0.0 extra@1.0.0\n"
        assert (package(project) / ".cache/note").read_text() == "written"
        assert server_log(view(project)) == ""
        assert_manifest_is_stock(project)


def test_projects_on_one_global_cache_keep_their_changes_apart(tmp_path, registry):
    first, second = (sample.install(tmp_path / name, registry, cache="global") for name in "ab")
    assert first.cache == second.cache
    before = sample.snapshot(first.cache)
    with unmounting(first), unmounting(second):
        cli(first, "mount", ".yarn/cache")
        cli(second, "mount", second.cache)
        (package(first) / "index.js").write_text("module.exports = 'first';")
        assert node(first, "require('plain') + ' ' + require('plugin')") == "first host@1.0.0"
        assert node(second, "require('plain')") == "plain@1.0.0"
        assert not overlay(second).exists()
        cli(second, "unmount", second.cache)
        assert mounted_below(second.root) == []
    assert sample.snapshot(first.cache) == before


def test_a_write_through_one_alias_shows_in_the_others_at_once(mounted):
    where = "path.dirname(require.resolve('plugin'))"
    places = [Path(node(mounted, where, cwd=cwd)) for cwd in ("", "app")]
    places.append(package(mounted, "plugin"))
    assert len(set(places)) == 3

    def seen():
        views = [{p.name: p.read_text() for p in place.glob("n*")} for place in places]
        assert all((place / "new").exists() == ("new" in views[0]) for place in places)
        assert views[0] == views[1] == views[2]
        return views[0]

    for place in places * 10:
        assert seen() == {}
        (place / "new").write_text("1")
        assert seen() == {"new": "1"}
        (place / "new").rename(place / "next")
        assert seen() == {"next": "1"}
        (place / "next").unlink()


def test_crawlers_stay_out_of_the_packages(mounted):
    for crawl in (["find", "."], ["grep", "-rl", "", "."], ["du", "-a"], ["ls", "-RA"]):
        assert "index.js" not in mounted.run(*crawl).stdout
    assert ".packages" not in os.listdir(view(mounted))


@pytest.fixture
def online(mounted, registry):
    sample.publish(registry)
    mounted.env["YARN_NPM_REGISTRY_SERVER"] = registry.url
    return mounted


def test_up_remove_and_unplug(online, registry):
    (package(online, "plugin") / "mine").write_text("kept")
    assert node(online, "require('plain')") == "plain@1.0.0"
    registry.publish("plain", "2.0.0")
    install(online, "up", "plain")
    assert node(online, "require('plain')") == "plain@2.0.0"
    assert "2.0.0" in (view(online) / "node_modules/plain/index.js").read_text()

    install(online, "remove", "@scope/modern")
    eventually(lambda: not (view(online) / "node_modules/@scope").exists())

    install(online, "unplug", "plain")
    assert "/unplugged/" in node(online, "require.resolve('plain')")
    assert (package(online, "plugin") / "mine").read_text() == "kept"
    assert server_log(view(online)) == ""
    assert_manifest_is_stock(online)


def test_patch_and_patch_commit(online):
    online.env["TMPDIR"] = str(online.root.parent)
    folder = Path(json.loads(online.yarn("patch", "plain", "--json").stdout)["path"])
    (folder / "index.js").write_text("module.exports = 'patched';\n")
    online.yarn("patch-commit", "--save", folder)
    install(online, "install")
    assert node(online, "require('plain/write'), require('plain')") == "patched"
    assert list(overlay(online).glob("plain-patch-*/node_modules/plain/.cache/note"))
    assert_manifest_is_stock(online)


def test_build_scripts_write_into_packages_that_the_same_install_added(online, registry):
    script = "fs.appendFileSync(path.dirname(require.resolve('extra')) + '/built', 'x')"
    registry.publish(
        "builder", dependencies={"extra": "1.0.0"}, scripts={"postinstall": f'node -e "{script}"'}
    )
    online.env["YARN_ENABLE_SCRIPTS"] = "1"
    cli(online, "run", "yarn", "add", "builder")
    assert (package(online, "extra") / "built").read_text() == "x"
    cli(online, "run", "yarn", "rebuild")
    assert (package(online, "extra") / "built").read_text() == "xx"


def test_changes_outlive_cache_clean(online):
    (package(online) / "index.js").write_text("module.exports = 'mine';")
    unread = package(online, "plugin") / "index.js"
    online.yarn("cache", "clean")
    assert not online.cache.exists()
    assert not unread.exists()
    assert "run `yarn install`" in server_log(view(online))
    install(online, "install")
    assert node(online, "require('plain') + ' ' + require('plugin')") == "mine host@1.0.0"


def test_node_waits_for_a_package_that_the_view_has_yet_to_show(project, registry, backend):
    sample.publish(registry)
    project.env["YARN_NPM_REGISTRY_SERVER"] = registry.url
    cli(project, "mount")
    sample.edit(project)
    install(project, "add", "extra")
    assert node(project, "require('plain') + ' ' + require('extra')") == "edited extra@1.0.0"


def test_a_run_follows_the_manifest_to_a_data_file(project, backend):
    script = """yarn install >/dev/null && yarn node -p "require.resolve('plain')" """
    done = cli(project, "run", "sh", "-c", script, env={"YARN_PNP_ENABLE_INLINING": "0"})
    assert "/.yarn/view/" in done.stdout and done.stderr == ""
    assert b"zipoverlay" not in (project.root / ".pnp.data.json").read_bytes()
    assert node(project, "require('plain')") == "plain@1.0.0"


def test_the_view_goes_back_after_a_manifest_that_it_could_not_follow(online):
    sample.edit(online)
    before = (online.root / ".pnp.cjs").read_bytes()
    (blocker := online.root / ".pnp.cjs.zipoverlay-tmp").mkdir()
    online.yarn("add", "extra")
    eventually(lambda: "cannot rewrite" in server_log(view(online)))
    assert not (view(online) / "any.zip").exists()  # A zip's name has the view look again.
    assert (view(online) / "node_modules/extra").exists()
    # Once the watcher has seen this, it has no more news of zips, which would refresh the view too.
    assert not (package(online) / "late").exists()
    (overlay(online) / online.zip_of("plain").name / "node_modules/plain/late").touch()
    eventually((package(online) / "late").exists)
    online.write({".pnp.cjs": before})
    blocker.rmdir()
    eventually(lambda: not (view(online) / "node_modules/extra").exists())
    assert node(online, "require('plain')") == "edited"
