"""The launcher, with a script in the place of the program. `built.py` tries the real packages."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.yarn import TOOLS

NODE = TOOLS / "node/node_modules/.bin/node"
LAUNCHER = Path(__file__).parents[2] / "npm/launcher"
NAME = "zipoverlay-linux-x64"
PLATFORM = "Object.defineProperties(process, {platform: {value: 'linux'}, arch: {value: 'x64'}});"

# Prints each signal's number as it comes, and ends with SIGALRM.
LISTENER = """
import signal
numbers = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGALRM}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", flush=True)
while (number := signal.sigwait(numbers)) != signal.SIGALRM:
    print(int(number), flush=True)
"""

either_way = pytest.mark.parametrize(
    "preload", ["", "delete process.execve"], ids=["exec", "spawn"]
)


def install(folder, program="", preload="", **fields):
    """Returns the command that starts the launcher."""
    launcher = shutil.copytree(LAUNCHER, folder / "node_modules/zipoverlay")
    own = {"version": "1.0.0", "optionalDependencies": {NAME: "1.0.0"}}
    (launcher / "package.json").write_text(json.dumps(own))
    file = folder / "node_modules" / NAME / "bin/zipoverlay"
    file.parent.mkdir(parents=True)
    file.write_text(f"#!{sys.executable} -IS\n{program}")
    file.chmod(0o755)
    (file.parent.parent / "package.json").write_text(json.dumps({"version": "1.0.0", **fields}))
    (folder / "preload.js").write_text(PLATFORM + preload)
    return [NODE, "--require", folder / "preload.js", launcher / "zipoverlay.js"]


def run(command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


@either_way
def test_words_streams_environment_and_status_pass_through(tmp_path, preload):
    program = "import os, sys; print([sys.argv[1:], input(), dict(os.environ)]); sys.exit(42)"
    words, env = ["a b", "", "--inspect", "é*"], {"LC_ALL": "C.UTF-8", "EMPTY": ""}
    done = run([*install(tmp_path / "a é", program, preload), *words], input="line\n", env=env)
    assert (done.returncode, done.stdout, done.stderr) == (42, f"{[words, 'line', env]}\n", "")


@either_way
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_dies_of_the_programs_signal(tmp_path, preload, number):
    program = f"import os, signal; signal.signal(2, signal.SIG_DFL); os.kill(os.getpid(), {number})"
    assert run(install(tmp_path, program, preload)).returncode == -number


@either_way
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(tmp_path, preload, send):
    command = install(tmp_path, LISTENER, preload)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM):
                send(process.pid, number)
                assert process.stdout.readline() == f"{number}\n"
                # One to the launcher alone comes back only once it has dealt with the last.
                process.send_signal(other := signal.SIGHUP if number != 1 else signal.SIGINT)
                assert process.stdout.readline() == f"{other}\n"
            process.send_signal(signal.SIGALRM)
            assert (process.stdout.read(), process.wait(60)) == ("", 0)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


MUSL = "process.report.getReport = () => ({header: {}})"


@pytest.mark.parametrize(
    ("options", "damage", "message"),
    [
        ({"preload": PLATFORM.replace("x64", "s390x")}, "", "no program for linux-s390x; install"),
        ({}, "rm -r $0", f"{NAME} is missing"),
        ({"preload": MUSL}, "rm -r $0", "needs glibc"),
        ({"zipoverlay": {"loader": "/lib/absent.so"}}, "", "needs glibc's /lib/absent.so"),
        ({"version": "0.9.0"}, "", "has version 0.9.0, not 1.0.0"),
        ({}, "chmod -x $0/bin/zipoverlay", "cannot run"),
    ],
)
def test_a_program_that_cannot_start_gets_one_line(tmp_path, options, damage, message):
    command = install(tmp_path, **options)
    subprocess.run(["sh", "-c", damage, tmp_path / "node_modules" / NAME], check=True)
    done = run(command)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith("zipoverlay: ") and message in done.stderr
