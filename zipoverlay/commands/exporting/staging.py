"""Making a result beside its destination, and moving it there once it is whole."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from zipoverlay.commands.exporting.destination import require_free
from zipoverlay.commands.exporting.marks import STAGING_PREFIX
from zipoverlay.overlay.trash import erase

_PREFIX = STAGING_PREFIX.decode()


@contextmanager
def staged(destination: Path, *, force: bool) -> Iterator[Path]:
    """Yields a path to create. It becomes `destination` if the block ends well."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(destination.parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=destination.parent))
    new, old = folder / "new", folder / "old"
    with _locked(folder, fcntl.LOCK_EX):
        try:
            yield new
            if not force:
                require_free(destination)
            # One rename replaces a file by a file, but no folder that has content.
            if os.path.lexists(destination) and (new.is_dir() or destination.is_dir()):
                destination.rename(old)
            new.rename(destination)
        finally:
            if os.path.lexists(old) and os.path.lexists(new):
                old.rename(destination)
            erase(str(folder))


def _remove_abandoned(parent: Path) -> None:
    """What a killed export left. A live one holds its lock from before it writes anything."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if any(folder.iterdir()):
                with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    erase(str(folder))


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(fd, how)
        yield
    finally:
        os.close(fd)
