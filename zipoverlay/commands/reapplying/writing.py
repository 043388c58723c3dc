"""Writing files into a package, each in one step: through the overlay, or into Yarn's folder."""

from __future__ import annotations

import os
import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError
from zipoverlay.library.filesystem import OverlayFS
from zipoverlay.library.path import PackagePath
from zipoverlay.packages.edits import Edits
from zipoverlay.packages.notes import state_of
from zipoverlay.patching.gitdiff import Blob
from zipoverlay.patching.rebase import Step, blobs_of
from zipoverlay.vfs import EntryChange

# Always the same name, so that the next attempt replaces what a kill has left.
_TEMPORARY = ".zipoverlay-new.tmp"
_CHUNK = 1 << 20

_Path = Path | PackagePath
_Locate = Callable[[bytes], _Path]


@contextmanager
def package_files(edits: Edits, overlay: str) -> Iterator[_Locate]:
    """Yields a function from a path in the package's zip to the file that the project sees."""
    if edits.package.unplugged is not None:
        yield edits.package.on_disk
    else:
        with OverlayFS(os.path.dirname(edits.zip_path), overlay) as fs:
            root = PackagePath(os.fsdecode(edits.package.archive), fs=fs)
            yield lambda inner: root / os.fsdecode(inner)


def carry_out(locate: _Locate, steps: Iterable[Step]) -> None:
    """Stops at a file that has changed since the step was planned, rather than write over it."""
    for step in steps:
        path = locate(step.path)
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
        if blob := blobs_of(edits, change)[0]:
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
        return state_of([os.fsencode(target)])
    if not path.is_file():
        return state_of(None)
    with path.open("rb") as file:
        return state_of(iter(partial(file.read, _CHUNK), b""))
