"""Writing files into a package, each in one step: through the overlay, or into Yarn's folder."""

import os
import posixpath
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.library.filesystem import OverlayFS
from zipoverlay.library.path import PackagePath
from zipoverlay.packages.edits import Blob, Edits, digest
from zipoverlay.packages.notes import state_of
from zipoverlay.patching.rebase import Step
from zipoverlay.vfs import EntryChange

# Always the same name, so that the next attempt replaces what a kill has left.
_TEMPORARY = ".zipoverlay-new.tmp"
_CHUNK = 1 << 20

_Path = Path | PackagePath


def carry_out(edits: Edits, overlay: str, steps: Iterable[Step]) -> None:
    """Stops at a file that has changed since the step was planned, rather than write over it."""
    package = edits.package
    if package.unplugged is not None:
        for step in steps:
            _take(step, package.on_disk(step.path))
        return
    with OverlayFS(os.path.dirname(edits.zip_path), overlay) as fs:
        for step in steps:
            _take(step, PackagePath(os.fsdecode(package.archive + b"/" + step.path), fs=fs))


def _take(step: Step, path: _Path) -> None:
    only_a_tombstone = step.blob is None and isinstance(path, PackagePath)
    if not (only_a_tombstone or system.can_hold(step.path)):
        raise ZipOverlayError(f"this system cannot have the name {path}: use another for this")
    if _state(path) != step.expected:
        raise ZipOverlayError(f"{path} has just been changed: run the command again")
    if step.blob is not None:
        write(path, step.blob)
    elif path.is_dir() and not path.is_symlink():
        with suppress(OSError):  # Something has been put there since.
            path.rmdir()
    else:
        path.unlink(missing_ok=True)


def revert(edits: Edits, changes: Sequence[EntryChange]) -> None:
    """Undo changes to an unplugged package."""
    locate = edits.package.on_disk
    for change in (each for each in changes if each.kind == "added"):
        path = locate(change.path)
        path.rmdir() if stat.S_ISDIR(change.new_mode) else path.unlink(missing_ok=True)
        folder = change.path
        while (folder := posixpath.dirname(folder)) not in edits.zip.directories:
            with suppress(OSError):  # It holds more.
                locate(folder).rmdir()
    for change in changes:
        if blob := edits.sides(change)[0]:
            write(locate(change.path), blob)


def write(path: _Path, blob: Blob) -> None:
    if stat.S_ISDIR(blob.st_mode):
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(stat.S_IMODE(blob.st_mode))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(_TEMPORARY)
    temporary.unlink(missing_ok=True)
    try:
        if blob.is_link:
            temporary.symlink_to(os.fsdecode(b"".join(blob.chunks())))
        else:
            with temporary.open("xb") as file:
                file.writelines(blob.chunks())
                file.flush()
                os.fsync(file.fileno())
            temporary.chmod(stat.S_IMODE(blob.st_mode))
        temporary.replace(str(path))
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


def _state(path: _Path) -> str:
    if path.is_symlink():
        target = os.readlink(path) if isinstance(path, Path) else path.fs.readlink(str(path))
        return digest([os.fsencode(target)])
    if not path.is_file():
        return state_of(None)
    with path.open("rb") as file:
        return digest(iter(partial(file.read, _CHUNK), b""))
