"""The folders, links and files that the view generates, and the tripwires that stand beside them.

Through FUSE none of these can be changed. So one that is missing from a copy shows that somebody
is deleting the copy itself, and that files missing from packages are not meant as changes.
"""

import errno
import os
import stat
import time
from contextlib import suppress

from zipoverlay import system
from zipoverlay.copy.disk import GONE, Disk
from zipoverlay.copy.notices import BAD_NAME, NO_LINKS, SAME_NAME, Notices
from zipoverlay.copy.places import FOLDER, Generated, Skeleton, join, parent_of, to_bytes, to_text
from zipoverlay.copy.store import FOLDER_NAME, READY, State, Store
from zipoverlay.errors import ZipOverlayError

# Nearly any change of modes in bulk changes this one.
_TRIPWIRE_MODE = 0o705
_MOST_TRIES = 1024


def has_tripwires(disk: Disk, state: State) -> bool:
    return bool(state.tripwires) and all(disk.has(to_bytes(name)) for name in state.tripwires)


def was_moved(disk: Disk, state: State) -> bool:
    """Whether the copy as a whole was copied, restored from an archive, or given other modes."""
    return identity(disk) not in (0, state.identity)


def has_other_modes(disk: Disk) -> bool:
    """Whether what moved the copy also changed modes, as a umask or `chmod -R` does."""
    return stat.S_IMODE(disk.status(disk.tripwire).st_mode) != _TRIPWIRE_MODE


def identity(disk: Disk) -> int:
    try:
        return system.signature(disk.status(disk.tripwire))
    except GONE:
        return 0


def missing_folders(disk: Disk, skeleton: Skeleton) -> set[bytes]:
    """Those behind a link count as missing, so that nothing is read or written through it."""
    missing: set[bytes] = set()
    for path, item in skeleton.items():
        if item == FOLDER and (parent_of(path) in missing or not disk.is_folder(path)):
            missing.add(path)
    return missing


def trip(disk: Disk) -> None:
    """Keep the copy marked as damaged until a pass has repaired all of it."""
    with suppress(*GONE):
        disk.remove(disk.tripwire)


def set_tripwires(store: Store, disk: Disk, state: State) -> None:
    """Make files that a recursive deletion meets before it enters a package.

    One is first in sorted order. A disk lists names in an order of its own, so others are tried
    until one is listed before every folder. A `node_modules` may have no such file, so there the
    seals stand in.
    """
    if store.in_place:
        make_first_tripwire(disk)
        state.tripwires = [to_text(disk.tripwire)]
        settle(disk, state)
        return
    for name in disk.names(b""):
        if name.startswith(disk.tripwire + b"-"):
            disk.remove(name)
    make_first_tripwire(disk)
    tried = [disk.tripwire]
    while True:
        ours = set(tried)
        listed = (n for n in disk.names(b"") if n in ours or state.skeleton.get(n) == FOLDER)
        first = next(listed, tried[0])
        if first in ours or len(tried) >= _MOST_TRIES:
            break
        for number in range(len(tried), 2 * len(tried)):
            tried.append(b"%b-%d" % (disk.tripwire, number))
            system.create_file(disk.prefix + tried[-1], (), 0o644, time.time_ns())
    for name in tried[1:]:
        if name != first:
            disk.remove(name)
    state.tripwires = [to_text(name) for name in tried if name in (tried[0], first)]
    settle(disk, state)


def settle(disk: Disk, state: State) -> None:
    """Record the copy's present identity, so that it no longer counts as moved."""
    with suppress(*GONE):
        disk.set_mode(disk.tripwire, stat.S_IFREG | _TRIPWIRE_MODE)
    state.identity = identity(disk)


def make_first_tripwire(disk: Disk) -> None:
    """Before all else in a new copy, for the disks that list names by age."""
    with suppress(FileExistsError):
        system.create_file(disk.prefix + disk.tripwire, (), 0o644, time.time_ns())


def update(store: Store, disk: Disk, notices: Notices, old: Skeleton, new: Skeleton) -> None:
    """Turn `old` into `new`, and repair it. The places that go must be empty by now.

    Whatever else is in the way is set aside. In `node_modules`, a package's own folder is for Yarn
    to remove.
    """
    behind_links = missing_folders(disk, old) if old != new else set()
    for path in reversed(old):
        is_ours = not store.in_place or parent_of(path) in old
        if is_ours and old[path] != new.get(path) and parent_of(path) not in behind_links:
            _clear(store, disk, notices, path, old[path])
    has_links, listed = True, set[bytes]()
    for path, item in new.items():
        matches = _matches(disk, path, item)
        if matches and path in old:
            continue
        if disk.has(path) and _is_misspelt(disk, path, listed):
            _leave_out(disk, notices, path, item, SAME_NAME)
        elif not matches and (has_links or not stat.S_ISLNK(item.mode)):
            _clear(store, disk, notices, path, item)
            try:
                _make(store, disk, path, item)
            except OSError as error:
                if error.errno == errno.EPERM and stat.S_ISLNK(item.mode):
                    has_links = False
                    if not old:
                        notices.left_out(b"", path, NO_LINKS)
                elif error.errno in system.BAD_NAME:
                    _leave_out(disk, notices, path, item, BAD_NAME)
                else:
                    raise


def set_aside_strays(store: Store, disk: Disk, notices: Notices, state: State) -> None:
    """Set aside whatever is not part of the skeleton."""
    ours = {*map(to_bytes, (FOLDER_NAME, READY, *state.tripwires)), *state.skeleton}
    missing = missing_folders(disk, state.skeleton)
    for path, item in {b"": FOLDER, **state.skeleton}.items():
        if path and not _matches(disk, path, item) and parent_of(path) not in missing:
            _clear(store, disk, notices, path, item)
        elif item == FOLDER and path not in missing:
            for stray in {join(path, name) for name in disk.names(path)} - ours:
                _clear(store, disk, notices, stray, FOLDER)


def _matches(disk: Disk, path: bytes, item: Generated) -> bool:
    try:
        mode = (found := disk.status(path)).st_mode
        if stat.S_ISLNK(item.mode) and stat.S_ISDIR(mode) and not system.HAS_SYMLINKS:
            # A link of Linux's looks like its target through a share, and under Wine.
            return os.path.samestat(found, disk.status(join(parent_of(path), item.content)))
        return stat.S_IFMT(mode) == stat.S_IFMT(item.mode) and (
            item == FOLDER or b"".join(disk.chunks(path, mode)) == item.content
        )
    except OSError as error:
        if isinstance(error, GONE) or error.errno in system.BAD_NAME:
            return False
        raise


def _make(store: Store, disk: Disk, path: bytes, item: Generated) -> None:
    store.before_writing()
    if item == FOLDER:
        system.create_folder(disk.prefix + path)
    elif stat.S_ISLNK(item.mode):
        system.create_folder_link(disk.prefix + path, item.content)
    else:
        staged = store.temporary()
        # On Windows a read-only file would resist those who delete the project.
        mode = item.mode if system.HAS_MODES else 0o644
        system.create_file(staged, (item.content,), mode, time.time_ns())
        system.set_mode(staged, stat.S_IMODE(mode))
        system.move(staged, disk.prefix + path)


def _clear(store: Store, disk: Disk, notices: Notices, path: bytes, item: Generated) -> None:
    if not disk.has(path):
        return
    store.before_writing()
    # A junction leads astray once the project has moved. A power cut leaves a new file empty.
    is_junction = not system.HAS_SYMLINKS and system.is_link(disk.prefix + path)
    if is_junction or _matches(disk, path, item) or _matches(disk, path, Generated(stat.S_IFREG)):
        try:
            disk.remove(path)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
    if not _is_misspelt(disk, path, set()):
        notices.set_aside(path, "it is in no package", store.set_aside(path))


def _is_misspelt(disk: Disk, path: bytes, listed: set[bytes]) -> bool:
    """Only for ASCII, since HFS+ lists accents in a form of its own.

    `listed` gathers the paths that are spelt right, so that a large folder is listed only once.
    """
    folder, _, name = path.rpartition(b"/")
    if name.isascii() and path not in listed:
        listed.update(join(folder, each) for each in disk.names(folder))
    return name.isascii() and path not in listed


def _leave_out(disk: Disk, notices: Notices, path: bytes, item: Generated, reason: str) -> None:
    """Not a folder: two packages in one would each be saved as changes to the other."""
    if item == FOLDER:
        raise ZipOverlayError(
            f"cannot make {to_text(disk.prefix + path)}: {reason}; use another disk or layout"
        )
    notices.left_out(b"", path, reason)
