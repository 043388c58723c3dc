"""A view served by the test's own process. Only other processes may touch the mount."""

import subprocess
from contextlib import contextmanager, suppress

from tests.support.needs import need
from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse import mounting
from zipoverlay.fuse.filesystem import Filesystem
from zipoverlay.view.deleting import Deletions


@contextmanager
def served(view, mountpoint, *, gives_way=False):
    """Yields the filesystem. A project's view `gives_way` to a delete."""
    need("fuse")
    mountpoint.mkdir(parents=True)

    def detach():
        with suppress(ZipOverlayError):
            mounting.unmount(str(mountpoint))

    fd = mounting.mount(str(mountpoint), "test", read_only=False, allow_other=False)
    filesystem = Filesystem(view, lambda: None)
    deletions = Deletions(view, view.root, "", detach) if gives_way else None
    filesystem.serve(fd, str(mountpoint), view.root, deletions)
    try:
        yield filesystem
    finally:
        detach()
        has_ended = filesystem.finish(20)
    assert has_ended


def shell(script, cwd, check=True):
    # Not `cwd=`: this process would wait for a child that waits for the mount.
    command = ["sh", "-ec", f'cd "$0"; {script}', cwd]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert not (check and done.returncode), done.stderr
    return done
