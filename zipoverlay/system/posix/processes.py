"""Starting the processes that outlive a command."""

import os
import signal
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn, TypeVar

from zipoverlay.system.posix.channels import Connection
from zipoverlay.system.posix.files import c_library
from zipoverlay.system.process_info import DETACHED_PROGRAM, python_environment, user_umask

T = TypeVar("T")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MOST_FILES = 65536
_PR_SET_PDEATHSIG = 1

# The details travel in the environment, so that `pkill -f zipoverlay` spares the standby. SIGURG
# does nothing to a process that has no handler for it, so the Python that takes over is safe.
_STANDBY = """
take_over() { exec "$STANDBY_PYTHON" -m "$STANDBY_MODULE"; }
trap take_over URG; read -r never; take_over
"""


def start_detached(main: Callable[[T, Connection], None], argument: T, log: str) -> Connection:
    """Call `main` in a new process that has no terminal and none of our files, but for a log.

    It gets a connection to this process. `main` and `argument` must be picklable.
    """
    ours, theirs = socket.socketpair()
    with theirs, open(log, "ab", opener=partial(os.open, mode=0o600)) as log_file:
        call = partial(_call_connected, main, argument, theirs.fileno())
        # A fork, not a new interpreter: much of what the process needs is imported already.
        if (child := os.fork()) == 0:
            try:
                os.setsid()
                if os.fork() == 0:
                    _run_detached(call, theirs.fileno(), log_file.fileno())
            finally:
                os._exit(0)
    with suppress(ChildProcessError):  # The caller ignores SIGCHLD.
        os.waitpid(child, 0)
    return Connection(ours)


def become_server(on_stop: Callable[[], None], *, foreground: bool) -> None:
    """Prepare this process for a long life. `on_stop` is called for a signal to end."""
    import resource

    os.chdir("/")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    with suppress(ValueError):  # macOS has a lower limit than the one that it tells.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN or not foreground:
            signal.signal(number, lambda *_: on_stop())


class Standby:
    """A process that runs a module of ours if this process dies without dismissing it.

    It is a shell that waits on a pipe, which costs next to no time or memory. That pipe is the
    module's standard input, and closes once the last thread of this process has ended.
    """

    def __init__(self, module: str, environment: Mapping[str, str], holding: Sequence[int]) -> None:
        """It inherits the descriptors `holding`, if there are any.

        It then acts once the calling thread has ended, even if others are stuck in the kernel.
        That takes a fork, during which no other thread may import a module that has fork hooks.
        """
        import subprocess

        names = {"STANDBY_PYTHON": sys.executable, "STANDBY_MODULE": module}
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _STANDBY],
            env={**python_environment(), **names, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=holding,
            start_new_session=True,
            umask=user_umask(),
            preexec_fn=_signal_on_parents_death() if holding else None,
        )

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()


def _run_detached(call: Callable[[], None], connection: int, log: int) -> None:
    try:
        nothing = os.open(os.devnull, os.O_RDWR)
        for source, standard in ((nothing, 0), (nothing, 1), (log, 2)):
            os.dup2(source, standard)
        sys.stderr = sys.stderr or open(2, "w", errors="backslashreplace")  # noqa: SIM115
        # An inherited pipe would keep whoever reads the command's output waiting for us.
        for fd in map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")):
            if fd > 2 and fd != connection:
                os.closerange(fd, fd + 1)
        if sys.platform != "linux":  # macOS's own libraries crash in a process that was forked.
            os.set_inheritable(connection, True)
            _call_in_new_interpreter(call)
        call()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()


def _call_in_new_interpreter(call: Callable[[], None]) -> NoReturn:
    import pickle
    import tempfile

    with tempfile.TemporaryFile() as orders:
        pickle.dump(call, orders)
        orders.seek(0)
        os.dup2(orders.fileno(), 0)
        os.execve(sys.executable, [sys.executable, "-m", DETACHED_PROGRAM], python_environment())


def _call_connected(main: Callable[[T, Connection], None], argument: T, fd: int) -> None:
    os.set_inheritable(fd, False)
    main(argument, Connection(socket.socket(fileno=fd)))


def _signal_on_parents_death() -> Callable[[], object]:
    import ctypes

    prctl = c_library().prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGURG))
