"""Connections over named pipes that only their user can open. Node's `net.connect` reaches them.

All users of a machine share the names of pipes, so each pipe has a random one. A file in the
runtime folder holds the name for a key.
"""

from __future__ import annotations

import _winapi
import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPWSTR
from functools import cache, partial

from zipoverlay.system.portable import LineReader
from zipoverlay.system.runtime import runtime_folder
from zipoverlay.system.windows import api
from zipoverlay.system.windows.entries import remove_file
from zipoverlay.system.windows.files import open_file, open_for_reading

_PIPE_PREFIX = r"\\.\pipe\zipoverlay-"
_BUFFER_SIZE = 1 << 18
_REJECT_REMOTE_CLIENTS = 0x8
# The server learns who we are, but cannot act as us.
_IDENTIFY_ONLY = 0x00100000 | 0x00010000
_BUSY_MILLISECONDS = 3000
_TOKEN_USER, _SDDL_REVISION = 1, 1

_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
_cancel_calls = api.bind("CancelIoEx", BOOL, HANDLE, POINTER)
_client_process = api.bind("GetNamedPipeClientProcessId", BOOL, HANDLE, POINTER)
_server_process = api.bind("GetNamedPipeServerProcessId", BOOL, HANDLE, POINTER)


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("size", DWORD), ("descriptor", POINTER), ("inherit", BOOL))


class Connection(LineReader):
    def __init__(self, handle: int, *, is_server: bool) -> None:
        self._handle: int | None = handle
        self._ask_peer = _client_process if is_server else _server_process
        # Held to start or cancel a call, and to close, so that none is made on a closed handle.
        self._lock = threading.Lock()

    def peer(self) -> int | None:
        self._ask_peer(self._handle, byref(process := DWORD()))
        return process.value or None

    def send(self, line: bytes) -> None:
        """Never waits: what a full pipe has no room for is dropped."""
        with suppress(OSError):
            self._call(lambda pipe: _winapi.WriteFile(pipe, line + b"\n", overlapped=True)[0], 0)

    def close(self) -> None:
        """Safe while another thread reads. The peer can still read what was written."""
        with self._lock:
            if (handle := self._handle) is not None:
                self._handle = None
                _cancel_calls(handle, None)
                _winapi.CloseHandle(handle)

    hang_up = close

    def _read(self, timeout: float | None) -> bytes:
        read = partial(_winapi.ReadFile, size=_BUFFER_SIZE, overlapped=True)
        try:
            return self._call(lambda pipe: read(pipe)[0], timeout).getbuffer() or b""
        except TimeoutError:
            raise
        except OSError:
            return b""

    def _call(
        self, start: Callable[[int], _winapi.Overlapped], timeout: float | None
    ) -> _winapi.Overlapped:
        """Start a call on the pipe, and wait for it. Raises `TimeoutError` if it takes too long."""
        with self._lock:
            if self._handle is None:
                raise BrokenPipeError
            call = start(self._handle)
        milliseconds = _winapi.INFINITE if timeout is None else int(timeout * 1000)
        try:
            _winapi.WaitForMultipleObjects([call.event], False, milliseconds)
        finally:
            with self._lock:
                if self._handle is not None:
                    call.cancel()
            _, code = call.GetOverlappedResult(True)
        if code == _winapi.ERROR_OPERATION_ABORTED:
            raise BrokenPipeError if self._handle is None else TimeoutError
        return call


class Listener:
    def __init__(self, key: str) -> None:
        self._key = key
        self._address = _PIPE_PREFIX + os.urandom(16).hex()
        self._lock = threading.Lock()
        #: The instance of the pipe that the next client gets.
        self._next = self._new_instance(_winapi.FILE_FLAG_FIRST_PIPE_INSTANCE)
        with open(_pointer(key), "wb", opener=open_file) as file:
            file.write(self._address.encode())

    def accept(self, timeout: float | None = None) -> Connection | None:
        """None once the server is closed, or after `timeout` seconds."""
        try:
            self._next._call(partial(_winapi.ConnectNamedPipe, overlapped=True), timeout)
        except TimeoutError:
            return None
        except OSError:
            pass  # A client that has come and gone is a connection that ends at once.
        with self._lock:
            if self._next._handle is None:
                return None
            connected, self._next = self._next, self._new_instance(0)
        return connected

    def close(self) -> None:
        remove_endpoint(self._key)
        with self._lock:
            self._next.close()

    def _new_instance(self, flags: int) -> Connection:
        handle = _winapi.CreateNamedPipe(
            self._address,
            _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED | flags,
            _REJECT_REMOTE_CLIENTS,
            _winapi.PIPE_UNLIMITED_INSTANCES,
            _BUFFER_SIZE,
            _BUFFER_SIZE,
            0,
            ctypes.addressof(_only_this_user()),
        )
        return Connection(handle, is_server=True)


def endpoint(key: str) -> str:
    """Empty if nobody listens."""
    try:
        with open(open_for_reading(_pointer(key)), "rb") as file:
            return file.read().decode("ascii", "ignore")
    except OSError:
        return ""


def remove_endpoint(key: str) -> None:
    with suppress(OSError):
        remove_file(_pointer(key))


def connect(key: str) -> Connection | None:
    """None if nobody listens there, or accepts soon."""
    path = endpoint(key)
    access, flags = api.READ | api.WRITE, _winapi.FILE_FLAG_OVERLAPPED | _IDENTIFY_ONLY
    with suppress(OSError):
        while path.startswith(_PIPE_PREFIX):
            try:
                handle = _winapi.CreateFile(path, access, 0, 0, api.OPEN_EXISTING, flags, 0)
                return Connection(handle, is_server=False)
            except OSError as error:
                if error.winerror != _winapi.ERROR_PIPE_BUSY:
                    raise
            _winapi.WaitNamedPipe(path, _BUSY_MILLISECONDS)
    return None


def _pointer(key: str) -> str:
    return os.path.join(runtime_folder(), f"{key}.pipe")


@cache
def _only_this_user() -> _SecurityAttributes:
    """By default everyone could read, and this user could not reach their own elevated server."""
    user, text, descriptor = (POINTER * 32)(), LPWSTR(), POINTER()
    parse = _advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW
    if not (
        _advapi32.GetTokenInformation(
            api.OWN_TOKEN, _TOKEN_USER, user, ctypes.sizeof(user), byref(DWORD())
        )
        and _advapi32.ConvertSidToStringSidW(POINTER(user[0]), byref(text))
        and parse(f"D:P(A;;GA;;;{text.value})", _SDDL_REVISION, byref(descriptor), None)
    ):
        raise api.last_error()
    return _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)
