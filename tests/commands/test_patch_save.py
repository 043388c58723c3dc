"""What `patch --save` writes into package.json files, and Yarn's built-in patches."""

import json
import sys

import pytest

from tests.support.patches import clone, clone_and_install, edit, files_of, left_out, resolve
from tests.support.patches import zipoverlay as cli

# Runs the command, and dies in place of its third rename.
KILLED = """
import itertools, os
from zipoverlay import cli, system
move, moves = system.move, itertools.count()
system.move = lambda *paths: os._exit(9) if next(moves) == 2 else move(*paths)
cli.zipoverlay(["patch", "dep", "--save"])
"""


def patch(project, route, text, spec=None):
    with edit(project, route, {"index.js": text}):
        pass
    return cli(project, "patch", spec or route, "--save")


def index(project, route):
    return files_of(project, route)["index.js"][0]


def manifests(project):
    found = [project.root / "package.json", *project.root.glob("*/package.json")]
    return {str(path.relative_to(project.root)): json.loads(path.read_bytes()) for path in found}


def patch_with_yarn(project, locator, text):
    folder = json.loads(project.yarn("patch", "--json", locator).stdout.splitlines()[0])["path"]
    project.write({f"{folder}/index.js": text})
    project.yarn("patch-commit", "-s", folder)


@pytest.mark.parametrize("yarn", [4, 3])
def test_entries_are_those_of_patch_commit(make_project, registry, tmp_path, yarn):
    registry.publish("@scope/dep")
    registry.publish("user", dependencies={"@scope/dep": "~1.0.0"}, peerDependencies={"host": "*"})
    registry.publish("host")
    ours = make_project(
        {
            "name": "root",
            "workspaces": ["dev", "optional", "unrelated"],
            "dependencies": {"@scope/dep": "^1.0.0", "host": "1.0.0", "user": "1.0.0"},
        },
        {
            "dev/package.json": {"name": "dev", "devDependencies": {"@scope/dep": "1.0.0"}},
            "optional/package.json": {"name": "opt", "optionalDependencies": {"@scope/dep": "1"}},
            "unrelated/package.json": {"name": "unrelated"},
        },
        yarn=yarn,
    )
    ours.env["TMPDIR"] = str(tmp_path)
    theirs = clone(ours, "theirs")

    # The second round patches a package that has a patch already.
    for text in (b"first\n", b"second\n"):
        theirs.yarn("install")
        patch_with_yarn(theirs, str(resolve(ours, "@scope/dep").locator), text)
        patch(ours, "@scope/dep", text)
        assert manifests(ours) == manifests(theirs)
        ours.yarn("install")
        for route in ("@scope/dep", "dev>@scope/dep", "opt>@scope/dep", "user>@scope/dep"):
            assert index(ours, route) == text


def test_a_lockfile_that_an_editor_has_saved_with_other_line_ends(make_project, registry):
    registry.publish("dep")
    project = make_project({"dependencies": {"dep": "1.0.0"}})
    lockfile = project.root / "yarn.lock"
    lockfile.write_bytes(lockfile.read_bytes().replace(b"\n", b"\r"))
    patch(project, "dep", b"edited\n")
    assert "#~/.yarn/patches/" in manifests(project)["package.json"]["dependencies"]["dep"]


@pytest.mark.parametrize("yarn", [4, 3])
def test_requests_that_patch_commit_gets_wrong(make_project, registry, yarn):
    for name in ("dep", "@scope/real", "forced", "extra"):
        registry.publish(name)
    registry.publish("dep", "2.0.0")
    registry.publish("peer", peerDependencies={"dep": "*"})
    registry.publish(
        "user", dependencies={"dep": "^2.0.0", "nick": "npm:@scope/real@^1.0.0", "forced": "^9.0.0"}
    )
    project = make_project(
        {
            "dependencies": {
                "alias": "npm:@scope/real@1.0.0",
                "dep": "1.0.0",
                "forced": "^8.0.0",
                "peer": "1.0.0",
                "user": "1.0.0",
            },
            "resolutions": {"forced": "1.0.0"},
        },
        yarn=yarn,
        yarnrc={"packageExtensions": {"user@*": {"dependencies": {"extra": "*"}}}},
    )
    patch(project, "dep", b"dep\n")
    patch(project, "alias", b"alias\n")
    patch(project, "forced", b"forced\n")
    patch(project, "user>extra", b"extra\n", "extra")
    patch(project, "user", b"user\n")

    cloned = clone_and_install(project)
    expected = {
        "dep": b"dep\n",
        "peer>dep": b"dep\n",
        "user>dep": b"module.exports = 'dep@2.0.0';\n",
        "alias": b"alias\n",
        "user>nick": b"alias\n",
        "forced": b"forced\n",
        "user>forced": b"forced\n",
        "user>extra": b"extra\n",
        "user": b"user\n",
    }
    assert {route: index(cloned, route) for route in expected} == expected


def test_nothing_that_others_rest_on_is_overwritten(make_project, registry):
    registry.publish("dep")
    project = make_project(
        {"workspaces": ["app"], "dependencies": {"dep": "1.0.0"}},
        {"app/package.json": {"name": "app"}},
    )
    first = patch(project, "dep", b"first\n").stdout
    project.write({"app/package.json": {"name": "app", "dependencies": {"dep": "1.0.0"}}})
    project.yarn("install")
    label = "dep@1.0.0"

    bumped = {"name": "app", "dependencies": {"dep": "^2.0.0"}}
    project.write({"app/package.json": bumped})
    refused = cli(project, "patch", label, "--save", check=False)
    assert refused.returncode == 1 and "since the last install" in refused.stderr
    assert manifests(project)["app/package.json"] == bumped
    assert len(list((project.root / ".yarn/patches").iterdir())) == 1

    project.write({"app/package.json": {"name": "app", "dependencies": {"dep": "1.0.0"}}})
    assert patch(project, "app>dep", b"second\n", label).stdout != first
    project.yarn("install")
    assert (index(project, "dep"), index(project, "app>dep")) == (b"first\n", b"second\n")


def test_a_kill_between_renames_leaves_a_project_that_installs(make_project, registry):
    registry.publish("dep")
    uses = {"dependencies": {"dep": "1.0.0"}}
    project = make_project(
        {"workspaces": ["app"], **uses}, {"app/package.json": {"name": "app", **uses}}
    )
    with edit(project, "dep", {"index.js": b"fix\n"}):
        pass
    assert project.run(sys.executable, "-c", KILLED, check=False).returncode == 9
    assert ["patch:" in str(each) for each in manifests(project).values()] == [True, False]
    assert list(project.root.glob("app/.zipoverlay-*"))

    project.yarn("install")
    cli(project, "patch", "dep@1.0.0", "--save")
    assert list(project.root.rglob(".zipoverlay-*")) == []
    project.yarn("install")
    assert index(project, "dep") == index(project, "app>dep") == b"fix\n"


def test_a_package_with_a_builtin_patch(make_project):
    project = make_project({"dependencies": {"resolve": "1.22.8"}}, cache="global")
    before = files_of(project, "resolve")
    options = "lib/normalize-options.js"
    assert b"pnp" in before[options][0]
    with edit(project, "resolve", {options: before[options][0].replace(b"pnp", b"PnP")}):
        pass
    assert (
        "built-in patch" in left_out(cli(project, "patch", "resolve", check=False).stderr)[options]
    )
    cli(project, "reset", "resolve")
    for text in (b"first\n", b"second\n"):
        patch(project, "resolve", text)
        assert "YN0066" not in project.yarn("install").stdout
        assert files_of(project, "resolve") == before | {"index.js": (text, False)}
