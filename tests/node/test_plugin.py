"""Plain `yarn` commands in an enabled project."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.mounts import ZIPOVERLAY, eventually
from tests.support.registry import Registry
from tests.support.users import as_ordinary_user
from tests.support.yarn import create_project
from zipoverlay import OverlayFS
from zipoverlay.server import client

SHOW = "console.log(require('word'))"
PLATFORM_PACKAGE = f"zipoverlay-{sys.platform}-{'x64' if os.uname()[4] == 'x86_64' else 'arm64'}"


def install(base, yarn, registry, **fields):
    """A project whose package `word` says "stock" in its zip and "edited" in the overlay."""
    registry.publish("word", files={"index.js": "module.exports = 'stock';"})
    registry.publish("tool", files={"index.js": SHOW}, bin="index.js", dependencies={"word": "1"})
    package = {
        "type": "module",
        "dependencies": {"word": "1", "tool": "1"},
        "scripts": {"all": "tool && node show.js && yarn exec tool"},
        **fields,
    }
    files = {"show.js": "import word from 'word'; console.log(word, process.env.NODE_OPTIONS);"}
    project = create_project(
        base.resolve() / "my app", package, files, yarn=yarn, registry=registry
    )
    with OverlayFS.for_project(project.root) as fs:
        fs.package("word").joinpath("index.js").write_text("module.exports = 'edited';")
    project.run("zipoverlay", "enable")
    return project


@pytest.fixture(scope="module")
def shared_registry():
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def projects(tmp_path_factory, shared_registry):
    return {yarn: install(tmp_path_factory.mktemp("on"), yarn, shared_registry) for yarn in (3, 4)}


@pytest.fixture
def project(request, projects):
    project = projects[getattr(request, "param", 4)]
    yield project
    client.unmount(view_of(project), force=True)


def view_of(project):
    return str(project.root / ".yarn" / "view")


def without_zipoverlay(project):
    folders = project.env["PATH"].split(os.pathsep)
    return {"PATH": os.pathsep.join(f for f in folders if not Path(f, "zipoverlay").exists())}


def first_words(done):
    return [line.split()[0] for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("project", "backend"), [(4, "fuse"), (4, "copy"), (3, "auto")], indirect=["project"]
)
def test_commands_see_the_edit_and_only_the_first_starts_python(project, backend):
    env = {"ZIPOVERLAY_BACKEND": backend}
    assert project.yarn("tool", env=env).stdout == "edited\n"
    state = eventually(lambda: (s := client.describe(view_of(project)))["idle"] and s)
    assert backend in (state["backend"], "auto")

    done = project.yarn("all", env=env | without_zipoverlay(project))
    assert (first_words(done), done.stderr) == (["edited"] * 3, "")
    assert "--require" in done.stdout and "--experimental-loader" not in done.stdout
    assert client.describe(view_of(project))["pid"] == state["pid"]


@pytest.mark.parametrize("project", [3, 4], indirect=True)
def test_a_build_script_sees_the_edit_in_an_install_that_changes_no_file(project):
    original = (project.root / "package.json").read_text()
    script = '"scripts": {"postinstall": "tool > built.txt",'
    project.write({"package.json": original.replace('"scripts": {', script)})
    try:
        env = {"YARN_IMMUTABLE_PATTERNS": ".pnp.cjs", "ZIPOVERLAY_BACKEND": "copy"}
        project.yarn("install", "--immutable", env=env)
    finally:
        project.write({"package.json": original})
    assert (project.root / "built.txt").read_text() == "edited\n"


def test_an_install_mends_a_manifest_that_no_server_can_start_on(project):
    os.truncate(project.root / ".pnp.cjs", 900)
    project.yarn("install", env={"YARN_IMMUTABLE_PATTERNS": ".pnp.cjs"})
    assert project.yarn("tool").stdout == "edited\n"


def test_an_idle_server_does_not_keep_the_permission_to_skip_checksums(project):
    project.yarn("tool", env={"ZIPOVERLAY_ALLOW_UNVERIFIED": "1"})
    lenient = client.describe(view_of(project))["pid"]
    project.yarn("tool")
    assert client.describe(view_of(project))["pid"] != lenient


def test_a_teammate_without_zipoverlay_gets_stock_yarn_and_one_line(project):
    (project.root / ".yarn/zipoverlay/program.json").unlink(missing_ok=True)
    done = project.yarn("all", env=without_zipoverlay(project))
    assert first_words(done) == ["stock"] * 3
    (line,) = done.stderr.splitlines()
    assert "WITHOUT the edits" in line and "install it with" in line


def test_a_server_that_cannot_start_stops_the_command_unless_it_is_turned_off(project):
    env = {"ZIPOVERLAY_BACKEND": "floppy"}
    done = project.yarn("tool", env=env, check=False)
    assert done.returncode == 1 and "floppy" in done.stderr
    (line,) = done.stdout.splitlines()
    assert "ZIPOVERLAY_DISABLE=1" in line
    assert project.yarn("tool", env=env | {"ZIPOVERLAY_DISABLE": "1"}).stdout == "stock\n"


def test_zipoverlay_is_found_among_the_projects_dependencies(tmp_path, registry):
    program = {"bin/zipoverlay": f'#!/bin/sh\nexec "{ZIPOVERLAY}" "$@"\n'}
    registry.publish(PLATFORM_PACKAGE, files=program, preferUnplugged=True)
    registry.publish("zipoverlay", optionalDependencies={PLATFORM_PACKAGE: "1"})
    project = install(tmp_path, 4, registry, devDependencies={"zipoverlay": "1"})
    try:
        assert project.yarn("tool", env=without_zipoverlay(project)).stdout == "edited\n"
        eventually(lambda: client.describe(view_of(project))["idle"])
        project.run("zipoverlay", "disable")
        assert client.describe(view_of(project)) is None
    finally:
        client.unmount(view_of(project), force=True)


def test_a_read_only_project_runs_on_stock_yarn_and_says_what_is_missed(tmp_path, registry):
    project = install(tmp_path, 4, registry)
    project.run("chmod", "-R", "a-w", ".")
    done = as_ordinary_user(["yarn", "tool"], cwd=project.root, owns=[tmp_path], env=project.env)
    project.run("chmod", "-R", "u+w", ".")
    assert (done.returncode, done.stdout) == (0, "stock\n")
    assert "read-only, so this runs WITHOUT the edits" in done.stderr
    assert "the next Yarn command mounts" in project.run("zipoverlay", "status").stdout
