"""Ctrl-C, and the text that goes to a console, a pipe or a file."""

import ctypes
import io
import msvcrt
import re
import sys
from collections.abc import Callable
from ctypes import byref
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE

from zipoverlay.system.windows import api

#: Every higher event ends the process as soon as its handler returns: the window closes, say.
CTRL_BREAK = 1

_ESCAPE_SEQUENCES = 0x4

_Handler = ctypes.WINFUNCTYPE(BOOL, DWORD)
_add_handler = api.bind("SetConsoleCtrlHandler", BOOL, _Handler, BOOL)
_get_mode = api.bind("GetConsoleMode", BOOL, HANDLE, POINTER)
_set_mode = api.bind("SetConsoleMode", BOOL, HANDLE, DWORD)

_handlers: list[object] = []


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
    if not _get_mode(handle, byref(mode)):
        return False
    if fd:
        _set_mode(handle, mode.value | _ESCAPE_SEQUENCES)
    return True


def quote(word: str) -> str:
    """Double quotes are the ones that both cmd.exe and PowerShell know."""
    return word if re.fullmatch(r"[\w+\-./:=\\][\w+\-./:=@\\]*", word) else f'"{word}"'
