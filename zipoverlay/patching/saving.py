"""Replacing several of the project's files, all or none."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError


def replace_files(files: Mapping[Path, bytes]) -> None:
    """Write through symlinks, and keep each file's owner and permissions.

    Both the new and the old content are staged first, so that undoing needs no room. Only a kill
    between two renames leaves a part done: the files that come first.
    """
    path = Path()
    try:
        with ExitStack() as undo, ExitStack() as staging:
            staged = []
            for path, data in files.items():
                real = Path(os.path.realpath(path))
                _make_folder(real.parent, undo)
                old = _stage(real, real.read_bytes(), staging) if real.exists() else None
                staged.append((path, real, _stage(real, data, staging), old))
            with ExitStack() as restore:
                for path, real, new, old in staged:  # noqa: B007 (the message names it)
                    restore.callback(_restore, real, new, old)
                    system.move(new, real)
                restore.pop_all()
            undo.pop_all()
    except OSError as error:
        raise ZipOverlayError(
            f"cannot write {path} ({error.strerror}), so nothing was changed; "
            "correct that and run the command again"
        ) from error


def _restore(real: Path, new: Path, old: Path | None) -> None:
    if not new.exists():
        real.unlink() if old is None else system.move(old, real)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, undo)
        folder.mkdir()
        undo.callback(_discard, folder)


def _stage(target: Path, data: bytes, staging: ExitStack) -> Path:
    temporary = target.with_name(f".{os.urandom(8).hex()}.tmp")
    staging.callback(_discard, temporary)
    with temporary.open("xb") as file:
        with suppress(FileNotFoundError):
            found = target.stat()
            with suppress(PermissionError):
                system.set_owner(file.fileno(), (found.st_uid, found.st_gid))
            system.set_mode(file.fileno(), found.st_mode)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return temporary


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()
