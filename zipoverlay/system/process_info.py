"""Who this process is, what it passes on to its children, and what other processes are doing."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

DETACHED_PROGRAM = "zipoverlay.system.detached"

# Windows has no signals, and ends the process with this number as its status.
_SIGKILL = 9

_users_umask: int | None = None


def current_user() -> tuple[int, int]:
    """The user and the group that own new files. On Windows, `os.stat` gives 0 for every file."""
    if sys.platform == "win32":
        return 0, 0
    return os.geteuid(), os.getegid()


def is_in_group(group: int) -> bool:
    return group == current_user()[1] or (sys.platform != "win32" and group in os.getgroups())


def around_fork(**hooks: Callable[[], None]) -> None:
    """`os.register_at_fork`, on a platform that can fork."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def python_environment() -> dict[str, str]:
    """An environment in which a new interpreter finds this very package."""
    home = __file__.removesuffix(".py").removesuffix(__name__.replace(".", os.sep))
    search = filter(None, (home, os.environ.get("PYTHONPATH")))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(search), "PYTHONSAFEPATH": "1"}


def clear_umask() -> None:
    """From now on, files get the modes that are asked for."""
    global _users_umask
    _users_umask = user_umask()
    os.umask(0)


def user_umask() -> int:
    """The umask that this process started with, for child processes and the user's own files."""
    if _users_umask is not None:
        return _users_umask
    os.umask(umask := os.umask(0o077))
    return umask


def user_mode(mode: int) -> int:
    """The mode to create a user's own file with, so that their umask applies even if cleared."""
    return mode & ~(_users_umask or 0)


def create_folders(path: str) -> bool:
    """`os.makedirs`, with `user_mode` for every folder that it makes. True if it was missing."""
    if os.path.isdir(path):
        return False
    if (parent := os.path.dirname(path)) != path:  # A drive can be missing too.
        create_folders(parent)
    with suppress(FileExistsError):
        os.mkdir(path, user_mode(0o777))
    return True


def use_utc_and_utf8() -> None:
    """From now on, C libraries write dates in UTC and take names for UTF-8."""
    import locale

    name = {"darwin": "UTF-8", "win32": ".UTF8"}.get(sys.platform, "C.UTF-8")
    locale.setlocale(locale.LC_CTYPE, name)
    os.environ["TZ"] = "UTC0"
    if sys.platform == "win32":
        import ctypes

        ctypes.cdll.ucrtbase._tzset()
    else:
        time.tzset()


def hold_standard_descriptors() -> None:
    """Keep our sockets off 0, 1 and 2 when the caller closed those. A command finds them closed."""
    if None in (sys.stdin, sys.stdout, sys.stderr):
        while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        os.close(fd)


def mount_namespace() -> str:
    """Differs between processes that may see different mounts."""
    if sys.platform == "linux":
        with suppress(OSError):
            return os.readlink("/proc/self/ns/mnt")
    return ""


def process_state(pid: int) -> Literal["running", "stopped", "ended"]:
    """`running` wherever the system does not tell. A process has ended with its main thread."""
    if sys.platform != "linux":
        return "running"
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            state = status.read().rpartition(b") ")[2][:1]
    except OSError:
        return "running"
    return "stopped" if state == b"T" else "ended" if state in (b"Z", b"X") else "running"


def is_worked_in(folder: str) -> bool:
    """Whether a process is seen to be in a folder, or to have a file in it open.

    Windows does not tell, but refuses to delete a process's folder and most open files.
    """
    inside = os.path.realpath(folder) + "/"
    if sys.platform == "darwin":
        import subprocess

        command, search = ["lsof", "-t", "+D", inside], {"PATH": "/usr/sbin:/usr/bin"}
        return bool(subprocess.run(command, env=search, capture_output=True).stdout)
    from glob import glob

    # Not psutil, whose `open_files` calls `stat` on each, and so hangs on a stopped FUSE server.
    for link in glob("/proc/[0-9]*/cwd") + glob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if f"{os.readlink(link)}/".startswith(inside):
                return True
    return False


def kill_process(pid: int) -> None:
    with suppress(OSError if sys.platform == "win32" else ProcessLookupError):
        os.kill(pid, _SIGKILL)
