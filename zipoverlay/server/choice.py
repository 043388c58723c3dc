"""Which back end shows the view, and why."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from zipoverlay.errors import ZipOverlayError
from zipoverlay.fuse.mounting import NoFuseError, require_fuse, try_mounting
from zipoverlay.server import mounts
from zipoverlay.yarn.preferences import BACKEND_KEY, CHOICES, Preferences, read_preferences
from zipoverlay.yarn.project import real_view

BACKEND = "ZIPOVERLAY_BACKEND"
BACKENDS = CHOICES[BACKEND_KEY]


class Choice(NamedTuple):
    name: str
    #: Follows "because" in a message.
    reason: str
    #: Whether it is a setting of the whole team's, and not this user's own.
    is_committed: bool = False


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
            return Choice(name, f"{source} says so", is_committed=source == "package.json")
        if name:
            raise ZipOverlayError(f"{source} is {name}: set it to auto, fuse or copy")
    return Choice("auto", "nothing says otherwise")


def pnp_defaults(root: Path) -> Preferences:
    """The settings of a Plug'n'Play project, where a committed `fuse` counts as `auto`.

    Both mount wherever that works, and the setting must not stop a teammate who cannot.
    """
    settings = read_preferences(root)
    return settings._replace(backend=None) if settings.backend == "fuse" else settings


def fall_back(refusal: NoFuseError) -> Choice:
    return Choice("copy", refusal.cause)


def in_effect(root: Path | None, state: Mapping[str, Any] | None) -> Choice:
    """The back end of the server with this `state`, or else that of a new server."""
    if state is not None:
        return Choice(state["backend"], state["reason"])
    if root is not None and mounts.serving(str(real_view(root))) is not None:
        return Choice("fuse", "another user or container has mounted the project")
    wanted = wanted_backend(None, pnp_defaults(root) if root else Preferences())
    if wanted.name != "auto":
        return wanted
    try:
        require_fuse()
        try_mounting()
    except NoFuseError as refusal:
        return fall_back(refusal)
    return MOUNT_WORKS
