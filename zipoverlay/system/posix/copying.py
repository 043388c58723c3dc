"""The calls with which the copy back end makes real files, and tells when they have changed.

Paths are bytes, with `/` between their parts. A name that the disk cannot have raises `OSError`
with one of `BAD_NAME`, and is never made under another spelling.
"""

import errno
import fcntl
import os
import stat
import sys
from collections.abc import Callable, Iterable
from functools import cache, partial

from zipoverlay.system.portable import signed_fields, write_all

#: `lstat`, with an `st_ctime_ns` that moves on every change and that no program can set.
status = os.lstat
#: `create_folder(path, mode)`. The umask applies.
create_folder = os.mkdir
#: A folder's names, in the order in which a recursive deletion meets them.
list_folder = os.listdir
#: `set_permissions(path, bits)`, of a file or a folder. It keeps those that the disk has.
set_permissions = os.chmod
#: `may_access(path, os.R_OK | ...)`: false if only `set_permissions` could let this user in.
may_access = os.access
#: Of a file or any kind of link, whatever its own permissions.
remove_file = os.unlink
remove_folder = os.rmdir
#: `move(old, new)` in one step, over any file or link at `new`, whatever its permissions.
move = os.replace

BAD_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_FICLONE = 0x40049409
_CLONE_NOFOLLOW, _CLONE_NOOWNERCOPY = 1, 2


def signatures(folder: bytes, paths: list[bytes]) -> list[int]:
    """The `signature` of each path in `folder`, whose own is empty.

    This loop is most of a scan, so it runs no bytecode, and the kernel walks to `folder` once.
    """
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        found = map(partial(os.lstat, dir_fd=fd), [path or b"." for path in paths])
        return list(map(hash, map(signed_fields, found)))
    finally:
        os.close(fd)


def create_file(path: bytes, chunks: Iterable[bytes], mode: int, mtime_ns: int) -> None:
    """Make a file where nothing is. The umask applies."""
    fd = os.open(path, _CREATE, mode & 0o777)
    try:
        for chunk in chunks:
            if (count := os.write(fd, chunk)) < len(chunk):
                write_all(fd, chunk[count:])
        os.utime(fd, ns=(mtime_ns, mtime_ns))
    finally:
        os.close(fd)


def clone_file(path: bytes, original: bytes, mode: int, mtime_ns: int) -> None:
    """Like `create_file`, with the blocks of `original` until either file is written.

    Where the disk cannot do that it raises, and may leave an empty file.
    """
    if sys.platform == "darwin":
        _clonefile()(original, path)
        os.chmod(path, mode & 0o777)
        set_mtime(path, mtime_ns)
        return
    source = os.open(original, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fd = os.open(path, _CREATE, mode & 0o777)
        try:
            fcntl.ioctl(fd, _FICLONE, source)
            os.utime(fd, ns=(mtime_ns, mtime_ns))
        finally:
            os.close(fd)
    finally:
        os.close(source)


@cache
def _clonefile() -> Callable[[bytes, bytes], None]:
    """macOS's, whose clone has the original's mode and times."""
    import ctypes

    if (clonefile := getattr(ctypes.CDLL(None, use_errno=True), "clonefile", None)) is None:
        raise OSError(errno.ENOTSUP, "cloning needs macOS 10.12")

    def call(original: bytes, path: bytes) -> None:
        if clonefile(original, path, _CLONE_NOFOLLOW | _CLONE_NOOWNERCOPY):
            raise OSError(code := ctypes.get_errno(), os.strerror(code), path)

    return call


def start_write_back(path: bytes) -> None:
    """Have Linux begin to write a new file to the disk, which it must finish before a clone."""
    if sys.platform == "linux":
        with open(path, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def create_link(path: bytes, target: bytes) -> None:
    os.symlink(target, path)


#: For a target that is a folder, or will be. `link_target` may give its shortest spelling.
create_folder_link = create_link


def link_target(path: bytes) -> bytes:
    return os.readlink(path)


def create_hard_link(path: bytes, existing: bytes) -> bool:
    """False if the disk cannot give the regular file `existing` another name there."""
    try:
        os.link(existing, path)
    except FileExistsError:
        raise
    except OSError:
        return False
    return True


def set_mtime(path: bytes, mtime_ns: int) -> None:
    """Of a symlink itself, not of its target."""
    os.utime(path, ns=(mtime_ns, mtime_ns), follow_symlinks=False)


def portable_mode(found: os.stat_result) -> int:
    """The type and the permissions that a user chose.

    macOS gives a symlink permissions, and a folder inherits the setgid bit of a shared project.
    """
    mode = found.st_mode
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK | 0o777
    return mode & ~stat.S_ISGID if stat.S_ISDIR(mode) else mode


def kept_mode(mode: int) -> int:
    """The most that this platform can keep of a type and permissions."""
    return mode


@cache
def boot_id() -> str:
    """Differs after the machine has restarted, when data that was not synced may be gone."""
    if sys.platform == "darwin":
        import ctypes

        value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
        name, no_size = b"kern.bootsessionuuid", ctypes.c_size_t(0)
        ctypes.CDLL(None).sysctlbyname(name, value, ctypes.byref(size), None, no_size)
        return value.value.decode()
    try:
        with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
            return file.read().strip()
    except OSError:  # A sandbox may hide it.
        return ""
