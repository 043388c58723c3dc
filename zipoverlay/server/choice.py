"""Which back end shows the view, and why."""

import os
from typing import NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse.mounting import NoFuseError
from zipoverlay.yarn.preferences import BACKEND_KEY, CHOICES, Preferences

BACKEND = "ZIPOVERLAY_BACKEND"
BACKENDS = CHOICES[BACKEND_KEY]


class Choice(NamedTuple):
    name: str
    #: Follows "because" in a message.
    reason: str
    #: Whether `copy` will do where nothing can be mounted.
    may_fall_back: bool = False

    def after(self, refusal: NoFuseError) -> "Choice":
        """The choice to go on with, where a mount has been refused. Raises if there is none."""
        if not self.may_fall_back:
            raise refusal
        return Choice("copy", refusal.cause)


MOUNT_WORKS = Choice("fuse", "mounting works here")


def wanted_backend(flag: str | None, defaults: Preferences) -> Choice:
    """The flag wins over the environment, and that over `package.json`."""
    sources = {
        "--backend": flag,
        BACKEND: os.environ.get(BACKEND),
        "package.json": defaults.backend,
    }
    for source, name in sources.items():
        if name in BACKENDS:
            # A committed `fuse` must not stop a teammate who cannot mount.
            is_optional = name == "auto" or (name, source) == ("fuse", "package.json")
            return Choice(name, f"{source} says so", is_optional)
        if name:
            raise ZipOverlayError(f"{source} is {name}: set it to auto, fuse or copy")
    return Choice("auto", "nothing says otherwise", may_fall_back=True)
