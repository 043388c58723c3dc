import dataclasses
import shutil
import sys

import pytest

from tests.remote import serving
from tests.remote.clones import cached, move_cache, zip_name
from tests.remote.serving import Server
from tests.server.sample import cli, unmounting
from tests.support.registry import pack
from zipoverlay import OverlayFS
from zipoverlay.commands.fetch import problems
from zipoverlay.remote import batch, fetcher
from zipoverlay.remote.address import Remote
from zipoverlay.yarn.lockfile import read_lockfile
from zipoverlay.yarn.project import Project

PATCH = """diff --git a/index.js b/index.js
--- a/index.js
+++ b/index.js
@@ -1 +1 @@
-module.exports = 'patched@1.0.0';
+module.exports = 'mended';
"""


def test_fetch(project, server, served):
    assert "pass --remote" in cli(project, "fetch", check=False).stderr
    remote = {"ZIPOVERLAY_REMOTE": server.url}
    done = cli(project, "fetch", "plain", "host@2.0.0", env=remote)
    assert done.stdout.startswith("Fetched 2 archives") and "2 of 5 present" in done.stdout
    assert "Fetching: 2 of 2" in done.stderr

    (served / zip_name(served, "plugin")).unlink()
    done = cli(project, "fetch", env=remote, check=False)
    assert done.returncode == 1 and "4 of 5 present" in done.stdout
    assert done.stderr.count("zipoverlay: ") == done.stderr.count("cannot fetch plugin@1.0.0") == 1
    assert len(server.names()) == len(set(server.names()))


def test_only_commands_that_need_a_zip_fetch_it(project, server, served):
    with OverlayFS.for_project(project.root, remote=served) as fs:
        (fs.package("plain") / "lib/a.txt").write_text("changed\n")
    project.zip_of("plain").unlink()
    remote = {"ZIPOVERLAY_REMOTE": server.url}
    for command in ("status", "gc", "doctor"):
        assert "Traceback" not in cli(project, command, env=remote, check=False).stderr
    assert server.requests == []
    assert "warning" in cli(project, "status", env={"ZIPOVERLAY_REMOTE": "absent"}).stderr

    server.script = [serving.altered]
    failed = cli(project, "diff", env=remote, check=False)
    assert failed.returncode == 1 and "cannot fetch plain@1.0.0" in failed.stderr
    assert "-a\n+changed\n" in cli(project, "diff", env=remote).stdout
    assert cached(project) == [zip_name(served)]


def test_export_fetches_what_it_needs(project, server, served, tmp_path):
    remote = {"ZIPOVERLAY_REMOTE": server.url}
    cli(project, "export", "--workspace", "app", tmp_path / "out", env=remote)
    assert (tmp_path / "out/node_modules/plugin/index.js").exists()
    assert len(cached(project)) == 2 and zip_name(served, "plugin") in cached(project)


def test_without_fuse_node_modules_is_fetched_and_unpacked(project, server, tmp_path):
    code = (
        "import sys; from zipoverlay import cli; from zipoverlay.fuse import mounting;"
        "mounting.DEVICE = sys.argv.pop(1); cli.main()"
    )
    words = "run", "--node-modules", "--remote", server.url, "node", "-p", "require('plugin')"
    assert project.run("python", "-c", code, tmp_path / "absent", *words).stdout == "host@1.0.0\n"


def test_fetch_gives_up_on_a_remote_that_refuses_everything(project, server, monkeypatch):
    monkeypatch.setattr(fetcher, "PARALLEL", 2)
    monkeypatch.setattr(batch, "PARALLEL", 2)
    server.script, server.reply = [serving.status(401)] * 2, serving.held
    manifest = Project(project.root).read_manifest()
    fetched = batch.fetch_missing(Remote(server.url), manifest)
    assert (fetched.sizes, len(fetched.problems)) == ([], 2)
    *_, refusal, rest = (each.text for each in problems(fetched))
    assert "401 Unauthorized" in refusal and rest.endswith("not fetched either: 3 other archives")


@pytest.mark.parametrize("yarn", [4, 3])
def test_every_kind_of_package_and_yarn_takes_the_result(make_project, registry, yarn):
    registry.publish("patched")
    registry.publish("built", scripts={"postinstall": "echo yes > made"})
    registry.publish("ours", os=[sys.platform])
    registry.publish("theirs", os=["aix"])
    registry.publish("tool", bin="cli.js", files={"cli.js": "console.log('tool ran')"})
    dependencies = {
        "patched": "patch:patched@npm%3A1.0.0#./fix.patch",
        "packed": "file:./packed.tgz",
        "built": "1.0.0",
        "tool": "1.0.0",
    }
    packed = pack({"package.json": '{"name": "packed"}', "index.js": "module.exports = 'packed'"})
    project = make_project(
        {"dependencies": dependencies, "optionalDependencies": {"ours": "*", "theirs": "*"}},
        {"fix.patch": PATCH, "packed.tgz": packed},
        yarn=yarn,
        yarnrc={"enableScripts": True},
    )
    served = move_cache(project)
    shutil.rmtree(project.root / ".yarn/unplugged")
    with Server(served) as server, unmounting(project):
        project.env |= {"ZIPOVERLAY_REMOTE": server.url, "YARN_ENABLE_NETWORK": "0"}
        script = "yarn tool; node -r ./.pnp.cjs -p \"require('patched') + require('packed')\""
        done = cli(project, "run", "--", "sh", "-ec", script)
        assert done.stdout == "tool ran\nmendedpacked\n"
        assert "unplugged packages are missing (built, ours)" in done.stderr
        assert "`zipoverlay fetch && yarn install`" in done.stderr
        assert len(server.requests) == 3

        assert "no copy on the remote: ours\n" in cli(project, "fetch").stderr
        cli(project, "fetch", "--allow-unverified")
        assert cached(project) == sorted(path.name for path in served.glob("*.zip"))
        project.yarn("install", "--immutable", "--immutable-cache")
        assert any(project.root.glob(".yarn/unplugged/built-*/node_modules/built/made"))
        assert cli(project, "run", "--", "true").stderr == ""


@pytest.mark.parametrize(
    ("conditions", "fits"),
    [
        (None, True),
        ("os=linux", True),
        ("(os=darwin | os=linux) & !cpu=vax", True),
        ("os=linux & cpu=vax", False),
        ("!os=linux", False),
    ],
)
def test_conditions(project, conditions, fits):
    entry = read_lockfile(project.root / "yarn.lock")[0]
    assert dataclasses.replace(entry, conditions=conditions).fits_this_machine == fits
