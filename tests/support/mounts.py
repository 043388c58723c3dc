"""Real mounts for tests, and the check that no test leaves one behind."""

import ctypes
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.needs import fit_backend, need
from zipoverlay.server import client, control, mounts

ZIPOVERLAY = str(Path(sys.executable).with_name("zipoverlay"))

_CLONE_NEWNS = 0x20000
_CLEANED = set()


def pytest_configure(config):
    """Give each parallel worker its own mounts, where the system allows it.

    A test's new namespace holds on to every mount that it was born with. Another worker's server
    would so outlive its `unmount`.
    """
    is_worker = hasattr(config, "workerinput") and sys.platform == "linux"
    if is_worker and ctypes.CDLL(None).unshare(_CLONE_NEWNS) == 0:
        subprocess.run(["mount", "--make-rslave", "/"], capture_output=True)  # A chroot refuses.


def zipoverlay(*arguments, check=True, timeout=60, **options):
    """Run the installed executable."""
    command = [ZIPOVERLAY, *map(os.fspath, arguments)]
    options["env"] = fit_backend(command, options.get("env") or os.environ)
    options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    if check and done.returncode:
        pytest.fail(f"{command} exited with {done.returncode}\n{done.stdout}{done.stderr}")
    return done


@contextmanager
def plain_mount(cache, mountpoint, *options):
    """Mount a folder of zips for the length of the block. A bug in any request fails the test."""
    need("fuse")
    zipoverlay("mount", cache, mountpoint, *options)
    try:
        yield Path(mountpoint)
    finally:
        client.unmount(os.path.realpath(mountpoint), force=True)
    check_log(mountpoint)


def check_log(mountpoint):
    log = server_log(mountpoint)
    assert "Traceback" not in log, log


def server_log(mountpoint):
    return Path(control.log_path(os.path.realpath(mountpoint))).read_text()


def server_pid(mountpoint):
    return client.describe(os.path.realpath(mountpoint))["pid"]


def requests(mountpoint):
    """How many requests of each kind the view's server has had."""
    return client.describe(os.path.realpath(mountpoint))["requests"]


def settle(root):
    """Returns once a project's server has done all that the changes so far call for."""
    assert client.ask(os.path.join(os.path.realpath(root), ".yarn", "view"), "sync")


def of_threads(pid, name):
    """The text of a file in /proc for each of a process's threads, but for those that end."""
    texts = []
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(FileNotFoundError, ProcessLookupError):
            texts.append(Path(f"/proc/{pid}/task/{thread}/{name}").read_text())
    return texts


def mounted_below(folder):
    return [mount for mount in mounts.listed() if Path(mount.path).is_relative_to(folder)]


def eventually(condition, timeout=20):
    """Wait for something that another process brings about. The limit only guards against hangs.

    A file may be missing while that process is halfway, so that is an error only at the end.
    """
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError, ProcessLookupError):
            if result := condition():
                return result
        time.sleep(0.02)
    result = condition()
    assert result, "it never happened"
    return result


def end_installed_servers(folder):
    """End the server of each enabled project in a folder, whichever back end it has."""
    mounted = {mount.path for mount in mounts.listed()}
    roots = []
    for parent, folders, _ in os.walk(os.path.realpath(folder)):
        if ".yarn" in folders and _was_enabled(Path(parent)):
            roots.append(parent)
        skipped = (".yarn", ".git", "node_modules")
        folders[:] = [n for n in folders if n not in skipped and f"{parent}/{n}" not in mounted]
    for root in roots:
        client.unmount(os.path.join(root, ".yarn", "view"), force=True)


def _was_enabled(root):
    return os.path.isdir(root / ".yarn/zipoverlay") or any(root.glob(".yarn/plugins/*zipoverlay*"))


@pytest.fixture(scope="module", autouse=True)
def _no_server_outlives_its_module(tmp_path_factory):
    """For the projects of fixtures with a wider scope. One that is used again starts another."""
    base = tmp_path_factory.getbasetemp()
    earlier = set(base.iterdir())
    yield
    for folder in set(base.iterdir()) - earlier - _CLEANED:
        end_installed_servers(folder)


@pytest.fixture(autouse=True)
def _no_mount_is_left(request):
    """An enabled project's server stays by design. A test that passes must have ended any other."""
    folder = request.getfixturevalue("tmp_path") if "tmp_path" in request.fixturenames else None
    failures = request.session.testsfailed
    yield
    if folder is None:
        return
    end_installed_servers(folder)
    _CLEANED.add(folder)
    left = mounted_below(folder)
    for mount in left:
        mounts.remove(mount.source)
    assert not left or request.session.testsfailed > failures, f"left mounted: {left}"
