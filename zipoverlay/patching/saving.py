"""Replacing several of the project's files, all or none."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from zipoverlay import system
from zipoverlay.errors import ZipOverlayError

# In the project's root, and locked, while files are staged. It lists the folders that they are in.
_JOURNAL = ".zipoverlay-saving"
_STAGED = ".zipoverlay-{}.tmp"
_LOCK_SECONDS = 10


def replace_files(root: Path, files: Mapping[Path, bytes]) -> None:
    """Write through symlinks, and keep each file's owner and permissions.

    Both the new and the old content are staged first, so that undoing needs no room. Only a kill
    between two renames leaves a part done: the files that come first.
    """
    if not files:
        return
    path = journal = root / _JOURNAL
    try:
        if (held := system.lock(journal, timeout=_LOCK_SECONDS, create=True)) is None:
            raise ZipOverlayError(f"another zipoverlay command is writing to {root}: wait for it")
        with held, ExitStack() as undo, ExitStack() as staging:
            staging.callback(_clear, journal)
            staged = []
            for path, data in files.items():
                real = Path(os.path.realpath(path))
                for missing in [each for each in reversed(real.parents) if not each.is_dir()]:
                    missing.mkdir()
                    undo.callback(_discard, missing)
                with journal.open("ab") as file:
                    folder = real.parent.relative_to(root) if root in real.parents else real.parent
                    file.write(os.fsencode(folder) + b"\0")
                old = _stage(real, real.read_bytes()) if real.exists() else None
                staged.append((path, real, _stage(real, data), old))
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


def clear_staged(root: Path) -> None:
    """Delete the temporary files that a killed `replace_files` has left."""
    with suppress(OSError):
        if held := system.lock(root / _JOURNAL):
            with held:
                _clear(root / _JOURNAL)


def _clear(journal: Path) -> None:
    for folder in journal.read_bytes().split(b"\0"):
        for path in (journal.parent / os.fsdecode(folder)).glob(_STAGED.format("?" * 16)):
            _discard(path)
    _discard(journal)


def _restore(real: Path, new: Path, old: Path | None) -> None:
    if not new.exists():
        real.unlink() if old is None else system.move(old, real)


def _stage(target: Path, data: bytes) -> Path:
    temporary = target.with_name(_STAGED.format(os.urandom(8).hex()))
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
