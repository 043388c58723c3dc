"""The process that makes the system calls for `events`, on its server's mount.

A thread of the server could make them too, but a thread that waits for a FUSE request cannot be
killed. After `kill -9` it would keep the connection open, and wait for its own process for ever.

It reads one call at a time from standard input, and answers with a byte: whether that succeeded.
Between calls it has nothing open, so it does not keep the mount busy.
"""

import ctypes
import errno
import marshal
import os
import sys
from contextlib import ExitStack, suppress

_AT_SYMLINK_NOFOLLOW = 0x100
_UTIME_NOW, _UTIME_OMIT = (1 << 30) - 1, (1 << 30) - 2
_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_LIBC = ctypes.CDLL(None, use_errno=True)


def _touch(name: bytes, *, dir_fd: int) -> None:
    """Setting the mtime alone raises IN_MODIFY. `os.utime` sets both times, which is IN_ATTRIB."""
    times = (ctypes.c_long * 4)(0, _UTIME_OMIT, 0, _UTIME_NOW)
    if _LIBC.utimensat(dir_fd, name, times, _AT_SYMLINK_NOFOLLOW):
        raise OSError(ctypes.get_errno(), "utimensat failed")


def _call(call: str, mountpoint: str, hidden: bytes, steps: list[bytes], name: bytes) -> None:
    """On any other filesystem the call would take effect, so each step proves where it is."""
    with ExitStack() as stack:
        stack.callback(os.close, folder := os.open(mountpoint, _FOLDER))
        # Only our server has this name, and only if it knows this process by its id.
        device = os.stat(hidden, dir_fd=folder, follow_symlinks=False).st_dev
        for step in steps:
            stack.callback(os.close, folder := os.open(step, _FOLDER, dir_fd=folder))
        if os.fstat(folder).st_dev != device:
            raise OSError(errno.EXDEV, "something else is mounted there")
        (_touch if call == "touch" else getattr(os, call))(name, dir_fd=folder)


def _serve() -> None:
    while True:
        arguments = marshal.load(sys.stdin.buffer)
        try:
            _call(*arguments)
        except OSError:
            os.write(1, b"\0")
        else:
            os.write(1, b"\1")


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        _serve()
