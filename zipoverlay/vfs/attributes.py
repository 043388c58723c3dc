"""What `stat` says, and where inode numbers come from.

An entry that the zip shows, or a copy of one, is numbered by the hash of its path, so the number
outlives a copy-up and a remount. Everything else has its number on disk. Where a rename or a link
would change a number, the `Inode` or the `Directory` keeps the old one while the process lives.
"""

import os
import stat
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from zipoverlay import system
from zipoverlay.archive import DEFAULT_MTIME_NS, IMPLIED, Archive, Entry
from zipoverlay.overlay.index import Directory
from zipoverlay.overlay.store import Store

_HASHED = 1 << 62  # Above any number that a disk hands out, and still positive in 64 bits.
_DIRECTORY_SIZE = 4096


class Attributes(NamedTuple):
    number: int
    size: int
    blocks: int
    atime_ns: int
    mtime_ns: int
    ctime_ns: int
    mode: int
    links: int
    uid: int
    gid: int
    device: int


def path_number(path: bytes) -> int:
    return xxh3_64_intdigest(path) >> 2 | _HASHED


def of_entry(store: Store, archive: Archive, entry: Entry, number: int) -> Attributes:
    mode, size, time = archive.describe(entry)
    fields = (number, size, size + 511 >> 9, time, time, time, mode, 1, store.uid, store.gid, 0)
    return tuple.__new__(Attributes, fields)  # Three times as fast as the class's own constructor.


def attributes_of(found: os.stat_result, number: int = 0) -> Attributes:
    """Those of a real file, with another inode number if one is given."""
    fields = (
        number or found.st_ino,
        found.st_size,
        system.blocks(found),
        found.st_atime_ns,
        found.st_mtime_ns,
        found.st_ctime_ns,
        found.st_mode,
        found.st_nlink,
        found.st_uid,
        found.st_gid,
        system.special_device(found),
    )
    return tuple.__new__(Attributes, fields)


def describe_generated(number: int, mode: int, size: int = _DIRECTORY_SIZE) -> Attributes:
    """Attributes for something that neither a zip nor the disk describes."""
    time = DEFAULT_MTIME_NS
    return Attributes(number, size, 0, time, time, time, mode, 1, *system.current_user(), 0)


def describe_directory(directory: Directory) -> Attributes:
    """Never loads an archive. Until something does, its root has 1 link, which means unknown."""
    store = directory.layer.store
    zipped = directory.entry is not None or directory.parent is None
    number = directory.number or (path_number(directory.path) if zipped else 0)
    if not directory.live and directory.parent is not None:
        return describe_generated(number or 1, stat.S_IFDIR | 0o755)._replace(links=0)

    mode, time = stat.S_IFDIR | 0o755, DEFAULT_MTIME_NS
    if directory.entry is not None and directory.entry != IMPLIED:
        mode, _, time = directory.layer.zip.describe(directory.entry)
    links = 2 + len(directory.children) if directory.live else 1
    found = None
    if directory.stored:
        found = directory.in_folder(lambda folder: folder.status())
        if not system.HAS_MODES and directory.parent is not None:
            found = with_zip_mode(directory.parent, directory.name, found)
    elif directory.path and not directory.live:
        found = store.probe(directory.path, b".")
    if found is None:
        size = _DIRECTORY_SIZE
        fields = (number, size, 8, time, time, time, mode, links, store.uid, store.gid, 0)
        return tuple.__new__(Attributes, fields)

    shown = attributes_of(found, number)._replace(links=links)
    as_zipped = (mode, time, store.uid, store.gid)
    if zipped and as_zipped == (shown.mode, shown.mtime_ns, shown.uid, shown.gid):
        # The folder only carries copies, and making those must not show.
        return shown._replace(atime_ns=time, ctime_ns=time)
    return shown


def lstat(directory: Directory, name: bytes) -> os.stat_result:
    """The disk's view of an upper entry."""
    found = directory.in_folder(lambda folder: folder.lstat(name))
    return found if system.HAS_MODES else with_zip_mode(directory, name, found)


def with_zip_mode(directory: Directory, name: bytes, found: os.stat_result) -> os.stat_result:
    """For a disk that only keeps whether a file is read-only: a copy has its original's mode."""
    entry = directory.lower.get(name)
    mode = 0 if entry is None else directory.layer.zip.describe(entry)[0]
    if stat.S_IFMT(mode) != stat.S_IFMT(found.st_mode):
        return found
    if stat.S_ISREG(mode) and (mode ^ found.st_mode) & stat.S_IWUSR:
        mode = mode & ~0o222 | found.st_mode & stat.S_IWUSR
    times = found.st_atime_ns, found.st_mtime_ns, found.st_ctime_ns
    return system.stat_result((mode, *found[1:7]), *times, 0, 0)


def file_type(directory: Directory, name: bytes) -> int:
    """The `S_IFMT` bits of an entry, from the index alone; 0 if there is none."""
    kind = directory.upper.get(name)
    if kind is not None:
        return kind
    if not name or name in directory.children:
        return stat.S_IFDIR
    entry = directory.zipped(name)
    return 0 if entry is None else stat.S_IFMT(directory.layer.zip.describe(entry)[0])
