"""`run` stands between a shell and a command without either noticing."""

import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.server import sample
from tests.server.sample import children, cli, is_running, started, view, waiting_run
from tests.support.mounts import ZIPOVERLAY, eventually, mounted_below, server_pid


@pytest.fixture
def project(tmp_path):
    with sample.unmounting(sample.copy(tmp_path)) as copied:
        yield copied


# Prints each signal as it comes. Blocked and awaited, so that none is lost between two waits.
REPORTER = """
import os, signal
names = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCONT, signal.SIGWINCH}
signal.pthread_sigmask(signal.SIG_BLOCK, names)
print("ready", os.getppid(), flush=True)
while (number := signal.sigwait(names)) != signal.SIGWINCH:
    print("got", number.name, flush=True)
print("finished", flush=True)
"""


@pytest.mark.needs("fuse")
def test_a_write_that_fails_on_stock_yarn_succeeds_and_nothing_else_changes(project):
    before = sample.snapshot(project.cache), (project.root / ".pnp.cjs").read_bytes()
    write = ["node", "-r", "./.pnp.cjs", "-e", "require('plain/write')"]
    assert "EROFS" in project.run(*write, check=False).stderr

    done = cli(project, "run", "--", *write)

    assert (done.stdout, done.stderr) == ("", "")
    (note,) = sample.overlay(project).glob("plain-*.zip/node_modules/plain/.cache/note")
    assert note.read_text() == "written"
    assert (sample.snapshot(project.cache), (project.root / ".pnp.cjs").read_bytes()) == before
    assert mounted_below(project.root) == []
    assert not view(project).exists()


@pytest.mark.parametrize(
    ("script", "status"),
    [("exit 42", 42), ("kill -PIPE $$", -signal.SIGPIPE), ("kill -KILL $$", -signal.SIGKILL)],
)
def test_it_ends_as_the_command_does(project, script, status):
    done = cli(project, "run", "--", "sh", "-c", script, check=False)
    assert (done.returncode, done.stderr) == (status, "")
    assert mounted_below(project.root) == []


@pytest.mark.parametrize(
    ("word", "status"), [("no-such-program", 127), ("", 127), ("./package.json", 126)]
)
def test_a_command_that_cannot_start_gets_the_shells_status(project, word, status):
    done = cli(project, "run", "--", word, check=False)
    assert done.returncode == status
    assert done.stderr.startswith(f"zipoverlay: {word}: ") and done.stderr.count("\n") == 1
    assert mounted_below(project.root) == []


def test_a_script_needs_no_interpreter_line(project):
    project.write({"script": 'echo "$@"\n'})
    (project.root / "script").chmod(0o755)
    assert cli(project, "run", "./script", "--help", "a  b").stdout == "--help a  b\n"


def test_the_command_gets_the_callers_process_state(project):
    # The masks' last seven digits, since glibc keeps signals 32 and 33 to itself.
    masks = "grep -E 'Sig(Blk|Ign)' /proc/self/status | grep -o '.......$'"
    script = f"cat; pwd; umask; ulimit -n; ls /proc/self/fd; {masks}"
    options = {"cwd": "app", "input": "typed\n"}
    direct = project.run("sh", "-c", script, **options).stdout
    assert cli(project, "run", "--", "sh", "-c", script, **options).stdout == direct


def test_closed_standard_streams_stay_closed(project):
    inner = "test -d .yarn/view/.packages && ! test -e /dev/fd/0 -o -e /dev/fd/1 -o -e /dev/fd/2"
    project.run("sh", "-c", 'zipoverlay run -- sh -c "$0" <&- >&- 2>&-', inner)
    assert mounted_below(project.root) == []


def test_the_server_holds_none_of_its_starters_pipes(project):
    reading, writing = os.pipe()
    with started(project, "run", "--", "zipoverlay", "mount", pass_fds=[writing]) as run:
        os.close(writing)
        run.communicate(timeout=60)
    assert select.select([reading], [], [], 20)[0] and os.read(reading, 1) == b""
    os.close(reading)
    assert is_running(server_pid(view(project)))


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_command_once(project, send):
    with started(project, "run", sys.executable, "-c", REPORTER, process_group=0) as run:
        assert run.stdout.readline().startswith("ready")
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGINT):
            eventually(lambda: is_waiting(run.pid))
            # Held back, so that a second copy could not merge with the first.
            os.kill(run.pid, signal.SIGSTOP)
            send(run.pid, number)
            if send is os.kill:
                os.kill(run.pid, signal.SIGCONT)
            assert run.stdout.readline() == f"got {number.name}\n"
            os.kill(run.pid, signal.SIGCONT)
        os.kill(run.pid, signal.SIGWINCH)
        assert run.communicate(timeout=60) == ("finished\n", "")
        assert run.returncode == 0


def is_waiting(pid):
    """Whether `run` has its group signal probe, and has dealt with every signal."""
    with open(f"/proc/{pid}/status") as file:
        status = dict(line.split(":", 1) for line in file)
    idle = status["State"].split()[0] == "S" and not int(status["ShdPnd"], 16)
    return idle and len(children(pid)) == 2


class Terminal:
    def __init__(self, fd):
        self._fd = fd
        self._unread = ""

    def type(self, text):
        os.write(self._fd, text.encode())

    def read_until(self, text):
        while text not in self._unread:
            assert select.select([self._fd], [], [], 30)[0], f"no {text!r} in {self._unread!r}"
            self._unread += os.read(self._fd, 4096).decode()
        before, _, self._unread = self._unread.partition(text)
        return before


@contextmanager
def interactive_shell(project):
    ours, theirs = pty.openpty()
    shell = subprocess.Popen(
        ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
        cwd=project.root,
        env={**project.env, "PS1": "prompt> ", "HISTFILE": os.devnull},
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    )
    os.close(theirs)
    try:
        terminal = Terminal(ours)
        terminal.read_until("prompt> ")
        yield terminal
    finally:
        os.close(ours)
        shell.wait(30)


def test_ctrl_c_and_ctrl_z_on_a_terminal(project):
    project.write({"reporter.py": REPORTER})
    with interactive_shell(project) as terminal:
        terminal.type("zipoverlay run -- python reporter.py\n")
        terminal.read_until("ready ")
        run = int(terminal.read_until("\r\n"))
        terminal.type("\x03")
        terminal.read_until("got SIGINT")

        terminal.type("\x1a")
        assert "got" not in terminal.read_until("Stopped")
        terminal.type("cat .yarn/view/node_modules/plain/index.js\n")
        terminal.read_until("plain@1.0.0")
        terminal.type("fg\n")
        terminal.read_until("got SIGCONT")

        os.kill(run, signal.SIGWINCH)
        assert "got" not in terminal.read_until("finished")
        terminal.read_until("prompt> ")
    assert mounted_below(project.root) == []


@pytest.mark.parametrize("wrapper", ["", "timeout 60"], ids=["same group", "group of its own"])
def test_ctrl_c_ends_the_command_and_the_mount(project, wrapper):
    with interactive_shell(project) as terminal:
        script = "test -t 0 && echo on-a-$0 && exec sleep 60"
        terminal.type(f"zipoverlay run -- {wrapper} sh -c '{script}' terminal\n")
        terminal.read_until("on-a-terminal")
        terminal.type("\x03")
        terminal.read_until("prompt> ")
        terminal.type("echo status-$?\n")
        terminal.read_until("status-130")
    assert mounted_below(project.root) == []


def test_closing_the_terminal_ends_the_mount(project):
    with interactive_shell(project) as terminal:
        terminal.type("zipoverlay run -- sh -c 'echo is-$0; exec sleep 60' up\n")
        terminal.read_until("is-up")
    eventually(lambda: not mounted_below(project.root))


def test_a_nested_run_leaves_the_mount_to_the_outer(project):
    script = "cd app && zipoverlay run -- true && cat ../.yarn/view/node_modules/plain/lib/a.txt"
    assert cli(project, "run", "--", "sh", "-c", script).stdout == "a\n"
    assert mounted_below(project.root) == []


def test_runs_share_one_server_which_stays_for_the_last(project):
    with waiting_run(project) as first:
        server = server_pid(view(project))
        with waiting_run(project, then="cat .yarn/view/node_modules/plain/lib/a.txt") as second:
            assert first.communicate(timeout=60) == ("", "")
            assert server_pid(view(project)) == server
            assert second.communicate(timeout=60) == ("a\n", "")
    assert mounted_below(project.root) == []
    eventually(lambda: not is_running(server))


@pytest.mark.needs("fuse")
def test_runs_that_start_and_end_at_once_all_have_the_mount(project):
    append = "grep -q view/.packages .pnp.cjs && echo x >> .yarn/view/node_modules/plain/log"
    loop = f"for i in 1 2 3; do {ZIPOVERLAY} run -- sh -c '{append}' || echo failed; done"
    done = project.run("sh", "-c", f"for i in 1 2 3 4; do ({loop}) & done; wait")
    assert (done.stdout, done.stderr) == ("", "")
    (log,) = sample.overlay(project).glob("plain-*/node_modules/plain/log")
    assert log.read_text() == "x\n" * 12
    assert mounted_below(project.root) == []


def test_a_killed_run_gives_up_its_share(project):
    with waiting_run(project) as run:
        server = server_pid(view(project))
        run.kill()
        eventually(lambda: not is_running(server))
        assert mounted_below(project.root) == []
        assert run.communicate(timeout=60) == ("", "")


def test_a_daemon_that_the_command_leaves_does_not_hold_up_run(project):
    script = "cd .yarn/view/node_modules/plain; sleep 60 <&- >&- 2>&- & echo $!"
    daemon = int(cli(project, "run", "--", "sh", "-c", script).stdout)
    try:
        assert mounted_below(project.root) == []
        assert "index.js" in os.listdir(f"/proc/{daemon}/cwd")
    finally:
        os.kill(daemon, signal.SIGKILL)
