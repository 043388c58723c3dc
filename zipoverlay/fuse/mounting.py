"""Making and undoing FUSE mounts: by `mount(2)` as root, and through `fusermount3` otherwise."""

import errno
import os
import socket
import stat
import sys
from contextlib import suppress

from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse import table
from zipoverlay.fuse.table import SUBTYPE

DEVICE = "/dev/fuse"
HELPER = "fusermount3"

_MS_RDONLY, _MS_NOSUID, _MS_NODEV = 1, 2, 4
_MNT_FORCE, _MNT_DETACH, _UMOUNT_NOFOLLOW = 1, 2, 8
_DEVICE_NUMBERS = 10, 229
_HELPER_TIMEOUT_SECONDS = 20

_IN_A_CONTAINER = "in a container, add `--device /dev/fuse --cap-add SYS_ADMIN`"


class NoFuseError(ZipOverlayError):
    """This machine, or this user on it, cannot mount at all."""

    @property
    def cause(self) -> str:
        """The message without its remedy."""
        return str(self).rpartition(": ")[0]


def require_fuse() -> None:
    """Raise unless a mount has a chance. Cheap, and changes nothing."""
    if sys.platform != "linux":
        raise NoFuseError("mounting needs Linux: use `--backend copy`")
    try:
        open_device()
    except OSError as error:
        if error.errno == errno.EACCES:
            raise NoFuseError(f"{DEVICE} is closed to you: run `sudo chmod 666 {DEVICE}`") from None
        raise NoFuseError(
            f"FUSE is not available, {DEVICE} does not open: run `sudo modprobe fuse`, or "
            + _IN_A_CONTAINER
        ) from None
    if os.geteuid() != 0:
        _helper()


def open_device() -> None:
    """Raises `OSError` unless FUSE's device opens. A sandbox may put another one in its place."""
    found = os.stat(DEVICE)
    if not stat.S_ISCHR(found.st_mode) or found.st_rdev != os.makedev(*_DEVICE_NUMBERS):
        raise OSError(errno.ENODEV, "Not FUSE's device")
    os.close(os.open(DEVICE, os.O_RDWR))


def mount(path: str, source: str, *, read_only: bool, allow_other: bool) -> int:
    """Mount on a folder. Returns the descriptor to serve."""
    options = ["default_permissions", *(["allow_other"] if allow_other else [])]
    if os.geteuid() == 0:
        return _mount_directly(path, source, options, read_only)
    options += [f"fsname={source}", f"subtype={SUBTYPE}", "ro" if read_only else "rw"]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        problem = _run_helper(["-o", ",".join(options), "--", path], theirs.fileno())
        theirs.close()
        descriptors = [] if problem else socket.recv_fds(ours, 1, 1)[1]
    if descriptors:
        os.set_inheritable(descriptors[0], False)
        return descriptors[0]
    if "user_allow_other" in problem:
        raise ZipOverlayError(
            "--allow-other is not permitted: "
            "run `echo user_allow_other | sudo tee -a /etc/fuse.conf`"
        )
    if "write access" in problem or not os.access(path, os.W_OK):
        raise ZipOverlayError(f"cannot mount on {path}: make it yours and writable")
    raise NoFuseError(f"cannot mount on {path} ({problem}): {_IN_A_CONTAINER}")


def unmount(path: str, *, abort: int | None = None) -> None:
    """Detach a mount at once. Programs that are still inside it keep it alive, out of sight.

    `abort` is the number of its connection. With that, programs that wait for the server get an
    error instead. An ordinary user can only do so where the `fusectl` filesystem is mounted.
    """
    if abort is not None:
        with suppress(OSError), open(f"/sys/fs/fuse/connections/{abort}/abort", "w") as switch:
            switch.write("1")
    if os.geteuid() == 0:
        import ctypes

        libc = ctypes.CDLL(None, use_errno=True)
        flags = _MNT_DETACH | _UMOUNT_NOFOLLOW | (0 if abort is None else _MNT_FORCE)
        failed = libc.umount2(os.fsencode(path), flags)
        problem = os.strerror(ctypes.get_errno()) if failed else ""
    else:
        problem = _run_helper(["-u", "-z", "--", path])
    if problem:
        raise ZipOverlayError(f"cannot unmount {path} ({problem}): ask the user who mounted it")


def detach(mount: table.Mount, *, abort: bool = False) -> None:
    """Take a mount out of the file tree, wherever it is by now, unless it has gone already."""
    for each in table.listed():
        if (each.number, each.source) == (mount.number, mount.source):
            try:
                unmount(each.path, abort=each.connection if abort else None)
            except ZipOverlayError:
                if each in table.listed():
                    raise


def try_mounting() -> None:
    """Mount on a temporary folder and unmount, or raise.

    Capabilities, seccomp and AppArmor each have a say, so only an attempt gives the answer.
    """
    import tempfile

    with tempfile.TemporaryDirectory(prefix="zipoverlay-trial-") as folder:
        # Closed first: nobody answers this mount, and a request to it would wait for ever.
        os.close(mount(folder, f"{SUBTYPE}:trial", read_only=True, allow_other=False))
        unmount(folder)


def _mount_directly(path: str, source: str, options: list[str], read_only: bool) -> int:
    import ctypes

    fd, owner = os.open(DEVICE, os.O_RDWR), f"user_id=0,group_id={os.getegid()}"
    data = [f"fd={fd}", f"rootmode={stat.S_IFDIR:o}", owner, *options]
    flags = ctypes.c_ulong(_MS_NOSUID | _MS_NODEV | (_MS_RDONLY if read_only else 0))
    libc = ctypes.CDLL(None, use_errno=True)
    names = source.encode(), os.fsencode(path), f"fuse.{SUBTYPE}".encode()
    if libc.mount(*names, flags, ",".join(data).encode()):
        reason = os.strerror(ctypes.get_errno())
        os.close(fd)
        raise NoFuseError(f"cannot mount FUSE on {path} ({reason}): {_IN_A_CONTAINER}")
    return fd


def _helper() -> str:
    import shutil

    path = shutil.which(HELPER)
    if path is None:
        raise NoFuseError(f"{HELPER} is not installed: run `sudo apt install fuse3`")
    return path


def _run_helper(arguments: list[str], channel: int | None = None) -> str:
    """Returns the helper's complaint; empty if it succeeded."""
    import subprocess

    try:
        done = subprocess.run(
            [_helper(), *arguments],
            env={**os.environ, "_FUSE_COMMFD": str(channel), "LC_ALL": "C"},
            pass_fds=() if channel is None else (channel,),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_HELPER_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"{HELPER} did not end in {_HELPER_TIMEOUT_SECONDS} seconds"
    return (" ".join(done.stderr.split()) or f"{HELPER} failed") if done.returncode else ""
