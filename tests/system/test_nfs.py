"""Locks under the rule of NFS, which is imitated: no test here mounts a real share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the rule is Linux's")

NFS = {"PYTHONPATH": str(Path(__file__).parents[1] / "support/imitations/nfs")}

READ_ONLY_FILE = """
import os, pytest
from zipoverlay import system
if os.getuid() == 0:
    os.setuid(65534)
with system.lock("file", shared=True) as held:
    assert not held.is_last()
with pytest.raises(PermissionError):
    system.lock("file")
"""


def test_a_file_that_cannot_be_written_is_only_locked_shared(tmp_path):
    (tmp_path / "file").touch(0o444)
    tmp_path.chmod(0o755)
    command = [sys.executable, "-c", READ_ONLY_FILE]
    subprocess.run(command, cwd=tmp_path, env=os.environ | NFS, check=True, timeout=60)


def test_an_edit_becomes_a_patch(make_project):
    files = {
        "a/package.json": {"name": "a", "version": "1.0.0"},
        "a/index.js": "// original\n",
        "a/blob": os.urandom(10_000_000),  # Large enough for the copy to start its helper.
    }
    project = make_project({"dependencies": {"a": "file:a"}}, files)
    project.env |= NFS | {"ZIPOVERLAY_BACKEND": "copy"}
    edit = 'echo "// edited" >>"$(zipoverlay path a)/index.js"'
    try:
        assert project.run("zipoverlay", "run", "--", "sh", "-c", edit).stderr == ""
        project.run("zipoverlay", "enable")
        project.run("zipoverlay", "patch", "--save", "a")
    finally:
        project.run("zipoverlay", "unmount", check=False)
    (patch,) = (project.root / ".yarn/patches").iterdir()
    assert "+// edited" in patch.read_text()
    assert not list((project.root / ".yarn/overlay").glob(".journal"))
