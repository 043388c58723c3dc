"""Taking whole folders out of an overlay: aside, or for good."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress

from zipoverlay import system
from zipoverlay.system import is_real_folder

#: Where a folder waits, out of sight, while it is being deleted.
REMOVING = ".removing"
#: Where changes go that were made to other content than their zip now has.
SET_ASIDE = ".stale"
_ERASE_RETRIES = 5
_LOCK_SECONDS = 1


def move_aside(overlay: str, place: str, folder: str) -> str:
    """Move `folder`, in one step, into a new dated batch under `place`. Returns its new path."""
    if system.is_link(f"{overlay}/{place}"):  # It could lead out of the overlay.
        system.remove_file(f"{overlay}/{place}")
    while True:
        _grant_access(folder, system.status(folder))
        batch = os.path.join(overlay, place, f"{time.strftime('%Y-%m-%d')}-{os.urandom(4).hex()}")
        target = os.path.join(batch, os.path.basename(folder))
        try:
            with suppress(FileExistsError):
                os.mkdir(f"{overlay}/{place}", 0o755)
            os.mkdir(batch, 0o755)
            system.move(folder, target)
        except FileNotFoundError:  # Another process may remove a batch or a place that is empty.
            remove_if_empty(batch)
        except OSError:
            remove_if_empty(batch)
            raise
        else:
            return target


def remove_if_empty(batch: str) -> None:
    """The place that held it goes too, if that is then empty."""
    for folder in (batch, os.path.dirname(batch)):
        with suppress(OSError):
            os.rmdir(folder)


def batches(overlay: str, place: str) -> list[str]:
    return subfolders(os.path.join(overlay, place))


def subfolders(folder: str) -> list[str]:
    """The real folders in a real folder: a symlink could lead out of the overlay."""
    return sorted(filter(is_real_folder, _children(folder))) if is_real_folder(folder) else []


def remove(overlay: str, folder: str) -> None:
    """Delete a folder so that it vanishes in one step, however many files it has."""
    with deletion_lock(overlay):
        erase(os.path.dirname(move_aside(overlay, REMOVING, folder)))


def deletion_lock(overlay: str) -> AbstractContextManager[object]:
    """Held for as long as this process has a batch in `REMOVING`, to show that it is at work."""
    held = system.lock(os.path.realpath(overlay), shared=True, timeout=_LOCK_SECONDS)
    return held or nullcontext()


def interrupted_deletions(overlay: str) -> dict[str, int]:
    """The size of each batch that a killed process has left. Empty while a deletion is running."""
    if not (batches(overlay, REMOVING) and (held := system.lock(os.path.realpath(overlay)))):
        return {}
    with held:
        left = batches(overlay, REMOVING)
    return {batch: system.tree_size(batch) for batch in left}


def erase(path: str) -> None:
    """Delete a tree, read-only folders and all, and the place that held it if that is now empty.

    Another process may be deleting it too, or be finishing a copy in it.
    """
    for retries in reversed(range(_ERASE_RETRIES)):
        try:
            system.remove_tree(path) if is_real_folder(path) else system.remove_file(path)
            break
        except OSError as error:
            if not retries or error.errno not in (errno.EACCES, errno.ENOTEMPTY, errno.ENOENT):
                raise
            if error.errno == errno.EACCES:  # Only then: this walk fails on a path past PATH_MAX.
                make_accessible(path)
            elif not os.path.lexists(path):
                break
    if os.path.basename(os.path.dirname(path)) in (REMOVING, SET_ASIDE):
        remove_if_empty(path)


def entries(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """All of a tree that does not vanish meanwhile. Each folder is yielded before it is read."""
    stack = [top]
    while stack:
        with suppress(FileNotFoundError, NotADirectoryError):
            found = system.status(path := stack.pop())
            yield path, found
            stack += _children(path) if stat.S_ISDIR(found.st_mode) else ()


def make_accessible(top: str) -> None:
    """Give the owner full access to every folder of a tree that is about to be deleted."""
    for path, found in entries(top):
        with suppress(FileNotFoundError):
            _grant_access(path, found)


def _children(folder: str) -> list[str]:
    if os.access(folder, os.R_OK | os.X_OK):
        with suppress(FileNotFoundError, NotADirectoryError):
            return [os.path.join(folder, name) for name in os.listdir(folder)]
    return []


def _grant_access(path: str, found: os.stat_result) -> None:
    if stat.S_ISDIR(found.st_mode) and found.st_mode & 0o700 != 0o700:
        os.chmod(path, stat.S_IMODE(found.st_mode) | 0o700)
