"""Connections over named pipes that only their user can open. Node's `net.connect` reaches them.

All users of a machine share the names of pipes, so each pipe has a random one. A file in the
runtime folder holds the name for a key.
"""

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

from zipoverlay.system.portable import LineReader
from zipoverlay.system.windows import api
from zipoverlay.system.windows.entries import remove_file
from zipoverlay.system.windows.files import open_file, open_for_reading
from zipoverlay.system.windows.runtime import runtime_folder, token

_PIPE_PREFIX = r"\\.\pipe\zipoverlay-"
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


class Connection(LineReader):
    def __init__(self, handle: int, *, is_server: bool) -> None:
        self._handle: int | None = handle
        self._stop = _Stop()
        # Held to start a call and to close, so that no call is made on a closed handle.
        self._lock = threading.Lock()
        process = DWORD()
        (_client_process if is_server else _server_process)(handle, byref(process))
        self._peer = process.value or None

    def peer(self) -> int | None:
        return self._peer

    def _read(self, timeout: float | None) -> bytes:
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

    def send(self, line: bytes) -> None:
        """Never waits: what a full pipe has no room for is dropped."""
        with suppress(OSError), self._lock:
            if self._handle is not None:
                call, _ = _winapi.WriteFile(self._handle, line + b"\n", overlapped=True)
                self._stop.finish(call, 0)

    def close(self) -> None:
        """Safe while another thread reads. The peer can still read what was written."""
        self._stop.set()
        with self._lock:
            if self._handle is not None:
                _winapi.CloseHandle(self._handle)
                self._handle = None

    hang_up = close


class Listener:
    def __init__(self, key: str | None) -> None:
        """With no key, only a process that is told the `address` can connect."""
        self._key = key
        self.address = _PIPE_PREFIX + os.urandom(16).hex()
        self._stop = _Stop()
        self._lock = threading.Lock()
        self._waiting: int | None = self._new_instance(_winapi.FILE_FLAG_FIRST_PIPE_INSTANCE)
        if key is not None:
            with open(_pointer(key), "wb", opener=open_file) as file:
                file.write(self.address.encode())

    def accept(self, timeout: float | None = None) -> Connection | None:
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
        return Connection(connected, is_server=True)

    def close(self) -> None:
        if self._key is not None:
            remove_endpoint(self._key)
        self._stop.set()
        with self._lock:
            if self._waiting is not None:
                _winapi.CloseHandle(self._waiting)
                self._waiting = None

    def _new_instance(self, flags: int) -> int:
        return _winapi.CreateNamedPipe(
            self.address,
            _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED | flags,
            _REJECT_REMOTE_CLIENTS,
            _winapi.PIPE_UNLIMITED_INSTANCES,
            _BUFFER_SIZE,
            _BUFFER_SIZE,
            0,
            ctypes.addressof(_only_this_user()),
        )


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
    path = endpoint(key)
    return open_pipe(path) if path.startswith(_PIPE_PREFIX) else None


def _pointer(key: str) -> str:
    return os.path.join(runtime_folder(), f"{key}.pipe")


def open_pipe(path: str) -> Connection | None:
    """None if nobody listens there, or accepts soon."""
    access, flags = api.READ | api.WRITE, _winapi.FILE_FLAG_OVERLAPPED | _IDENTIFY_ONLY
    while True:
        try:
            try:
                handle = _winapi.CreateFile(path, access, 0, 0, api.OPEN_EXISTING, flags, 0)
                return Connection(handle, is_server=False)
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
