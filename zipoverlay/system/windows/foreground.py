"""The console, and running a user's command as if nothing stood between it and the shell."""

from __future__ import annotations

import ctypes
import errno
import io
import msvcrt
import nt
import os
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR
from typing import NoReturn

from zipoverlay.errors import os_error
from zipoverlay.system.windows import api

#: Every higher event ends the process as soon as its handler returns: the window closes, say.
CTRL_BREAK = 1

_ESCAPE_SEQUENCES = 0x4

_BATCH_FILES = (".bat", ".cmd")
_PROGRAMS = (".com", ".exe", *_BATCH_FILES)
_NEEDS_NO_QUOTES = re.compile(r"[\w#$*+\-./:?@\\]*[\w#$*+\-./:?@]")

_EXTENDED_LIMITS = 9
_ENDS_WITH_JOB, _CHILDREN_STAY_OUT = 0x2000, 0x1000
_TO_JOIN_A_JOB = 0x0100 | 0x0001

_Handler = ctypes.WINFUNCTYPE(BOOL, DWORD)
_add_handler = api.bind("SetConsoleCtrlHandler", BOOL, _Handler, BOOL)
_get_mode = api.bind("GetConsoleMode", BOOL, HANDLE, POINTER)
_set_mode = api.bind("SetConsoleMode", BOOL, HANDLE, DWORD)
_create_job = api.bind("CreateJobObjectW", HANDLE, POINTER, LPCWSTR)
_set_limits = api.bind("SetInformationJobObject", BOOL, HANDLE, DWORD, POINTER, DWORD)
_assign = api.bind("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)
_open_process = api.bind("OpenProcess", HANDLE, DWORD, BOOL, DWORD)

_handlers: list[object] = []


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, as 64-bit Windows has it."""

    _fields_ = (("times", ctypes.c_int64 * 2), ("flags", DWORD), ("rest", ctypes.c_int64 * 15))


def on_console_event(handle: Callable[[int], bool]) -> None:
    """`handle` runs on a thread of its own, in place of `KeyboardInterrupt` if it returns True."""
    _handlers.append(_Handler(handle))
    _add_handler(_handlers[-1], True)


def prepare_output() -> None:
    """Python writes Unicode to a console, but to a pipe or a file in a code page such as 1252."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="\n")


def is_terminal(fd: int) -> bool:
    """`isatty` also says so of `NUL`. A console is asked to act on escape sequences."""
    handle, mode = msvcrt.get_osfhandle(fd), DWORD()
    if not _get_mode(handle, ctypes.byref(mode)):
        return False
    if fd:
        _set_mode(handle, mode.value | _ESCAPE_SEQUENCES)
    return True


def quote(word: str) -> str:
    """Double quotes are the ones that both cmd.exe and PowerShell know."""
    return word if re.fullmatch(r"[\w+\-./:=\\][\w+\-./:=@\\]*", word) else f'"{word}"'


def start_listener(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread


def run_foreground(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The console sends Ctrl-C to the command itself, so this process only has to outlast it."""
    program, line = _command_line(command, environment)
    on_console_event(lambda event: event <= CTRL_BREAK)
    # `os.environ` has put every name in capitals.
    spelling = {name.upper(): name for name in nt.environ}
    variables = {spelling.get(name, name): value for name, value in environment.items()}
    child = subprocess.Popen(line, executable=program, env=variables, close_fds=False)
    _end_with_this_process(child.pid)
    return child.wait()


def exit_like(status: int) -> NoReturn:
    # A status has 32 bits, and Python takes them with a sign.
    raise SystemExit(ctypes.c_int32(status).value)


def _command_line(command: Sequence[str], environment: Mapping[str, str]) -> tuple[str, str]:
    """The program to start and its command line. `yarn` is the batch file `yarn.cmd`."""
    program = find_program(command[0], environment.get("PATH"))
    if program is None:
        is_there = os.path.dirname(command[0]) and os.path.exists(command[0])
        raise os_error(errno.ENOEXEC if is_there else errno.ENOENT, command[0])
    if not program.lower().endswith(_BATCH_FILES):
        return program, subprocess.list2cmdline(command)
    if any("\n" in word or "\r" in word for word in command):
        raise OSError(errno.EINVAL, "a batch file cannot be given a line break")
    shell = os.path.join(api.windows_folder(), "System32", "cmd.exe")
    words = " ".join(map(_for_batch_file, (program, *command[1:])))
    return shell, f'cmd.exe /d /e:on /v:off /s /c "{words}"'


def find_program(name: str, search: str | None = None) -> str | None:
    """Unlike Windows itself, this never looks in the current folder, which may be anyone's."""
    folders = (os.environ.get("PATH", "") if search is None else search).split(os.pathsep)
    # npm puts a shell script with no suffix beside each batch file.
    names = [name] if name.lower().endswith(_PROGRAMS) else [name + each for each in _PROGRAMS]
    for folder in ["."] if os.path.dirname(name) else filter(None, folders):
        for each in names:
            if os.path.isfile(path := os.path.join(folder.strip('"'), each)):
                return os.path.abspath(path)
    return None


def _for_batch_file(word: str) -> str:
    """Quoted so that `cmd.exe` acts on nothing in it, and a program behind it gets it whole."""
    if _NEEDS_NO_QUOTES.fullmatch(word):
        return word
    word = re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word)
    # No quotes keep `%PATH%` from being expanded, but an empty part of a variable after `%` does.
    return '"' + word.replace("%", "%%cd:~,%") + '"'


def _end_with_this_process(pid: int) -> None:
    """Stands in for a signal that is passed on. What the command has started goes on."""
    job, limits = _create_job(None, None), _Limits(flags=_ENDS_WITH_JOB | _CHILDREN_STAY_OUT)
    _set_limits(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
    if process := _open_process(_TO_JOIN_A_JOB, False, pid):
        _assign(job, process)
        api.close(process)
