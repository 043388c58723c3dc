"""Starting the processes that outlive a command."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from zipoverlay.system.process_info import python_environment
from zipoverlay.system.windows.api import windows_folder
from zipoverlay.system.windows.channels import Connection, Listener
from zipoverlay.system.windows.files import open_file
from zipoverlay.system.windows.foreground import CTRL_BREAK, on_console_event

T = TypeVar("T")

DISMISSED = b"d"

_DETACHED = "zipoverlay.system.windows.detached"
# As long as Windows waits before it ends a process whose console is closing.
_LAST_SECONDS = 5


def start_detached(main: Callable[[T, Connection], None], argument: T, log: str) -> Connection:
    import pickle

    server, log_fd = Listener(None), open_file(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    try:
        process = _start(["call", server.address], {}, log_fd)
        with suppress(OSError), process.stdin or open(os.devnull, "wb") as orders:
            pickle.dump((main, argument), orders)
        while (connection := server.accept(0.1)) is None:
            if process.poll() is not None:
                raise OSError(f"a background process ended as it started: see {log}")
        process.returncode = 0  # It is not ours to wait for.
        return connection
    finally:
        server.close()
        os.close(log_fd)


def become_server(on_stop: Callable[[], None], *, foreground: bool) -> None:
    def stop(event: int) -> bool:
        on_stop()
        if event > CTRL_BREAK:
            time.sleep(_LAST_SECONDS)
        return True

    os.chdir(windows_folder())  # A process's current folder cannot be deleted.
    on_console_event(stop)


class Standby:
    def __init__(self, module: str, environment: Mapping[str, str], holding: Sequence[int]) -> None:
        self._process = _start(["standby", module], environment, 2 if sys.stderr else None)

    def dismiss(self) -> None:
        # Not `kill`: in a virtual environment that would reach only a launcher.
        self._process.communicate(DISMISSED)


def _start(
    arguments: list[str], environment: Mapping[str, str], errors: int | None
) -> subprocess.Popen[bytes]:
    """With a console of its own that nobody sees, so that Ctrl-C and a closing window spare it."""

    def start(flags: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-m", _DETACHED, *arguments],
            cwd=windows_folder(),
            env={**python_environment(), **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL if errors is None else errors,
            creationflags=subprocess.CREATE_NO_WINDOW | flags,
        )

    try:
        # Node and many terminals end every process of their job when they exit.
        return start(subprocess.CREATE_BREAKAWAY_FROM_JOB)
    except PermissionError:
        return start(0)
