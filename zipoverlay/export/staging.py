"""Making a result beside its destination, and moving it there once it is whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from zipoverlay import system, vfs
from zipoverlay.export.destination import require_free
from zipoverlay.export.marks import STAGING_PREFIX

_PREFIX = STAGING_PREFIX.decode()
_LOCK_SECONDS = 5


@contextmanager
def staged(destination: Path, *, force: bool) -> Iterator[Path]:
    """Yields a path to create. It becomes `destination` if the block ends well."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(destination.parent)
    # Not mkdtemp, whose access list on Windows the result would keep.
    folder = destination.parent / f"{_PREFIX}{os.urandom(6).hex()}"
    system.create_folder(folder, 0o700)
    new, old = folder / "new", folder / "old"
    with system.lock(folder, timeout=_LOCK_SECONDS) or nullcontext():
        try:
            yield new
            if not force:
                require_free(destination)
            # One rename replaces a file by a file, but no folder that has content.
            if os.path.lexists(destination) and (new.is_dir() or destination.is_dir()):
                destination.rename(old)
            system.move(new, destination)
        finally:
            if os.path.lexists(old) and os.path.lexists(new):
                old.rename(destination)
            vfs.erase(str(folder))


def _remove_abandoned(parent: Path) -> None:
    """What a killed export left. A live one holds its lock from before it writes anything."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if any(folder.iterdir()) and (held := system.lock(folder)):
                with held:
                    vfs.erase(str(folder))
