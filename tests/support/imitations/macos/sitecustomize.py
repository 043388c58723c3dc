"""Makes Linux's Python behave as macOS's in the ways listed below. Put this folder on PYTHONPATH.

It is an imitation, written from xnu's source and manual pages, and proves nothing about the rest.
"""

import builtins
import ctypes.util
import errno
import fcntl
import functools
import io
import os
import select
import shutil
import signal
import socket
import struct
import subprocess  # noqa: F401 (it chooses its calls on import)
import sys
import sysconfig
import tempfile
import time
import urllib.request  # noqa: F401 (likewise)

import watchdog.observers  # noqa: F401 (stays with inotify; tests/overlay/test_watch.py has FSEvents)

_ONLY_ON_LINUX = {
    os: "O_DIRECT O_NOATIME O_PATH O_TMPFILE RWF_APPEND copy_file_range eventfd fdatasync getxattr "
    "listxattr memfd_create pidfd_open pipe2 posix_fadvise posix_fallocate sched_getaffinity "
    "setxattr",
    select: "epoll",
    signal: "sigtimedwait sigwaitinfo",
    socket: "SO_PEERCRED",
    time: "CLOCK_BOOTTIME",
}
_LOCAL_PEERPID = 0, 2
_PEER_CREDENTIALS = socket.SOL_SOCKET, socket.SO_PEERCRED, 12
_F_FULLFSYNC = 51


def _wrap(owner, name, check):
    """Have `check` see the arguments of each call first."""
    call = getattr(owner, name)

    @functools.wraps(call)
    def checked(*arguments, **options):
        check(*arguments)
        return call(*arguments, **options)

    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if call in able:
            able.add(checked)
    setattr(owner, name, checked)


def _fail(code, path=None):
    raise OSError(code, os.strerror(code), path)


def _no_proc(path=".", *_):
    if not isinstance(path, int | None) and os.fsencode(path).startswith(b"/proc"):
        _fail(errno.ENOENT, path)


def _only_utf8(path, *_):
    """APFS makes no other name."""
    try:
        isinstance(path, int) or os.fsencode(path).decode()
    except UnicodeDecodeError:
        _fail(errno.EILSEQ, path)


def _getsockopt(self, *arguments, call=socket.socket.getsockopt):
    """Unlike Linux, xnu forgets a peer that has gone (uipc_ctloutput)."""
    if arguments != _LOCAL_PEERPID:
        return call(self, *arguments)
    poller = select.poll()
    poller.register(self, select.POLLHUP)
    if poller.poll(0):
        _fail(errno.ENOTCONN)
    return struct.unpack("iII", call(self, *_PEER_CREDENTIALS))[0]


def _send(self, data, flags=0, call=socket.socket.send):
    """Only a socket's own mode keeps xnu from waiting for room (sosendcheck)."""
    return call(self, data, flags & ~socket.MSG_DONTWAIT)


def _fcntl(fd, command, *rest, call=fcntl.fcntl):
    return os.fsync(fd) if command == _F_FULLFSYNC else call(fd, command, *rest)


def _clonefile(*_):
    """As on a disk that cannot clone, such as HFS+."""
    ctypes.set_errno(errno.ENOTSUP)
    return -1


os.environ.setdefault("LIBARCHIVE", ctypes.util.find_library("archive") or "")
sysconfig.get_config_vars()  # They are read from a file that is named after the platform.
sys.platform = "darwin"
for module, names in _ONLY_ON_LINUX.items():
    for name in names.split():
        vars(module).pop(name, None)
# These two modules looked for Linux's calls when they were imported.
shutil._copyxattr = lambda *_, **__: None
tempfile._O_TMPFILE_WORKS = False

for name in ("open", "listdir", "scandir", "readlink"):
    _wrap(os, name, _no_proc)
_wrap(os, "open", lambda path, flags, *_: flags & os.O_CREAT and _only_utf8(path))
_wrap(os, "mkdir", _only_utf8)
for name in ("link", "symlink", "rename", "replace"):
    _wrap(os, name, lambda old, new, *_: _only_utf8(new))
_wrap(io, "open", _no_proc)
_wrap(io, "open", lambda path, mode="r", *_: "r" in mode or _only_utf8(path))
builtins.open = io.open

socket.socket.getsockopt, socket.socket.send = _getsockopt, _send
fcntl.F_FULLFSYNC, fcntl.fcntl = _F_FULLFSYNC, _fcntl
ctypes.CDLL.clonefile = _clonefile
ctypes.CDLL.sysctlbyname = lambda *_: 0
