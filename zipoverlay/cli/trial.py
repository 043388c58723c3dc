"""Finding out whether this user can mount here."""

import os
import tempfile

from zipoverlay.fuse import mounting
from zipoverlay.server import mounts


def try_mounting() -> None:
    """Mount on a temporary folder and unmount, or raise.

    Capabilities, seccomp and AppArmor each have a say, so only an attempt gives the answer.
    """
    with tempfile.TemporaryDirectory(prefix="zipoverlay-trial-") as folder:
        fd = mounting.mount(folder, mounts.new_source(), read_only=True, allow_other=False)
        # Closed first: nobody answers this mount, and a request to it would wait for ever.
        os.close(fd)
        mounting.unmount(folder)
