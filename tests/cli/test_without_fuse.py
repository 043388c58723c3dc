"""`--node-modules` where nothing can be mounted."""

import sys

import pytest

from tests.server.sample import cli
from tests.support.inspecting import (
    change,
    copied_project,  # noqa: F401
    leave_behind,
)

MAIN = (
    "import sys; from zipoverlay import cli; from zipoverlay.fuse import mounting\n"
    "def refuse(*arguments, **options): raise mounting.NoFuseError('not permitted')\n"
    "{}; cli.main()"
)
LACKS = {"no device": "mounting.DEVICE += '/absent'", "no capability": "mounting.mount = refuse"}
LOAD = "node", "-p", "require('plain')"


def without_fuse(project, lack, *words):
    return project.run(sys.executable, "-c", MAIN.format(LACKS[lack]), *words, check=False)


@pytest.mark.parametrize("lack", LACKS)
def test_it_unpacks_again_and_overwrites_only_when_asked(project, lack):
    change(project, "plain", {"index.js": "module.exports = 'first';"})
    done = without_fuse(project, lack, "mount", "--node-modules")
    assert done.returncode == 0 and "later writes stay in that copy" in done.stderr
    done = without_fuse(project, lack, "run", "--node-modules", *LOAD)
    assert done.stdout == "first\n" and " 0 packages written" in done.stderr

    project.write({"node_modules/plain/index.js": "module.exports = 'mine';"})
    change(project, "plain", {"index.js": "module.exports = 'second';"})
    done = without_fuse(project, lack, "run", "--node-modules", *LOAD)
    assert (done.returncode, done.stdout) == (1, "") and "pass --overwrite" in done.stderr
    assert project.run(*LOAD).stdout == "mine\n"
    done = without_fuse(project, lack, "run", "--node-modules", "--overwrite", *LOAD)
    assert done.stdout == "second\n" and " 1 package written" in done.stderr


@pytest.mark.parametrize(
    ("words", "status"),
    [(["mount"], 0), (["mount", "--foreground"], 0), (["run", "sh", "-c", "exit 5"], 5)],
    ids=str,
)
def test_unapplied_changes_get_one_line(project, words, status):
    leave_behind(project)
    done = without_fuse(project, "no device", words[0], "--node-modules", *words[1:])
    assert (done.returncode, done.stderr.count("no longer apply")) == (status, 1)


def test_git_users_are_told_of_a_copy_that_is_not_ignored(project):
    project.write({".gitignore": ""})
    project.run("git", "init")
    command = project, "no device", "mount", "--node-modules"
    assert "git does not ignore the copy" in without_fuse(*command).stderr
    project.write({".gitignore": "node_modules/\n"})
    done = without_fuse(*command)
    assert done.returncode == 0 and "git does not" not in done.stderr


def test_a_machine_that_can_mount_does_not_unpack(project):
    without_fuse(project, "no device", "mount", "--node-modules")
    done = cli(project, "mount", "--node-modules", check=False)
    assert done.returncode == 1 and "is in the way" in done.stderr
