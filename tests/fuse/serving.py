"""A view served by the test's own process. Only other processes may touch the mount."""

import os
import subprocess
import threading
from contextlib import contextmanager, suppress

from tests.support.needs import need
from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse import mounting
from zipoverlay.fuse.filesystem import Filesystem


@contextmanager
def mounted(mountpoint, make):
    """`make` takes the connection and a function that unmounts, and gives a filesystem."""
    need("fuse")

    def detach():
        with suppress(ZipOverlayError):
            mounting.unmount(str(mountpoint))

    fd = mounting.mount(str(mountpoint), "test", read_only=False, allow_other=False)
    filesystem = make(fd, detach)
    thread = threading.Thread(target=filesystem.session.serve, daemon=True)
    thread.start()
    try:
        yield filesystem
    finally:
        detach()
        thread.join(20)
        os.close(fd)
    assert filesystem.session.has_ended


def served(view, mountpoint, **hooks):
    mountpoint.mkdir(parents=True)
    return mounted(mountpoint, lambda fd, detach: Filesystem(fd, view, detach=detach, **hooks))


def shell(script, cwd, check=True):
    # Not `cwd=`: this process would wait for a child that waits for the mount.
    command = ["sh", "-ec", f'cd "$0"; {script}', cwd]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert not (check and done.returncode), done.stderr
    return done
