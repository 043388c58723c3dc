"""The server that stays for the next Yarn command, and is in nobody's way meanwhile."""

import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from tests.server import sample
from tests.server.sample import cli, edit, is_running, leasing, node, state
from tests.support.mounts import eventually, mounted_below, of_threads

SAYS = "require('plain')"


@pytest.fixture
def idle(project, backend):
    """The process number of an idle server, which has had an edit."""
    with leasing(project) as found:
        edit(project)
    return found["pid"]


def wakeups(pid):
    lines = "".join(of_threads(pid, "status")).splitlines()
    return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)


def test_an_idle_server_leaves_stock_yarn_and_serves_the_next_command(project, idle):
    assert state(project)["idle"] and "idle" in cli(project, "status").stdout
    assert b"zipoverlay" not in (project.root / ".pnp.cjs").read_bytes()
    with leasing(project) as found:
        assert (found["pid"], node(project, SAYS)) == (idle, "edited")


def test_an_idle_server_sleeps_and_holds_nothing_of_its_starter(project, idle):
    def sleeps_through_a_command():
        before = wakeups(idle)
        project.run("sleep", "1")
        return wakeups(idle) == before

    eventually(sleeps_through_a_command)
    assert [Path(f"/proc/{idle}/{name}").readlink() for name in ("fd/0", "fd/1", "cwd")] == [
        Path("/dev/null"),
        Path("/dev/null"),
        Path("/"),
    ]


def test_it_ends_when_its_time_is_up(project, backend):
    project.env["ZIPOVERLAY_LINGER"] = "0.2"
    with leasing(project) as found:
        pass
    eventually(lambda: not is_running(found["pid"]))
    assert mounted_below(project.root) == []


@pytest.mark.parametrize("seconds", ["soon", "-1", "nan", "1e9"])
def test_a_time_that_makes_no_sense_is_refused(project, seconds):
    done = cli(project, "serve", env={"ZIPOVERLAY_LINGER": seconds}, check=False)
    assert done.returncode == 1 and f"ZIPOVERLAY_LINGER is {seconds}: set it" in done.stderr
    assert state(project) is None


def test_yarn_recovers_after_the_server_and_its_guardian_were_killed(project, backend):
    cli(project, "enable")
    cli(project, "mount")
    edit(project)
    server = state(project)["pid"]
    for pid in (*sample.children(server), server):
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_running(server))
    assert project.yarn("node", "-p", SAYS).stdout == "edited\n"


def test_the_project_can_be_deleted(project, idle):
    project.run("rm", "-rf", project.root, cwd="..")
    assert not project.root.exists() and mounted_below(project.root) == []
    sample.client.unmount(str(sample.view(project)), force=False)
    eventually(lambda: not is_running(idle))
    assert not project.root.exists()


def test_the_project_can_be_moved(project, idle):
    moved = replace(project, root=project.root.with_name("moved"))
    shutil.move(project.root, moved.root)
    with sample.unmounting(moved), leasing(moved):
        assert node(moved, SAYS) == "edited"
    eventually(lambda: not is_running(idle))
    assert not project.root.exists()


@pytest.mark.parametrize(
    "newcomer", [{"version": "99.0.0"}, {"ZIPOVERLAY_REMOTE": "/elsewhere"}], ids=str
)
def test_it_gives_way_to_a_newer_version_and_to_other_settings(project, idle, newcomer):
    with leasing(project, **newcomer) as found:
        assert found is None
    eventually(lambda: not is_running(idle))


def test_it_gives_way_to_a_run_with_other_options_which_leaves_nothing(project, idle):
    done = cli(project, "run", "--node-modules", "node", "-p", SAYS)
    assert (done.stdout, done.stderr) == ("edited\n", "")
    assert state(project) is None and mounted_below(project.root) == []
