"""The launcher in `.bin`, started by the system and by Node."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.trees import write_item
from tests.support.yarn import TOOLS
from zipoverlay.layouts.commands import launcher

NODE = TOOLS / "node/node_modules/.bin/node"
ENV = {**os.environ, "PATH": f"{NODE.parent}:{os.environ['PATH']}", "NODE_OPTIONS": ""}
ARGUMENTS = ["two words", "", "*", "--flag", "$HOME"]
PACKAGE = """it's a "$package" *é"""

REPORT = "for (const word of process.argv.slice(2)) console.log(word); process.exitCode = 7;"
SCRIPTS = {
    "main.js": f"#!/usr/bin/env node\nif (require.main === module) {{ {REPORT} }}",
    "no-shebang": f"if (require.main === module) {{ {REPORT} }}",
    "windows.js": f"#!/usr/bin/env node\r\n{REPORT}",
    "elsewhere.js": f"#!/no/such/bin/node --no-warnings\n{REPORT}",
    "module.mjs": f"#!/usr/bin/env node\nawait import.meta.url; {REPORT}",
    "script.sh": """#!/bin/sh -e\nprintf '%s\\n' "$@"; exit 7""",
}

OLD_NODE = "data:text/javascript,delete process.execve"
STARTS = {"system": [], "node": [NODE], "node without execve": [NODE, "--import", OLD_NODE]}


@pytest.fixture(params=STARTS)
def start(request):
    return STARTS[request.param]


@pytest.fixture
def install(tmp_path):
    """Makes a command with no executable bit, and returns its launcher as seen through a link."""

    def make(name, content):
        tree = tmp_path / "view/deep/node_modules"
        (tree / ".bin").mkdir(parents=True)
        (tree / PACKAGE).mkdir()
        (tree / PACKAGE / name).write_bytes(content)
        (tree.parent / "package.json").write_text('{"type": "module"}')
        write_item(launcher(f"../../node_modules/{PACKAGE}/{name}"), tree / ".bin/command", {})
        (tmp_path / "modules").symlink_to(tree)
        return tmp_path / "modules/.bin/command"

    return make


def run(*argv, **options):
    return subprocess.run(argv, env=ENV, capture_output=True, text=True, timeout=60, **options)


@pytest.mark.parametrize("name", SCRIPTS)
def test_arguments_and_status(install, start, name):
    result = run(*start, install(name, SCRIPTS[name].encode()), *ARGUMENTS)
    assert (result.stdout.splitlines(), result.stderr, result.returncode) == (ARGUMENTS, "", 7)


def test_native_binary_and_standard_input(install, start):
    command = install("sh", Path("/bin/sh").read_bytes())
    result = run(*start, command, "-c", "cat; exit 7", input="piped")
    assert (result.stdout, result.stderr, result.returncode) == ("piped", "", 7)


@pytest.mark.parametrize(
    "script",
    [b"console.log('ready'); setTimeout(() => {}, 60000)", b"#!/bin/sh\necho ready; exec sleep 60"],
    ids=["javascript", "shell"],
)
def test_a_signal_ends_the_command_itself(install, start, script):
    argv = [*start, install("wait", script)]
    with subprocess.Popen(argv, env=ENV, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
        # A command that outlived its launcher would keep the pipe open.
        process.communicate(timeout=30)
    assert process.returncode == -signal.SIGTERM


def test_flags_in_the_first_line_reach_node(install):
    command = install("gc.js", b"#!/usr/bin/env -S node --expose-gc\nconsole.log(typeof gc)")
    assert run(command).stdout == "function\n"


def test_link_to_the_launcher(install, start, tmp_path):
    (tmp_path / "shortcut").symlink_to(install("script.sh", SCRIPTS["script.sh"].encode()))
    assert run(*start, "./shortcut", "x", cwd=tmp_path).stdout == "x\n"


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_bare_name_given_to_a_shell(install, shell):
    command = install("no-shebang", SCRIPTS["no-shebang"].encode())
    assert run(shell, command.name, "x", cwd=command.parent).stdout == "x\n"


@pytest.mark.parametrize("remove", [shutil.rmtree, lambda package: (package / "gone.js").unlink()])
def test_missing_command(install, remove):
    command = install("gone.js", b"")
    remove(command.parent.parent / PACKAGE)
    result = run(command)
    assert result.returncode == 127 and PACKAGE in result.stderr
