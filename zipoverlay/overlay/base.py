"""A layer's base: the zip that its changes were made to, kept for when Yarn deletes its own.

The base is never needed to show a layer, so a failure to keep it fails nothing.
"""

import os
from contextlib import suppress

from zipoverlay import system
from zipoverlay.overlay.store import RESERVED


def path(folder: str) -> str:
    """Where the base of the layer in `folder` is, if it has one."""
    return f"{folder}/{os.fsdecode(RESERVED)}/base"


def link(folder: str, zip_path: str) -> bool:
    """Keep the zip if that takes no time and no room. Returns whether the layer has a base.

    Only a zip under the overlay's parent is linked. Any other may be shared with other projects,
    which a `chown -R` of this one must not reach.
    """
    if os.path.lexists(path(folder)):
        return True
    home = os.path.join(os.path.normpath(os.path.dirname(os.path.dirname(folder))), "")
    # No other path is resolved: it could lead through this process's own mount, and never return.
    if os.path.abspath(zip_path).startswith(home):
        with suppress(OSError):
            real, kept = os.path.realpath(zip_path), system.encode_path(path(folder))
            return real.startswith(home) and system.create_hard_link(kept, system.encode_path(real))
    return False


def copy(folder: str, zip_path: str) -> None:
    """Needs no lock, and leaves nothing if it is killed."""
    import shutil

    with (
        suppress(OSError),
        open(zip_path, "rb") as source,
        system.atomic_create(path(folder), 0o644) as kept,
    ):
        shutil.copyfileobj(source, kept, 1 << 20)
