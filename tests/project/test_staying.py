"""In an enabled project every Node gets the same code, whoever starts it and whenever."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from tests.robustness.test_outside_edits import is_watching
from tests.server import sample
from tests.server.sample import SAYS, cli, commit, git, is_running, node, state
from tests.support.mounts import eventually, mounted_below, of_threads
from zipoverlay.server import mounts
from zipoverlay.yarn.redirection import READY, is_redirected

# Prints the value of each line.
DAEMON = """
const lines = require('readline').createInterface({input: process.stdin});
// Not the `node` on the PATH, which is a script that Yarn deletes as it ends.
const {execFileSync} = require('child_process');
const child = () => execFileSync(process.execPath, ['-p', "require('plain')"]);
lines.on('line', (line) => {
  try { console.log(String(eval(line)).trim()); } catch (error) { console.log(error.code); }
});
"""


@contextmanager
def daemon(project, *command):
    """Yields a function that has the daemon evaluate an expression."""
    project.write({"daemon.js": DAEMON})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    words = ["timeout", "120", *command]
    with subprocess.Popen(words, cwd=project.root, env=project.env, **pipes) as process:

        def ask(expression):
            print(expression, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        ask.starter = process
        yield ask
        process.stdin.close()
        process.stdout.read()


def test_a_daemon_and_its_children_keep_the_edits_after_their_yarn_has_ended(enabled):
    cli(enabled, "unmount")
    script = 'exec 3<&0; real=$(node -p process.execPath); timeout 120 "$real" daemon.js <&3 &'
    with daemon(enabled, "yarn", "exec", "sh", "-c", script) as ask:
        assert ask(SAYS) == "edited"
        assert ask.starter.wait(60) == 0
        assert (ask("child()"), ask("require('host')")) == ("edited", "host@1.0.0")


def test_after_a_reboot_a_node_that_yarn_did_not_start_has_the_edits(enabled):
    assert "index.js" in cli(enabled, "status").stdout
    sample.kill_with_guardian(sample.view(enabled))
    for mount in mounted_below(enabled.root):
        mounts.remove(mount.source)
    done = enabled.run("node", "-r", "./.pnp.cjs", "-p", SAYS, env=sample.without_us(enabled))
    assert (done.stdout, done.stderr) == ("edited\n", "")


@pytest.mark.parametrize("words", [["yarn", "node"], ["node", "-r", "./.pnp.cjs"]], ids=str)
def test_a_dead_mount_is_replaced(enabled, words):
    sample.kill_with_guardian(sample.view(enabled))
    done = enabled.run(*words, "-p", SAYS)
    assert (done.stdout, done.stderr) == ("edited\n", "")


@pytest.mark.parametrize("end", ["kill", "unmount"])
def test_a_running_daemon_gets_the_view_back(enabled, end):
    with daemon(enabled, "node", "-r", "./.pnp.cjs", "daemon.js") as ask:
        assert ask("require('host')") == "host@1.0.0"
        server = state(enabled)["pid"]
        os.kill(server, signal.SIGKILL) if end == "kill" else cli(enabled, "unmount")
        eventually(lambda: not is_running(server))
        assert ask(SAYS) == "edited"


def test_many_nodes_at_once_start_one_server(enabled, backend):
    cli(enabled, "unmount")
    (sample.view(enabled) / READY).unlink(missing_ok=True)  # A whole copy needs no server.
    with ThreadPoolExecutor(5) as pool:
        words = "node", "-r", "./.pnp.cjs", "-p", SAYS
        runs = list(pool.map(lambda _: enabled.run(*words), range(5)))
    assert {(done.stdout, done.stderr) for done in runs} == {("edited\n", "")}
    assert len(mounted_below(enabled.root)) == (backend == "fuse")
    eventually(lambda: lock_holders(enabled.root / ".yarn") == {state(enabled)["pid"]})


def lock_holders(folder):
    """Every server keeps the project's `.yarn` open, for its lock."""
    holders = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if folder in (each.readlink() for each in Path(f"/proc/{pid}/fd").iterdir()):
                holders.add(int(pid))
    return holders


@pytest.mark.parametrize("backend", ["copy"], indirect=True)
def test_a_copy_is_read_with_no_process(enabled):
    cli(enabled, "unmount")
    assert (node(enabled, SAYS), state(enabled)) == ("edited", None)


@pytest.mark.parametrize("inlining", [True, False], ids=["inlined", "data file"])
def test_a_checkout_writes_the_manifest_redirected_and_nothing_else_does(
    tmp_path, registry, backend, inlining
):
    project = sample.install(tmp_path / "zero", registry, yarnrc={"pnpEnableInlining": inlining})
    project.env["ZIPOVERLAY_BACKEND"] = backend
    project.write({".gitignore": ".yarn/install-state.gz\n"})
    git(project, "init", "-qb", "main")
    files = [".pnp.cjs"] if inlining else [".pnp.cjs", ".pnp.data.json"]
    stock = {name: (project.root / name).read_text() for name in files}
    with sample.unmounting(project):
        cli(project, "enable")
        commit(project, "first")
        git(project, "checkout", "-qb", "more")
        project.yarn("add", "extra")
        commit(project, "more")
        sample.edit(project)

        says = """node -p "require('plain') + ' ' + require('%s')" """
        script = (
            f"git checkout -q main; {says % 'host'}; git checkout -q more; {says % 'extra'}; "
            f"git checkout -q main; {says % 'host'}; git status --porcelain"
        )
        project.write({"../job.sh": script})
        done = project.yarn("exec", "sh", "../job.sh")
        lines = ["edited host@1.0.0", "edited extra@1.0.0", "edited host@1.0.0"]
        assert (done.stdout.splitlines(), done.stderr) == (lines, "")

        git(project, "worktree", "add", "-q", "--detach", "../linked")
        for name in files:
            assert is_redirected((project.root / name).read_bytes())
            assert (tmp_path / "linked" / name).read_text() == stock[name]
            assert (
                project.run("sh", "-c", f"git archive HEAD | tar xO {name}").stdout == stock[name]
            )
        assert "zipoverlayOriginal" not in git(project, "log", "--all", "-p", "--", *files).stdout


def test_an_edit_reaches_the_overlay_with_no_further_command(enabled):
    def stored():
        return [p.read_text() for p in sample.overlay(enabled).glob("*/*/plain/index.js")]

    eventually(lambda: stored() == ["module.exports = 'edited';\n"])
    sample.wait_until_idle(enabled)
    enabled.run("rm", "-rf", ".yarn/view")
    assert node(enabled, SAYS) == "edited"


def test_deleting_a_packages_folder_is_no_edit(enabled):
    folder = cli(enabled, "path", "plain").stdout.strip()
    sample.wait_until_idle(enabled)
    enabled.run("rm", "-rf", f"{folder}/")
    enabled.yarn("install")
    assert node(enabled, "require('plain/write'), require('plain')") == "edited"
    assert "a.txt" not in cli(enabled, "diff").stdout


def test_nor_is_it_in_a_lent_tree(project, backend):
    script = """echo "module.exports = 'edited'" > node_modules/plain/index.js &&
        zipoverlay status && rm -rf node_modules/plain/"""
    cli(project, "run", "--node-modules=npm", "sh", "-c", script)
    assert cli(project, "run", "yarn", "node", "-p", SAYS).stdout == "edited\n"


def test_an_idle_server_sleeps_and_holds_nothing_of_its_starter(enabled):
    server = state(enabled)["pid"]

    def wakeups():
        lines = "".join(of_threads(server, "status")).splitlines()
        return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)

    def sleeps_on():
        before = wakeups()
        time.sleep(2.2)  # Longer than any poll that the server knows.
        return wakeups() == before

    eventually(sleeps_on)
    held = [os.readlink(f"/proc/{server}/{name}") for name in ("fd/0", "fd/1", "cwd")]
    assert held == ["/dev/null", "/dev/null", "/"]


def test_a_project_that_is_moved_keeps_its_edits(enabled):
    server = state(enabled)["pid"]
    moved = replace(enabled, root=enabled.root.rename(enabled.root.with_name("moved")))
    with sample.unmounting(moved):
        assert moved.yarn("node", "-p", SAYS).stdout == "edited\n"
        eventually(lambda: not is_running(server))
        assert node(moved, SAYS) == "edited"
    assert not enabled.root.exists()


@pytest.mark.needs("fuse")
def test_so_does_one_whose_server_cannot_hear_of_the_move(tmp_path):
    project = sample.copy(tmp_path, "above/project")
    cli(project, "enable")
    cli(project, "start")
    sample.edit(project)
    server = state(project)["pid"]
    eventually(lambda: is_watching(server, project.root))
    cli(project, "status")
    moved = replace(project, root=project.root.parent.rename(tmp_path / "moved") / "project")
    with sample.unmounting(moved):
        assert moved.yarn("node", "-p", SAYS).stdout == "edited\n"
    eventually(lambda: not is_running(server))
    assert not (tmp_path / "above").exists()


def test_a_run_with_other_options_takes_the_servers_place_for_a_while(enabled):
    done = cli(enabled, "run", "--node-modules", "node", "-p", SAYS)
    assert (done.stdout, done.stderr) == ("edited\n", "")
    assert not (enabled.root / "node_modules").exists()
    assert node(enabled, SAYS) == "edited"


def test_an_edit_reaches_the_history_with_no_command(enabled, state_home):
    def is_saved(text):
        return any(path.is_file() and path.read_bytes() == text for path in state_home.rglob("*"))

    eventually(lambda: is_saved(b"module.exports = 'edited';\n"))
    # The first edit may have been found by the server's first look around.
    (folder := sample.package(enabled) / "new/folder").mkdir(parents=True)
    (folder / "file.js").write_bytes(b"later")
    eventually(lambda: is_saved(b"later"))
