import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

import zipoverlay
from tests.support.users import as_ordinary_user


def python(code, folder, **options):
    options.setdefault("owns", [folder])
    return as_ordinary_user([sys.executable, "-c", code], cwd=folder, **options)


def test_python_runs_the_package_without_privileges(tmp_path):
    code = """
import os, pathlib, pwd, zipoverlay
assert os.getuid() != 0 and pwd.getpwuid(os.getuid())
assert "CapEff:\\t0000000000000000" in pathlib.Path("/proc/self/status").read_text()
assert os.access(pathlib.Path.home(), os.W_OK)
pathlib.Path("made").write_text(zipoverlay.__file__)
"""
    result = python(code, tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert (tmp_path / "made").read_text() == zipoverlay.__file__


def test_a_read_only_file_cannot_be_written(tmp_path):
    (tmp_path / "locked").touch(mode=0o444)
    result = python("open('locked', 'w')", tmp_path)
    assert result.returncode == 1
    assert "PermissionError" in result.stderr


@pytest.mark.skipif(not os.access("/dev/fuse", os.R_OK | os.W_OK), reason="needs /dev/fuse")
def test_the_fuse_device_opens(tmp_path):
    result = python("import os; os.open('/dev/fuse', os.O_RDWR)", tmp_path)
    assert (result.returncode, result.stderr) == (0, "")


def test_nothing_changes_outside_the_owned_paths(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "input").write_text("given")
    watched = [
        tmp_path,
        *tmp_path.parents,
        *Path(sys.base_prefix).parents,
        *Path("/dev").glob("fuse"),
    ]

    def owners_and_modes():
        return [(path.stat().st_uid, path.stat().st_mode) for path in watched]

    before = owners_and_modes()
    code = "import shutil; shutil.copy('input', 'mine')"
    result = python(code, tmp_path, owns=[tmp_path / "mine"])
    assert (result.returncode, result.stderr) == (0, "")
    assert (tmp_path / "mine/input").read_text() == "given"
    assert owners_and_modes() == before


def test_environment_output_and_status_pass_through(tmp_path):
    script = "echo $WORD; echo err >&2; exit 7"
    result = as_ordinary_user(["/bin/sh", "-c", script], cwd=tmp_path, env={"WORD": "out"})
    assert (result.returncode, result.stdout, result.stderr) == (7, "out\n", "err\n")


def test_a_timeout_ends_the_command_and_its_children(tmp_path):
    code = """
import fcntl, os, signal
lock = open("lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
os.fork()
signal.pause()
"""
    with pytest.raises(subprocess.TimeoutExpired):
        python(code, tmp_path, timeout=1.5)
    # This waits for as long as either process lives.
    with open(tmp_path / "lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
