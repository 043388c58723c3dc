"""Advisory locks on files and folders.

A lock excludes other holders in this process and in any other that sees the same disk, whatever its
user or container. It ends when its process dies, and never keeps anyone from reading, writing,
renaming or deleting what is locked. On NFS, a lock on a folder holds within one machine only.
"""

import os
import time
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, Self

from zipoverlay.system import native
from zipoverlay.system.portable import AnyPath, wait_until


class Lock(native.Lockable):
    """A held lock, from `lock`. Leaving a `with` block releases it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def is_last(self) -> bool:
        """Whether no one else shares this lock. Call it just before `release`.

        If true, this holder now has it exclusively. If false, this holder has lost it.
        """
        self.pause()
        with suppress(PermissionError):
            return self.try_lock(shared=False)
        return False

    def is_at(self, path: AnyPath, inside: native.OpenFolder | None = None) -> bool:
        """Whether `path` still names what was locked."""
        found = inside.lstat(os.fsencode(path)) if inside else native.status(path)
        return os.path.samestat(self.status, found)

    def resume(self, path: str) -> bool:
        """Take a paused lock again if it is free and `path` still names it. If not, release it."""
        try:
            if self.try_lock(shared=False) and self.is_at(path):
                return True
        except OSError:
            pass
        self.release()
        return False

    def release(self) -> None:
        # Closing alone would leave the lock with a child that another thread just forked.
        self.pause()
        self.leave()


def lock(
    path: AnyPath,
    *,
    inside: native.OpenFolder | None = None,
    timeout: float = 0,
    shared: bool = False,
    create: bool = False,
) -> Lock | None:
    """Lock the file or folder at `path`. None if others still hold it after `timeout` seconds.

    The path, or the name `inside` a folder, still names what was locked, so a holder may delete it.
    With `create`, a missing file is made, empty; without, that raises. A symlink raises `OSError`.
    """
    deadline = time.monotonic() + timeout
    while True:
        wanted, is_held = Lock(path, inside, create), False
        try:
            if not wait_until(partial(wanted.try_lock, shared=shared), deadline):
                return None
            with suppress(FileNotFoundError):  # The previous holder may have removed it.
                if is_held := wanted.is_at(path, inside):
                    return wanted
        finally:
            if not is_held:
                wanted.release()


def is_locked(path: AnyPath, **options: Any) -> bool:
    """Whether `lock` fails with these options. If it does not, it is released at once."""
    with lock(path, **options) or nullcontext() as held:
        return held is None
