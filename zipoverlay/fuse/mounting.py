"""Making and undoing FUSE mounts: by `mount(2)` as root, and through `fusermount3` otherwise."""

from __future__ import annotations

import errno
import os
import socket
import stat

from zipoverlay.errors import ZipOverlayError

DEVICE = "/dev/fuse"
HELPER = "fusermount3"
SUBTYPE = "zipoverlay"

_MS_RDONLY, _MS_NOSUID, _MS_NODEV = 1, 2, 4
_MNT_DETACH, _UMOUNT_NOFOLLOW = 2, 8

_IN_A_CONTAINER = "in a container, add `--device /dev/fuse --cap-add SYS_ADMIN`"


class NoFuseError(ZipOverlayError):
    """This machine, or this user on it, cannot mount at all."""


def require_fuse() -> None:
    """Raise unless a mount has a chance. Cheap, and changes nothing."""
    if os.uname().sysname != "Linux":
        raise NoFuseError("mounting needs FUSE on Linux: use --node-modules, or the library")
    try:
        if not stat.S_ISCHR(os.stat(DEVICE).st_mode):
            raise FileNotFoundError
        os.close(os.open(DEVICE, os.O_RDWR))
    except OSError as error:
        if error.errno == errno.EACCES:
            raise NoFuseError(f"{DEVICE} is closed to you: run `sudo chmod 666 {DEVICE}`") from None
        raise NoFuseError(
            f"FUSE is not available, {DEVICE} does not open: run `sudo modprobe fuse`, or "
            + _IN_A_CONTAINER
        ) from None
    if os.geteuid() != 0:
        _helper()


def mount(path: str, source: str, *, read_only: bool, allow_other: bool) -> int:
    """Mount on a folder or a file. Returns the descriptor to serve."""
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


def unmount(path: str) -> None:
    """Detach a mount at once. Programs that are still inside it keep it alive, out of sight."""
    if os.geteuid() == 0:
        import ctypes

        libc = ctypes.CDLL(None, use_errno=True)
        failed = libc.umount2(os.fsencode(path), _MNT_DETACH | _UMOUNT_NOFOLLOW)
        problem = os.strerror(ctypes.get_errno()) if failed else ""
    else:
        problem = _run_helper(["-u", "-z", "--", path])
    if problem:
        raise ZipOverlayError(f"cannot unmount {path} ({problem}): ask the user who mounted it")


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

    kind = stat.S_IFMT(os.stat(path).st_mode)
    fd = os.open(DEVICE, os.O_RDWR)
    data = [f"fd={fd}", f"rootmode={kind:o}", "user_id=0", f"group_id={os.getegid()}", *options]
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

    done = subprocess.run(
        [_helper(), *arguments],
        env={**os.environ, "_FUSE_COMMFD": str(channel), "LC_ALL": "C"},
        pass_fds=() if channel is None else (channel,),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    return (" ".join(done.stderr.split()) or f"{HELPER} failed") if done.returncode else ""
