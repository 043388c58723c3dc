"""Taking whole folders out of an overlay: aside, or for good."""

from __future__ import annotations

import errno
import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress

from zipoverlay import system

#: Where a folder waits, out of sight, while it is being deleted.
REMOVING = ".removing"
#: Where changes go that were made to other content than their zip now has.
SET_ASIDE = ".stale"
_ERASE_RETRIES = 5


def move_aside(overlay: str, place: str, folder: str) -> str:
    """Move `folder`, in one step, into a new dated batch under `place`. Returns its new path."""
    if system.is_link(f"{overlay}/{place}"):  # It could lead out of the overlay.
        system.remove_file(f"{overlay}/{place}")
    while True:
        _grant_access(folder)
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
    entries = _entries(folder) if is_real_folder(folder) else ()
    return sorted(entry.path for entry in entries if entry.is_dir(follow_symlinks=False))


def is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not system.is_link(path)


def remove(overlay: str, folder: str) -> None:
    """Delete a folder so that it vanishes in one step, however many files it has."""
    erase(os.path.dirname(move_aside(overlay, REMOVING, folder)))


def erase(path: str) -> None:
    """Delete a tree, read-only folders and all, and the place that held it if that is now empty.

    Another process may be deleting it too, or be finishing a copy in it.
    """
    for retries in reversed(range(_ERASE_RETRIES)):
        try:
            _erase(path)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY or not retries:
                raise
        else:
            break
    if os.path.basename(os.path.dirname(path)) in (REMOVING, SET_ASIDE):
        remove_if_empty(path)


def files(path: str) -> Iterator[tuple[str, int]]:
    """The path and the size of everything in a tree that is not a folder, and does not vanish."""
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR((found := system.status(path)).st_mode):
            yield path, found.st_size
            return
    for _, entries in _walk(path):
        for entry in entries:
            with suppress(FileNotFoundError, NotADirectoryError):
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path, entry.stat(follow_symlinks=False).st_size


def make_accessible(path: str) -> None:
    """Give the owner full access to every folder of a tree that is about to be deleted."""
    for folder, _ in _walk(path):
        with suppress(FileNotFoundError):
            _grant_access(folder)


def size(path: str) -> int:
    return sum(length for _, length in files(path))


def _erase(path: str) -> None:
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(system.status(path).st_mode):
            system.remove_file(path)
            return
    make_accessible(path)
    system.remove_tree(path)


def _walk(top: str) -> Iterator[tuple[str, Iterator[os.DirEntry[str]]]]:
    """Yields each folder before it reads it, so that the caller can change its mode first."""
    stack = [top]
    while stack:
        folder = stack.pop()
        yield folder, _entries(folder)
        stack += [e.path for e in _entries(folder) if e.is_dir(follow_symlinks=False)]


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    if os.access(folder, os.R_OK | os.X_OK):
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
            yield from entries


def _grant_access(folder: str) -> None:
    mode = system.status(folder).st_mode
    if stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
        os.chmod(folder, stat.S_IMODE(mode) | 0o700)
