"""A real disk that takes names for the same when they differ only in case or Unicode form.

It is ZFS in user space, set up to behave as APFS does: names keep their spelling, and modes,
symlinks and hard links work. Times are kept to the second, and a rename that changes only the
spelling does nothing.
"""

import errno
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

# The daemon has fixed places for its socket and its state, so it gets a /run and a /var/lib of its
# own. What it mounts in the shared folder "$1" shows outside too.
_SERVE = """
for folder in /run /var/lib; do
    mount --make-private "$(findmnt -nfo TARGET -T $folder)"
    mount -t tmpfs tmpfs $folder
done
mkdir /run/lock /run/zfs
zfs-fuse --no-daemon --no-kstat-mount --fuse-attr-timeout 0 --fuse-entry-timeout 0 >&2 &
trap 'kill -KILL $! 2>/dev/null' EXIT
until zpool list >/dev/null 2>&1; do kill -0 $!; sleep 0.05; done
truncate -s 512M "$1/image"
# It mounts no pool that has the name of one in the mount table, such as another worker's.
zpool create -O casesensitivity=insensitive -O normalization=formD -m "$1/disk" p$$ "$1/image" >&2
echo ready
read -r _
"""


@contextmanager
def _mounted_disk():
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse") or not shutil.which("zfs-fuse"):
        pytest.skip("a disk that ignores case needs root, /dev/fuse and zfs-fuse")
    with tempfile.TemporaryDirectory() as base:
        subprocess.run(["mount", "-t", "tmpfs", "--make-shared", "tmpfs", base], check=True)
        command = ["unshare", "--mount", "--propagation=unchanged", "sh", "-ec", _SERVE, "sh", base]
        try:
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
                assert daemon.stdout.readline() == b"ready\n"
                yield Path(base, "disk")
        finally:
            subprocess.run(["umount", "--lazy", base], check=True)


@pytest.fixture(scope="session")
def _folding_disks():
    with ExitStack() as stack:
        yield stack, []


@pytest.fixture
def folding_path(_folding_disks):
    """Like `tmp_path`, on that disk."""
    stack, disks = _folding_disks
    if not disks or _has_crashed(disks[-1]):
        disks.append(stack.enter_context(_mounted_disk()))
    return Path(tempfile.mkdtemp(dir=disks[-1]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """zfs-fuse has a rare crash of its own, after which a failure says nothing about us."""
    try:
        return (yield)
    except (Exception, pytest.fail.Exception):
        folder = getattr(item, "funcargs", {}).get("folding_path")
        if folder is not None and _has_crashed(folder.parent):
            pytest.skip("zfs-fuse crashed")
        raise


def _has_crashed(disk):
    try:
        os.statvfs(disk)
    except OSError as error:
        return error.errno in (errno.ENOTCONN, errno.ECONNABORTED)
    return False
