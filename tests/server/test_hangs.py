"""A server that is stopped or killed at the worst moment holds nobody up."""

import os
import shutil
import signal
import tempfile

import pytest

from tests.server import sample
from tests.server.sample import cli, edit, node, package, state, waiting_run
from tests.support.mounts import eventually, mounted_below
from tests.support.users import as_ordinary_user
from zipoverlay.copy.store import Store

READER = """
import sys
try:
    while True: open(sys.argv[1], "rb").read()
except OSError: pass
"""
WRITER = """
from zipoverlay import OverlayFS
file = OverlayFS.for_project(".").package("plain") / "data"
while True:
    with file.open("r+b") as opened: opened.write(b"x")
    print(flush=True)
"""
# An invalidation for the writer waits in the kernel for a page that a reader has asked for.
KILLS = """
set -eu
data=.yarn/view/node_modules/plain/data
for round in $(seq "$1"); do
    zipoverlay mount >/dev/null
    server=$(zipoverlay status --json | sed -n 's/.*"pid": \\([0-9]*\\).*/\\1/p')
    head -c 4M /dev/zero >$data
    : >progress
    python writer.py >progress & others=$!
    for reader in 1 2; do python reader.py $data & others="$others $!"; done
    until [ "$(wc -l <progress)" -ge 20 ]; do sleep 0.02; done
    kill -9 "$server"
    while grep -qF " $PWD/" /proc/mounts || grep -qs '^Threads:.[2-9]' /proc/"$server"/status; do
        sleep 0.02
    done
    kill $others 2>/dev/null || true
    wait
done
"""


@pytest.fixture
def stopped(project, backend):
    cli(project, "mount")
    edit(project)
    server = state(project)["pid"]
    os.kill(server, signal.SIGSTOP)
    yield server
    if sample.is_running(server):
        os.kill(server, signal.SIGCONT)


def test_commands_name_a_stopped_server_and_force_ends_it(project, stopped):
    for words in (["status"], ["doctor"], ["run", "true"], ["unmount"]):
        done = cli(project, *words, check=False)
        assert done.returncode == 1
        assert f"(process {stopped}, stopped) does not answer" in done.stdout + done.stderr

    cli(project, "unmount", "--force", sample.view(project))
    assert mounted_below(project.root) == []
    eventually(lambda: not sample.is_running(stopped))
    assert node(project, "require('plain')") == "plain@1.0.0"
    assert "edited" in cli(project, "run", "cat", package(project) / "index.js").stdout


def test_status_and_doctor_answer_while_another_process_keeps_the_copy_locked(project):
    cli(project, "run", "--backend=copy", "true")
    with Store(str(sample.view(project))).lock(10, create=False):
        for command in ("status", "doctor"):
            assert "latest changes may not show" in cli(project, command).stderr


def test_a_signal_ends_a_server_that_cannot_finish_with_its_copy(project):
    cli(project, "mount", "--backend=copy")
    server = state(project)["pid"]
    with Store(str(sample.view(project))).lock(10, create=False):
        edit(project)
        os.kill(server, signal.SIGTERM)
        eventually(lambda: not sample.is_running(server), 60)
    assert "edited" in cli(project, "run", "cat", package(project) / "index.js").stdout


def test_a_run_ends_though_its_server_is_stopped(project, backend):
    with waiting_run(project, then="exit 5") as run:
        server = state(project)["pid"]
        os.kill(server, signal.SIGSTOP)
        try:
            complaint = run.communicate(timeout=60)[1]
        finally:
            os.kill(server, signal.SIGCONT)
    assert run.returncode == 5 and "does not answer" in complaint
    eventually(lambda: not sample.is_running(server))


@pytest.mark.needs("fuse")
def test_a_server_killed_beside_readers_and_a_writer_ends_and_is_unmounted(project):
    project.write({"reader.py": READER, "writer.py": WRITER})
    rounds = os.environ.get("KILL_ROUNDS", "4")
    done = as_ordinary_user(
        ["sh", "-c", KILLS, "sh", rounds],
        cwd=project.root,
        owns=[project.root],
        env=project.env,
        timeout=30 * int(rounds),
    )
    assert done.returncode == 0, done.stderr


def test_a_mount_stays_usable_when_the_runtime_folder_is_cleaned_away(project, backend):
    with tempfile.TemporaryDirectory() as scratch:
        runtime = project.env["ZIPOVERLAY_RUNTIME_DIR"] = f"{scratch}/runtime"
        cli(project, "mount")
        shutil.rmtree(runtime)
        edit(project)
        assert "index.js" in cli(project, "status").stdout
        assert cli(project, "run", "yarn", "node", "-p", "require('plain')").stdout == "edited\n"
        shutil.rmtree(runtime)
        assert cli(project, "unmount").stderr == ""
    assert node(project, "require('plain')") == "plain@1.0.0"
