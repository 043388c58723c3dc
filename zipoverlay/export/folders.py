"""The sink that writes real files."""

import os
import stat
import time
from collections.abc import Iterable

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.view import Member


def write_folder(folder: bytes, members: Iterable[Member]) -> None:
    """Modes are the umask's, but a file stays executable or closed. No member replaces another."""
    now = time.time_ns()
    system.create_folder(folder, 0o777)
    for name, entry in members:
        path = folder + b"/" + name
        try:
            if entry.is_file:
                mode = 0o777 if entry.is_executable else 0o666
                mode &= 0o777 if entry.attributes.mode & stat.S_IROTH else stat.S_IRWXU
                system.create_file(path, entry.node.chunks(), mode, now)
            else:
                system.create_folder(path, 0o777)
        except FileExistsError:
            raise _unwritable(name, f"takes it for {_colliding_name(path)}") from None
        except OSError as error:
            if error.errno not in system.BAD_NAME or isinstance(error, ZipOverlayError):
                raise
            raise _unwritable(name, "allows no such name") from None


def _colliding_name(path: bytes) -> str:
    parent, _, name = path.rpartition(b"/")
    folded = system.fold_name(name)
    alike = (other for other in system.list_folder(parent) if system.fold_name(other) == folded)
    return os.fsdecode(next(alike, b"another name"))


def _unwritable(name: bytes, cause: str) -> ZipOverlayError:
    return ZipOverlayError(
        f"cannot write {os.fsdecode(name)}, as the disk of DEST {cause}; "
        "export to another disk, or to a .zip or a .tar.gz"
    )
