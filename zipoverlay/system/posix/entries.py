"""Spellings of a path on disk, and the calls that take a path."""

import os

#: `encode_path(text)`: the `bytes` that the calls of `copying` take.
encode_path = os.fsencode
#: `with_slashes(path)`: the same path with `/` between its parts, which every platform takes.
with_slashes = os.fspath
#: `to_portable(path)`: as Yarn spells it, so that an absolute one also starts with `/`.
to_portable = os.fspath
#: `from_portable(path)`: the reverse. The result has slashes.
from_portable = os.fspath

#: `lstat`, with an `st_ctime_ns` that moves on every change and that no program can set.
status = os.lstat
#: Only the FUSE back end asks, so this need not work off Linux.
disk_status = os.statvfs
#: `is_link(path)`: a symlink or, on Windows, a junction.
is_link = os.path.islink
link_target = os.readlink
#: A folder's names, in the order in which a recursive deletion meets them.
list_folder = os.listdir
#: `may_access(path, os.R_OK | ...)`: false if only `set_mode` could let this user in.
may_access = os.access

#: `create_folder(path, mode)`. The umask applies.
create_folder = os.mkdir
#: `create_node(path, mode, device)`
create_node = os.mknod
#: Of a file or any kind of link, whatever its own permissions.
remove_file = os.unlink
remove_folder = os.rmdir
#: `move(old, new)` in one step, over any file or link at `new`, whatever its permissions.
move = os.replace


def can_hold(path: bytes) -> bool:
    """False if no disk of this platform can have one of these names."""
    return True


def create_link(path: bytes, target: bytes) -> None:
    os.symlink(target, path)


#: For a target that is a folder, or will be. `link_target` may give its shortest spelling.
create_folder_link = create_link


def place_link(path: str, target: str) -> None:
    """Make `path` lead to `target`. Both are absolute, and no folder above `path` is a link."""
    os.symlink(os.path.relpath(target, os.path.dirname(path)), path)
