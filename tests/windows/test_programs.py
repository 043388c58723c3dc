import json
import os
import shutil
import subprocess
import sys

import pytest

from zipoverlay import system
from zipoverlay.layouts.commands import BATCH_LAUNCHER, launcher

WORDS = ["plain", "", "a b", "*", "~", "é名", "a&b|c>d", "^(x)!", 'say "hi"', "end\\", 'a\\"b']
SHOW = "console.log(JSON.stringify(process.argv.slice(2))); process.exitCode = 3"
RUN = """
import os, sys
from zipoverlay import system
system.exit_like(system.run_foreground(sys.argv[1:], os.environ))
"""
# Sends Ctrl-C to all on its console, as a key press does, and takes a moment over it.
INTERRUPTED = """
import ctypes, sys, time
ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
try:
    ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)
    for _ in range(600):
        time.sleep(0.05)
except KeyboardInterrupt:
    time.sleep(0.3)
    sys.exit(42)
"""


def run(*command, **options):
    words = [sys.executable, "-c", RUN, *command]
    return subprocess.run(words, input=b"", capture_output=True, timeout=90, **options)


@pytest.fixture
def bin_folder(tmp_path, monkeypatch):
    """A `.bin` on PATH, with the command `show`."""
    folder = tmp_path / "my app" / "node_modules" / ".bin"
    folder.mkdir(parents=True)
    (folder.parent / "show.js").write_text(f"#!/usr/bin/env node\n{SHOW}")
    (folder / "show").write_bytes(launcher("../show.js").content)
    (folder / "show.cmd").write_bytes(BATCH_LAUNCHER.content)
    monkeypatch.setenv("PATH", f"{folder};{os.environ['PATH']}")
    return folder


def test_a_batch_file_is_found_and_gets_its_words_whole(bin_folder):
    done = run("show", *WORDS)
    assert (json.loads(done.stdout), done.returncode) == (WORDS, 3)


@pytest.mark.skipif("WINELOADER" in os.environ, reason="Wine's cmd.exe has other rules for %")
def test_a_batch_file_expands_no_variable(bin_folder):
    assert json.loads(run("show", "%OS%", "100%").stdout) == ["%OS%", "100%"]


def test_a_batch_file_is_given_no_second_line(bin_folder):
    with pytest.raises(OSError, match="line break"):
        system.run_foreground(["show", "a\nexit"], os.environ)


def test_a_launcher_starts_a_native_program(bin_folder):
    shutil.copy(system.find_program("cmd"), bin_folder.parent / "native.exe")
    (bin_folder / "show").write_bytes(launcher("../native.exe").content)
    assert run("show", "/c", "exit", "7").returncode == 7


def test_the_current_folder_is_not_searched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "planted.cmd").touch()
    assert system.find_program("planted") is None
    assert system.find_program("./planted") == str(tmp_path / "planted.cmd")


def test_variables_keep_their_case():
    script = "import nt; print('npm_Mixed' in nt.environ)"
    done = run(sys.executable, "-c", script, env={**os.environ, "npm_Mixed": "1"})
    assert done.stdout.strip() == b"True"


def test_a_status_keeps_all_its_bits():
    script = "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC000013A)"
    assert run(sys.executable, "-c", script).returncode == 0xC000013A


def test_ctrl_c_is_for_the_command_to_answer():
    done = run(sys.executable, "-c", INTERRUPTED, creationflags=subprocess.CREATE_NO_WINDOW)
    assert (done.returncode, done.stderr) == (42, b"")
