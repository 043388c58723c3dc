"""Starting the processes that outlive a command."""

import os
import pickle
import runpy
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from zipoverlay.system.process_info import DETACHED_PROGRAM, python_environment
from zipoverlay.system.windows.api import windows_folder
from zipoverlay.system.windows.channels import Connection, Listener, connect
from zipoverlay.system.windows.files import open_file
from zipoverlay.system.windows.foreground import CTRL_BREAK, on_console_event

T = TypeVar("T")

_DISMISSED = b"d"
# As long as Windows waits before it ends a process whose console is closing.
_LAST_SECONDS = 5


def start_detached(main: Callable[[T, Connection], None], argument: T, log: str) -> Connection:
    key = os.urandom(8).hex()
    with closing(Listener(key)) as listener, open(log, "ab", opener=open_file) as log_file:
        process = _start(partial(_call_connected, main, argument, key), {}, log_file.fileno())
        while (connection := listener.accept(0.1)) is None:
            if process.poll() is not None:
                raise OSError(f"a background process ended as it started: see {log}")
    process.returncode = 0  # It is not ours to wait for.
    return connection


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
        self._process = _start(partial(_stand_by, module), environment, 2 if sys.stderr else None)

    def dismiss(self) -> None:
        # Not `kill`: in a virtual environment that would reach only a launcher.
        self._process.communicate(_DISMISSED)


def _call_connected(main: Callable[[T, Connection], None], argument: T, key: str) -> None:
    if connection := connect(key):
        main(argument, connection)
        sys.stderr.flush()
        os._exit(0)


def _stand_by(module: str) -> None:
    if sys.stdin.buffer.read(1) != _DISMISSED:
        runpy.run_module(module, run_name="__main__")


def _start(
    call: Callable[[], None], environment: Mapping[str, str], errors: int | None
) -> subprocess.Popen[bytes]:
    """With a console of its own that nobody sees, so that Ctrl-C and a closing window spare it."""

    def start(flags: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-m", DETACHED_PROGRAM],
            bufsize=0,
            cwd=windows_folder(),
            env={**python_environment(), **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors or subprocess.DEVNULL,
            creationflags=subprocess.CREATE_NO_WINDOW | flags,
        )

    try:
        # Node and many terminals end every process of their job when they exit.
        process = start(subprocess.CREATE_BREAKAWAY_FROM_JOB)
    except PermissionError:
        process = start(0)
    assert process.stdin is not None
    with suppress(OSError):  # It has ended already.
        process.stdin.write(pickle.dumps(call))
    return process
