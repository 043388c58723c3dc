"""Named pipes that only their user can open, with timeouts. Node's `net.connect` reaches them."""

from __future__ import annotations

import _winapi
import ctypes
import os
import threading
from contextlib import suppress
from ctypes import byref
from ctypes import c_void_p as POINTER
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPWSTR
from functools import cache

from zipoverlay.system.windows import api
from zipoverlay.system.windows.runtime import token

_BUFFER_SIZE = 1 << 18
_REJECT_REMOTE_CLIENTS = 0x8
# The server learns who we are, but cannot act as us.
_IDENTIFY_ONLY = 0x00100000 | 0x00010000
_BUSY_MILLISECONDS = 3000
_TOKEN_USER, _SDDL_REVISION = 1, 1

_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
_create_event = api.bind("CreateEventW", HANDLE, POINTER, BOOL, BOOL, LPCWSTR)
_set_event = api.bind("SetEvent", BOOL, HANDLE)
_client_process = api.bind("GetNamedPipeClientProcessId", BOOL, HANDLE, POINTER)
_server_process = api.bind("GetNamedPipeServerProcessId", BOOL, HANDLE, POINTER)


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("size", DWORD), ("descriptor", POINTER), ("inherit", BOOL))


class _Stop:
    """Ends another thread's wait."""

    def __init__(self) -> None:
        self._event: int = _create_event(None, True, False, None)
        self.is_set = False

    def __del__(self, close: object = api.close) -> None:
        close(self._event)  # type: ignore[operator]

    def set(self) -> None:
        self.is_set = True
        _set_event(self._event)

    def finish(self, call: _winapi.Overlapped, timeout: float | None) -> int | None:
        """The count of bytes that `call` has moved; None if it had to be cancelled."""
        milliseconds = _winapi.INFINITE if timeout is None else int(timeout * 1000)
        try:
            _winapi.WaitForMultipleObjects([call.event, self._event], False, milliseconds)
        finally:
            call.cancel()
            count, code = call.GetOverlappedResult(True)
        return None if code == _winapi.ERROR_OPERATION_ABORTED else count


class Pipe:
    """One end of a connection. One thread at a time may read, and one may write."""

    def __init__(self, handle: int, *, is_server: bool) -> None:
        self._handle: int | None = handle
        self._stop = _Stop()
        # Held to start a call and to close, so that no call is made on a closed handle.
        self._lock = threading.Lock()
        process = DWORD()
        (_client_process if is_server else _server_process)(handle, byref(process))
        #: The process at the other end.
        self.peer = process.value or None

    def read(self, timeout: float | None) -> bytes:
        """Empty once either end is closed. Raises `TimeoutError`."""
        try:
            with self._lock:
                if self._handle is None:
                    return b""
                call, _ = _winapi.ReadFile(self._handle, _BUFFER_SIZE, overlapped=True)
            count = self._stop.finish(call, timeout)
        except OSError:
            return b""
        if count is None and not self._stop.is_set:
            raise TimeoutError
        return call.getbuffer() or b"" if count else b""

    def write(self, data: bytes) -> bool:
        """False if the pipe is closed. Never waits: what a full pipe has no room for is dropped."""
        try:
            with self._lock:
                if self._handle is None:
                    return False
                call, _ = _winapi.WriteFile(self._handle, data, overlapped=True)
            self._stop.finish(call, 0)
        except OSError:
            return False
        return True

    def close(self) -> None:
        """Safe while another thread reads. The peer can still read what was written."""
        self._stop.set()
        with self._lock:
            if self._handle is not None:
                _winapi.CloseHandle(self._handle)
                self._handle = None


class PipeServer:
    """Listens under a random name, since all users of a machine share the names of pipes."""

    def __init__(self) -> None:
        self.name = os.urandom(16).hex()
        self._stop = _Stop()
        self._lock = threading.Lock()
        self._waiting: int | None = self._new_instance(_winapi.FILE_FLAG_FIRST_PIPE_INSTANCE)

    def accept(self, timeout: float | None = None) -> Pipe | None:
        """None once the server is closed, or after `timeout` seconds."""
        # A client that has come and gone is a connection that ends at once.
        with suppress(OSError):
            with self._lock:
                if self._waiting is None:
                    return None
                call = _winapi.ConnectNamedPipe(self._waiting, overlapped=True)
            if self._stop.finish(call, timeout) is None:
                return None
        with self._lock:
            if self._waiting is None:
                return None
            connected, self._waiting = self._waiting, self._new_instance(0)
        return Pipe(connected, is_server=True)

    def close(self) -> None:
        self._stop.set()
        with self._lock:
            if self._waiting is not None:
                _winapi.CloseHandle(self._waiting)
                self._waiting = None

    def _new_instance(self, flags: int) -> int:
        return _winapi.CreateNamedPipe(
            address(self.name),
            _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED | flags,
            _REJECT_REMOTE_CLIENTS,
            _winapi.PIPE_UNLIMITED_INSTANCES,
            _BUFFER_SIZE,
            _BUFFER_SIZE,
            0,
            ctypes.addressof(_only_this_user()),
        )


def address(name: str) -> str:
    return rf"\\.\pipe\zipoverlay-{name}"


def open_pipe(path: str) -> Pipe | None:
    """None if nobody listens there, or accepts soon."""
    access, flags = api.READ | api.WRITE, _winapi.FILE_FLAG_OVERLAPPED | _IDENTIFY_ONLY
    while True:
        try:
            try:
                handle = _winapi.CreateFile(path, access, 0, 0, api.OPEN_EXISTING, flags, 0)
                return Pipe(handle, is_server=False)
            except OSError as error:
                if error.winerror != _winapi.ERROR_PIPE_BUSY:
                    raise
            _winapi.WaitNamedPipe(path, _BUSY_MILLISECONDS)
        except OSError:
            return None


@cache
def _only_this_user() -> _SecurityAttributes:
    """By default everyone could read, and this user could not reach their own elevated server."""
    user, text, descriptor = (POINTER * 32)(), LPWSTR(), POINTER()
    parse = _advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW
    if not (
        _advapi32.GetTokenInformation(
            token(), _TOKEN_USER, user, ctypes.sizeof(user), byref(DWORD())
        )
        and _advapi32.ConvertSidToStringSidW(POINTER(user[0]), byref(text))
        and parse(f"D:P(A;;GA;;;{text.value})", _SDDL_REVISION, byref(descriptor), None)
    ):
        raise api.last_error()
    return _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)
