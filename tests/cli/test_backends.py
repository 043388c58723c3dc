"""Which back end a command takes, and how it says so."""

import json
import sys

import pytest

from tests.server.sample import cli, view
from tests.support.inspecting import (
    change,
    copied_project,  # noqa: F401
    leave_behind,
)
from tests.support.mounts import ZIPOVERLAY, mounted_below

MAIN = (
    "import sys; from zipoverlay import cli; from zipoverlay.fuse import mounting\n"
    "def refuse(*arguments, **options): raise mounting.NoFuseError('it is refused: ask')\n"
    "{}; cli.main()"
)
LACKS = {
    "no device": "mounting.DEVICE += '/absent'",
    "another device": "mounting.DEVICE = '/dev/null'",
    "no capability": "mounting.mount = refuse",
}
LOAD = "yarn", "node", "-p", "require('plain')"
STATUS = ZIPOVERLAY, "status", "--json"


def without_fuse(project, lack, *words):
    return project.run(sys.executable, "-c", MAIN.format(LACKS[lack]), *words, check=False)


def prefer(project, **settings):
    path = project.root / "package.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "zipoverlay": settings}))


def backend(project, *flags, **environment):
    found = json.loads(cli(project, "run", *flags, "--", *STATUS, env=environment).stdout)
    assert found["mounted"]
    return found["backend"]["name"], found["backend"]["reason"]


@pytest.mark.parametrize("lack", LACKS)
def test_auto_copies_where_no_mount_succeeds_and_says_so_in_one_line(project, lack):
    change(project, "plain", {"index.js": "module.exports = 'edited';"})
    done = without_fuse(project, lack, "run", *LOAD)
    assert (done.returncode, done.stdout) == (0, "edited\n")
    (line,) = done.stderr.splitlines()
    assert "the copy back end" in line
    reason = line.partition(" because ")[2]
    assert f"Back end: copy, because {reason}\n" in without_fuse(project, lack, "status").stdout
    assert f"copy, because {reason}\n" in without_fuse(project, lack, "doctor").stdout


@pytest.mark.parametrize("lack", LACKS)
def test_fuse_is_an_error_where_it_is_asked_for_and_missing(project, lack):
    stock = (project.root / ".pnp.cjs").read_bytes()
    done = without_fuse(project, lack, "run", "--backend", "fuse", "echo", "ran")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert (project.root / ".pnp.cjs").read_bytes() == stock
    assert not view(project).exists()


def test_fuse_in_package_json_does_not_stop_a_teammate_who_cannot_mount(project):
    prefer(project, backend="fuse")
    change(project, "plain", {"index.js": "module.exports = 'edited';"})
    done = without_fuse(project, "no device", "run", *LOAD)
    assert (done.returncode, done.stdout) == (0, "edited\n")
    assert "the copy back end" in done.stderr
    assert "Back end: copy" in without_fuse(project, "no device", "status").stdout


@pytest.mark.needs("fuse")
def test_the_flag_wins_over_the_environment_and_that_over_package_json(project):
    assert backend(project) == ("fuse", "mounting works here")
    prefer(project, backend="copy")
    assert backend(project) == ("copy", "package.json says so")
    assert backend(project, ZIPOVERLAY_BACKEND="fuse") == ("fuse", "ZIPOVERLAY_BACKEND says so")
    assert backend(project, "--backend=copy", ZIPOVERLAY_BACKEND="fuse")[0] == "copy"
    assert backend(project, "--backend", "auto")[0] == "fuse"


def test_an_unknown_back_end_is_named_with_its_source(project):
    done = cli(project, "run", "true", env={"ZIPOVERLAY_BACKEND": "zip"}, check=False)
    assert done.returncode == 1 and "ZIPOVERLAY_BACKEND is zip: set it to" in done.stderr
    assert cli(project, "run", "--backend", "zip", "true", check=False).returncode == 2


def test_a_default_joins_the_running_server_and_a_flag_does_not(project):
    assert cli(project, "mount", "--backend", "copy").stderr == ""
    assert mounted_below(project.root) == []
    assert backend(project, ZIPOVERLAY_BACKEND="fuse") == ("copy", "--backend says so")
    done = cli(project, "run", "--backend", "fuse", "true", check=False)
    assert done.returncode == 1 and "with a different --backend" in done.stderr
    cli(project, "unmount")
    assert not json.loads(project.run(*STATUS).stdout)["mounted"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], "undefined"), (["--no-node-modules"], "3"), (["--node-modules", "npm"], "undefined")],
    ids=str,
)
def test_package_json_sets_the_layout_and_flags_win(project, flags, expected):
    prefer(project, nodeModules="hoisted")
    words = "yarn", "node", "-p", "String(process.versions.pnp)"
    assert cli(project, "run", *flags, "--", *words).stdout == f"{expected}\n"


@pytest.mark.parametrize("name", ["npm", "pnpm"])
def test_a_layouts_name_after_a_bare_flag_is_still_the_command(project, name):
    project.write({f"bin/{name}": '#!/bin/sh\necho "ran $*"\n'})
    (project.root / "bin" / name).chmod(0o755)
    path = {"PATH": f"{project.root / 'bin'}:{project.env['PATH']}"}
    assert cli(project, "run", "--node-modules", name, "test", env=path).stdout == "ran test\n"


@pytest.mark.parametrize(
    ("words", "status"), [(["mount"], 0), (["run", "sh", "-c", "exit 5"], 5)], ids=str
)
def test_unapplied_changes_get_one_line(project, words, status):
    leave_behind(project)
    done = without_fuse(project, "no device", words[0], "--node-modules", *words[1:])
    assert (done.returncode, done.stderr.count("no longer apply")) == (status, 1)
