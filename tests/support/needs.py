"""What a test needs of the machine. One that lacks it skips the test, and says why.

Mark a test or a module with `pytest.mark.needs("fuse")`, or call `need` in a fixture. A parameter
whose value is "mount" or "fuse" counts as that mark. With `--skip-nothing`, a lack ends the run.
"""

import functools
import os
import re
import shutil
import subprocess
import sys

import pytest

from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse import mounting


def _fuse():
    try:
        mounting.require_fuse()
        mounting.try_mounting()
    except ZipOverlayError as error:
        return str(error)
    return None


def _failure_of(*command):
    if shutil.which(command[0]) is None:
        return f"{command[0]} is not installed"
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.stderr.strip() or "it failed" if done.returncode else None


_PROBES = {
    "linux": lambda: None,  # For /proc, names that are not UTF-8, and its own tools.
    "fuse": _fuse,
    "namespaces": lambda: _failure_of("unshare", "--map-root-user", "--mount", "true"),
    "erofs": lambda: None if shutil.which("mkfs.erofs") else "erofs-utils is not installed",
    "strace": lambda: _failure_of("strace", "-o", "/dev/null", "true"),
}


@functools.cache
def lack(name):
    """Why the machine cannot give `name`; None if it can."""
    return _PROBES[name]() if sys.platform == "linux" else "this is not Linux"


def need(*names):
    for name in names:
        if lack(name):
            pytest.skip(f"needs {name}: {lack(name)}")


def fit_backend(argv, env):
    """The environment for a command. Without FUSE, `run` copies, and a `mount` skips its test.

    A test that means `mount` on a copy names that back end.
    """
    program, *words = map(str, argv)
    if os.path.basename(program) != "zipoverlay" or sys.platform == "win32" or not lack("fuse"):
        return env
    flag = re.search(r"--backend[= ](\w+)", " ".join(words))
    chosen = flag[1] if flag else env.get("ZIPOVERLAY_BACKEND")
    if chosen == "fuse" or (chosen is None and words[:1] == ["mount"]):
        need("fuse")
    return {"ZIPOVERLAY_BACKEND": "copy", **env} if words[:1] in (["run"], ["serve"]) else env


def pytest_addoption(parser):
    text = f"fail unless this machine has all of: {', '.join(_PROBES)}"
    parser.addoption("--skip-nothing", action="store_true", help=text)


def pytest_configure(config):
    config.addinivalue_line("markers", f"needs(*names): some of {', '.join(_PROBES)}")
    if config.getoption("--skip-nothing"):
        for name in filter(lack, _PROBES):
            raise pytest.UsageError(f"the tests need {name}: {lack(name)}")


def pytest_collection_modifyitems(items):
    """As marks, so that the report names each test's own place."""
    for item in items:
        names = [name for mark in item.iter_markers("needs") for name in mark.args]
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if any(isinstance(value, str) and value in ("mount", "fuse") for value in values):
            names.append("fuse")
        for name in filter(lack, names):
            item.add_marker(pytest.mark.skip(f"needs {name}: {lack(name)}"))
