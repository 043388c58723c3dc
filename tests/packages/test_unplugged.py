"""`status`, `diff`, `reset`, `patch` and `reapply` on packages that Yarn unplugs."""

import json
import os
from pathlib import Path

from tests.support.patches import left_out, resolve
from tests.support.patches import zipoverlay as cli
from tests.support.upgrades import numbered, outcomes

BUILD = """
const fs = require('fs');
fs.mkdirSync('out');
fs.writeFileSync('out/addon.txt', 'built');
fs.writeFileSync('config.js', 'configured\\n');
"""


def folder(project, route):
    return Path(resolve(project, route).location)


def changes(project):
    packages = json.loads(cli(project, "status", "--json").stdout)["packages"]
    return {p["label"]: {file["path"]: file["kind"] for file in p["files"]} for p in packages}


def test_build_output_stays_out_unless_it_is_named(make_project, registry):
    files = {"index.js": numbered(), "config.js": "none\n", "build.js": BUILD, "lib/a.js": "a\n"}
    registry.publish("@scope/built", files=files, scripts={"postinstall": "node build.js"})
    registry.publish("other")
    registry.publish("plugin", preferUnplugged=True, peerDependencies={"@scope/built": "*"})
    project = make_project(
        {"dependencies": {"@scope/built": "1.0.0", "plugin": "1.0.0"}},
        yarnrc={"enableScripts": True},
        cache="global",
    )
    built, plugin = folder(project, "@scope/built"), folder(project, "plugin")
    assert (built / "config.js").read_text() == "configured\n" and changes(project) == {}

    (built / "index.js").write_text(numbered(l3="fix"))
    (built / "lib/a.js").unlink()
    (built / "lib").rmdir()
    project.write({plugin / "new.js": "new\n", plugin / "build/Release/x.mk": "made\n"})
    (plugin / "index.js").chmod(0o755)
    project.yarn("add", "other")  # Now the build and the edits both lie before the last install.
    assert changes(project) == {
        "@scope/built": {"index.js": "modified", "lib/a.js": "deleted"},
        "plugin": {"index.js": "modified", "new.js": "added"},
    }
    everything = cli(project, "diff").stdout
    assert "+fix" in everything and "b/plugin/new.js" in everything and "addon" not in everything
    assert "+built" in cli(project, "diff", "@scope/built", built / "out").stdout

    done = cli(project, "patch", "@scope/built")
    assert {"out/", "config.js"} <= left_out(done.stderr).keys()
    assert "addon" not in (project.root / done.stdout.strip()).read_text()
    done = cli(project, "patch", "@scope/built", ".", "out")
    assert "addon" in (project.root / done.stdout.strip()).read_text()

    cli(project, "reset", "@scope/built", "lib")
    assert changes(project)["@scope/built"] == {"index.js": "modified"}
    cli(project, "reset", "--all")
    assert changes(project) == {} and (built / "index.js").read_text() == numbered()
    assert (built / "out/addon.txt").exists() and (plugin / "build").exists()
    cli(project, "reset", "plugin", "build")
    assert sorted(os.listdir(plugin)) == [".ready", "index.js", "package.json"]


def test_a_fix_outlives_the_folder(make_project, registry):
    registry.publish("dep", files={"index.js": numbered()}, preferUnplugged=True)
    registry.publish("dep", "2.0.0", {"index.js": numbered(l5="two")}, preferUnplugged=True)
    project = make_project({"dependencies": {"dep": "1.0.0"}})
    top = folder(project, "dep")
    project.write({top / "index.js": numbered(l3="fix"), top / "logo.png": b"\0"})
    assert "zipoverlay reapply dep" in cli(project, "patch", "dep", "--save", "index.js").stderr
    assert list(changes(project)) == ["dep"]

    project.yarn("install")
    assert not top.exists()
    assert outcomes(cli(project, "reapply").stdout) == {"logo.png": "added"}
    assert (folder(project, "dep") / "logo.png").read_bytes() == b"\0"

    project.yarn("up", "dep@2.0.0")
    cli(project, "reapply")
    assert (folder(project, "dep") / "index.js").read_text() == numbered(l3="fix", l5="two")
    assert changes(project) == {"dep": {"index.js": "modified", "logo.png": "added"}}


def test_the_plugin_keeps_edits_that_an_upgrade_would_delete(make_project, registry):
    registry.publish("dep", files={"index.js": numbered()}, preferUnplugged=True)
    registry.publish("dep", "2.0.0", {"index.js": numbered(l7="two")}, preferUnplugged=True)
    project = make_project({"dependencies": {"dep": "1.0.0"}})
    cli(project, "enable")
    top = folder(project, "dep")
    project.write({top / "index.js": numbered(l3="fix"), top / "build/made.o": "made"})
    project.yarn("up", "dep@2.0.0")
    assert outcomes(cli(project, "reapply").stdout) == {"index.js": "merged"}

    # Installing a patch replaces the folder too. Only what came after the patch is left to carry.
    cli(project, "patch", "dep", "--save")
    project.write({folder(project, "dep") / "late.js": "late"})
    project.yarn("install")
    assert outcomes(cli(project, "reapply").stdout) == {"late.js": "added"}
    assert (folder(project, "dep") / "index.js").read_text() == numbered(l3="fix", l7="two")


def test_edits_are_kept_from_a_folder_that_a_checked_out_manifest_lacks(make_project, registry):
    registry.publish("dep", files={"index.js": numbered()}, preferUnplugged=True)
    registry.publish("dep", "2.0.0", {"index.js": numbered(l7="two")}, preferUnplugged=True)
    project = make_project({"dependencies": {"dep": "1.0.0"}}, cache="global")
    top = folder(project, "dep").parents[1]
    aside = top.rename(project.root / "aside")
    project.yarn("up", "dep@2.0.0")
    project.write({aside.rename(top) / "node_modules/dep/index.js": numbered(l3="fix")})
    cli(project, "status")
    project.yarn("install")
    assert outcomes(cli(project, "reapply").stdout) == {"index.js": "merged"}
