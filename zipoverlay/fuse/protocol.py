"""The wire format, as in Linux's `include/uapi/linux/fuse.h`, version 7.38."""

import errno
import os
from collections.abc import Callable
from enum import IntEnum
from struct import Struct

from zipoverlay.errors import os_error
from zipoverlay.view import NAME_MAX, Attributes

MAJOR, MINOR = 7, 38
BLOCK_SIZE = 4096
MAX_WRITE = 1 << 20
#: A timeout that never runs out: a year, in seconds.
FOREVER = 365 * 24 * 3600
NS = 1_000_000_000
_BACKGROUND_REQUESTS = 32

#: Takes a node's id and the whole request. Returns the reply's body, or None if none is due.
Handler = Callable[[int, bytes], bytes | None]


class Op(IntEnum):
    """The requests that have a handler. Any other gets ENOSYS."""

    LOOKUP = 1
    FORGET = 2
    GETATTR = 3
    SETATTR = 4
    READLINK = 5
    SYMLINK = 6
    MKNOD = 8
    MKDIR = 9
    UNLINK = 10
    RMDIR = 11
    RENAME = 12
    LINK = 13
    OPEN = 14
    READ = 15
    WRITE = 16
    STATFS = 17
    RELEASE = 18
    FSYNC = 20
    INIT = 26
    OPENDIR = 27
    READDIR = 28
    RELEASEDIR = 29
    FSYNCDIR = 30
    INTERRUPT = 36
    BATCH_FORGET = 42
    FALLOCATE = 43
    READDIRPLUS = 44
    RENAME2 = 45


# What INIT negotiates. The kernel may lack any of them.
ASYNC_READ = 1 << 0
BIG_WRITES = 1 << 5
DO_READDIRPLUS = 1 << 13
NO_OPEN_SUPPORT = 1 << 17
PARALLEL_DIROPS = 1 << 18
MAX_PAGES = 1 << 22
CACHE_SYMLINKS = 1 << 23
NO_OPENDIR_SUPPORT = 1 << 24
INIT_EXT = 1 << 30
HAS_EXPIRE_ONLY = 1 << 35

# Which fields of a SETATTR count.
SET_MODE = 1 << 0
SET_UID = 1 << 1
SET_GID = 1 << 2
SET_SIZE = 1 << 3
SET_ATIME = 1 << 4
SET_MTIME = 1 << 5
SET_ATIME_NOW = 1 << 7
SET_MTIME_NOW = 1 << 8

OPEN_KEEP_CACHE = 1 << 1
OPEN_CACHE_DIR = 1 << 3
WRITE_FROM_CACHE = 1
RENAME_NOREPLACE = 1

NOTIFY_INVAL_INODE = 2
NOTIFY_INVAL_ENTRY = 3
EXPIRE_ONLY = 1

# A request is a header and a body. The body's structs skip the header, so that a handler can
# unpack straight from the request. The comments name the fields that are not padded over.
IN_HEADER = Struct("=4xIQQ")  # opcode, unique, node
CALLER = Struct("=24xIII")  # uid, gid, pid
BODY = 40
NODE = Struct("=Q")


def _request(fields: str) -> Struct:
    return Struct(f"={BODY}x{fields}")


INIT_IN = _request("4xIII")  # minor, max_readahead, flags
INIT_EXT_IN = _request("16xI")  # the upper half of the flags
FORGET_IN = _request("Q")  # lookups
BATCH_FORGET_IN = _request("I4x")  # count; then that many FORGET_ONE
FORGET_ONE = Struct("=QQ")  # node, lookups
SETATTR_IN = _request("I12xQ8xqq8xII4xI4xII4x")  # see SetAttributes
MKNOD_IN = _request("II8x")  # mode, device; then the name
MKDIR_IN = _request("I4x")  # mode; then the name
RENAME_IN = _request("Q")  # new parent; then both names
RENAME2_IN = _request("QI4x")  # new parent, flags; then both names
LINK_IN = _request("Q")  # the file's node; then the name
READ_IN = _request("8xQI")  # offset, size
WRITE_IN = _request("8xQ4xI8xI4x")  # offset, write flags, open flags; then the data
FALLOCATE_IN = _request("8xQQI")  # offset, length, mode
INTERRUPT_IN = _request("Q")  # unique

OUT_HEADER = Struct("=IiQ")  # length, negated errno or notification code, unique
# major, minor, max_readahead, flags, max_background, congestion, max_write, granularity, max_pages
INIT_OUT = Struct("=IIIIHHIIH34x")
_ATTRIBUTES = "QQQqqqIIIIIIIII4x"
ATTR_OUT = Struct(f"=Q8x{_ATTRIBUTES}")  # timeout, attributes
ENTRY_OUT = Struct(f"=Q8xQQ8x{_ATTRIBUTES}")  # node, entry timeout, attribute timeout, attributes
DIRENT = Struct("=QQII")  # inode number, next offset, name length, type; then the padded name
ROW = Struct(ENTRY_OUT.format + DIRENT.format[1:])  # one of READDIRPLUS's
OPEN_OUT = Struct("=QI4x")  # handle, flags
WRITE_OUT = Struct("=I4x")  # size
STATFS_OUT = Struct("=QQQQQIII28x")  # blocks, free, available, files, free, sizes: I/O, name, block
# A notification's body is a NODE, and then one of these.
INVAL_INODE_OUT = Struct("=qq")  # offset (-1: attributes only), length (0: all)
INVAL_ENTRY_OUT = Struct("=II")  # name length, flags; then the name and a NUL


class SetAttributes:
    """A SETATTR request. Whatever it does not set is None."""

    def __init__(self, request: bytes, now: int) -> None:
        """`now` stands for a time that is to be the present one."""
        fields = SETATTR_IN.unpack_from(request)
        valid, size, atime, mtime, atime_ns, mtime_ns, mode, uid, gid = fields
        self.size: int | None = size if valid & SET_SIZE else None
        self.mode: int | None = mode & 0o7777 if valid & SET_MODE else None
        self.owner: tuple[int, int] | None = None
        self.times: tuple[int | None, int | None] | None = None
        if valid & (SET_ATIME | SET_MTIME):
            atime = now if valid & SET_ATIME_NOW else atime * NS + atime_ns
            mtime = now if valid & SET_MTIME_NOW else mtime * NS + mtime_ns
            self.times = atime if valid & SET_ATIME else None, mtime if valid & SET_MTIME else None
        # A request that sets nothing is `chown(path, -1, -1)`, which moves the ctime.
        if valid & (SET_UID | SET_GID) or (self.size, self.mode, self.times) == (None,) * 3:
            self.owner = uid if valid & SET_UID else -1, gid if valid & SET_GID else -1


def pack_init(minor: int, readahead: int, flags: int) -> bytes:
    pages = MAX_WRITE // os.sysconf("SC_PAGESIZE")
    limits = _BACKGROUND_REQUESTS, _BACKGROUND_REQUESTS, MAX_WRITE, 1, pages
    return INIT_OUT.pack(MAJOR, min(minor, MINOR), readahead, flags, *limits)


def unpack_init(request: bytes) -> tuple[int, int, int]:
    """The kernel's minor version, its readahead, and the capabilities that it offers."""
    minor, readahead, offered = INIT_IN.unpack_from(request)
    if offered & INIT_EXT:
        offered |= INIT_EXT_IN.unpack_from(request)[0] << 32
    return minor, readahead, offered


def unpack_rename(request: bytes) -> tuple[int, bytes, bytes, bool]:
    """A RENAME's or RENAME2's new parent, both names, and whether it may replace an entry."""
    if IN_HEADER.unpack_from(request)[0] == Op.RENAME:
        (new_parent,), flags, start = RENAME_IN.unpack_from(request), 0, RENAME_IN.size
    else:
        (new_parent, flags), start = RENAME2_IN.unpack_from(request), RENAME2_IN.size
    if flags & ~RENAME_NOREPLACE:
        raise os_error(errno.EINVAL)
    name, new_name = request[start:-1].split(b"\0")
    return new_parent, name, new_name, not flags


def pack_entry(node: int, shown: Attributes, entry_timeout: int, timeout: int) -> bytes:
    number, size, blocks, atime, mtime, ctime, mode, links, uid, gid, device = shown
    return ENTRY_OUT.pack(
        node, entry_timeout, timeout, number, size, blocks,
        atime // NS, mtime // NS, ctime // NS, atime % NS, mtime % NS, ctime % NS,
        mode, links, uid, gid, device, BLOCK_SIZE,
    )  # fmt: skip


def without_entry_timeout(entry: bytes) -> bytes:
    """The same answer to a lookup, which the kernel may not cache."""
    node, _, *rest = ENTRY_OUT.unpack(entry)
    return ENTRY_OUT.pack(node, 0, *rest)


def pack_attributes(shown: Attributes, timeout: int) -> bytes:
    """An ENTRY_OUT ends with an ATTR_OUT."""
    return pack_entry(0, shown, 0, timeout)[-ATTR_OUT.size :]


def pack_statfs(disk: os.statvfs_result) -> bytes:
    counts = disk.f_blocks, disk.f_bfree, disk.f_bavail, disk.f_files, disk.f_ffree
    return STATFS_OUT.pack(*counts, disk.f_bsize, NAME_MAX, disk.f_frsize)


#: Says that a name does not exist, and that the kernel may remember it.
NO_ENTRY = ENTRY_OUT.pack(0, FOREVER, *(0,) * 16)
